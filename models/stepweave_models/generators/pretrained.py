"""A pretrained language model writes each step, after a prompt of its own:

    materials ⏎   (mark, a training step like this one ⏎) × K   mark, the step before ⏎   photo vectors

B procedures, S steps, I input width, K examples, L words, E pieces of evidence, P photo vectors,
D the language model's width.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from stepweave_models.batch import EOS, Batch
from stepweave_models.generators.base import EncoderShape, Generator, Plan
from stepweave_models.generators.decoder import Cue
from stepweave_models.generators.examples import EVIDENCE, Examples
from stepweave_models.generators.language_model import Prompt, Words
from stepweave_models.generators.prompted import PromptedDecoder, real_words
from stepweave_models.layers import projection
from stepweave_models.recurrent import BiRNN

PHOTO_VECTORS = 2
DRAFTS = 40
MOST_MATERIAL_WORDS, MOST_EARLIER_WORDS = 128, 32


@dataclass(frozen=True, kw_only=True)
class Prompts(Cue):
    examples_BSKL: Tensor
    evidence_BSKE: Tensor
    materials_BMT: Tensor | None


class Pretrained(Generator):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.reads_materials = plan.reads_materials
        self.shown = int(plan.arguments["examples"])
        self.examples = Examples(plan.fitted, max(DRAFTS, self.shown))
        self.local = projection(plan.input_width, plan.width, plan.dropout)
        self.encoder = BiRNN(nn.LSTM, plan.width, *(plan.encoder or EncoderShape(plan.width // 2, layers=1)))
        self.decoder = ExampleDecoder(plan, self.encoder.width)

    def forward(self, inputs_BSI: Tensor, batch: Batch) -> Cue:
        drafts, evidence_BSKE = self.examples(batch)
        return Prompts(
            self.encoder(self.local(inputs_BSI), batch.steps),
            drafts=drafts,
            examples_BSKL=drafts.words_BSKL[:, :, : self.shown],
            evidence_BSKE=evidence_BSKE[:, :, : self.shown],
            materials_BMT=batch.materials_BMT if self.reads_materials else None,
        )


class ExampleDecoder(PromptedDecoder):
    def __init__(self, plan: Plan, context_width: int) -> None:
        super().__init__(plan)
        width = self.model.width
        self.photo = nn.Sequential(nn.Dropout(plan.dropout), nn.Linear(context_width, PHOTO_VECTORS * width))
        self.example_mark = nn.Linear(EVIDENCE, width)  # tells how far to trust the example
        self.earlier_mark = nn.Parameter(torch.randn(1, width))

    def prompts(self, cue: Cue, places: list[list[int]], earlier: list[list[Words]]) -> list[Prompt]:
        assert isinstance(cue, Prompts)
        spread, examples = self.model.spread, cue.examples_BSKL.tolist()
        photos_BSPD = spread * self.photo(cue.context_BSC).unflatten(-1, (PHOTO_VECTORS, -1))
        marks_BSKD = spread * self.example_mark(cue.evidence_BSKE)
        lists = [] if cue.materials_BMT is None else cue.materials_BMT.tolist()
        prompts = []
        for (row, step), before in zip(places, earlier, strict=True):
            names = filter(any, lists[row] if lists else [])
            listed = [word for name in names for word in (*real_words(name), EOS)]
            parts: Prompt = [[EOS, *listed[:MOST_MATERIAL_WORDS]]]
            for rank, example in reversed(list(enumerate(examples[row][step]))):  # the best comes last
                parts += [marks_BSKD[row, step, rank, None], [*real_words(example), EOS]]
            last = before[-1][-MOST_EARLIER_WORDS:] if before else []
            prompts.append([*parts, spread * self.earlier_mark, [*last, EOS], photos_BSPD[row, step]])
        return prompts
