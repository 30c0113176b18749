"""A pretrained language model writes each step, after a prompt of its own:

    materials ⏎   (mark, a training step like this one ⏎) × K   mark, the step before ⏎   photo vectors

B procedures, S steps, I input width, K examples, L words, E pieces of evidence, R steps or hypotheses,
T positions, N real words, D the language model's width.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from stepweave_models.batch import BOS, EOS, PAD, UNK, Batch
from stepweave_models.generators.base import EncoderShape, Generator, Plan
from stepweave_models.generators.decoder import WRITTEN, Cue, Decoder, State
from stepweave_models.generators.examples import EVIDENCE, Examples
from stepweave_models.generators.language_model import LanguageModel
from stepweave_models.layers import projection
from stepweave_models.output import output_loss
from stepweave_models.ragged import Ragged
from stepweave_models.recurrent import BiRNN

PHOTO_VECTORS = 2
DRAFTS = 40
MOST_MATERIAL_WORDS, MOST_EARLIER_WORDS = 128, 32
POSITIONS_AT_ONCE = {"cpu": 768, "cuda": 16_384}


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
        self.decoder = PromptedDecoder(plan, self.encoder.width)

    def forward(self, inputs_BSI: Tensor, batch: Batch) -> Cue:
        drafts, evidence_BSKE = self.examples(batch)
        return Prompts(
            self.encoder(self.local(inputs_BSI), batch.steps),
            drafts=drafts,
            examples_BSKL=drafts.words_BSKL[:, :, : self.shown],
            evidence_BSKE=evidence_BSKE[:, :, : self.shown],
            materials_BMT=batch.materials_BMT if self.reads_materials else None,
        )


class PromptedDecoder(Decoder):
    def __init__(self, plan: Plan, context_width: int) -> None:
        super().__init__()
        self.model = LanguageModel(plan, int(plan.arguments["rank"]))
        width = self.model.width
        self.photo = nn.Sequential(nn.Dropout(plan.dropout), nn.Linear(context_width, PHOTO_VECTORS * width))
        self.example_mark = nn.Linear(EVIDENCE, width)  # tells how far to trust the example
        self.earlier_mark = nn.Parameter(torch.randn(1, width))

    def forward(self, cue: Cue, batch: Batch) -> Tensor:
        logits_NV: Tensor = self.model.output(self._read(cue, batch))
        return logits_NV

    def loss(self, cue: Cue, batch: Batch) -> Tensor:
        return output_loss(self.model.output, self._read(cue, batch), batch.targets_N)

    def begin(self, cue: Cue, steps: Ragged, before: State) -> State:
        places = steps.mask.nonzero().tolist()
        earlier = before[WRITTEN].tolist() if before else [[] for _ in places]
        prompts = self._prompts(cue, places, earlier)
        return self.model.go_on(*_padded(prompts, side="left"), {})[1]

    def advance(self, previous_R: Tensor, state: State) -> tuple[Tensor, State]:
        inputs_R1D = self.model.embedding(previous_R[:, None])
        hidden_RD, state = self.model.go_on(inputs_R1D, torch.ones_like(state["mask"][:, :1]), state)
        return self.model.output(hidden_RD), state

    def _read(self, cue: Cue, batch: Batch) -> Tensor:
        """The hidden state before each true word. Steps of like length go together, to spare padding."""
        assert batch.words_BSL is not None
        places, words = batch.steps.mask.nonzero().tolist(), batch.words_BSL.tolist()
        texts = [[BOS, *_real(words[row][step])] for row, step in places]
        prompts = self._prompts(cue, places, [words[row][step - 1] if step else [] for row, step in places])
        inputs = [torch.cat([prompt, self._embed(text)]) for prompt, text in zip(prompts, texts, strict=True)]

        waiting, states = sorted(range(len(inputs)), key=lambda at: -len(inputs[at])), {}
        while waiting:
            count = max(1, POSITIONS_AT_ONCE[inputs[0].device.type] // len(inputs[waiting[0]]))
            group, waiting = waiting[:count], waiting[count:]
            hidden_RTD = self.model(*_padded([inputs[at] for at in group], side="right"))
            for at, hidden_TD in zip(group, hidden_RTD, strict=True):
                states[at] = hidden_TD[len(prompts[at]) : len(inputs[at])]
        return torch.cat([states[at] for at in range(len(inputs))])

    def _prompts(self, cue: Cue, places: list[list[int]], earlier: list[list[int]]) -> list[Tensor]:
        assert isinstance(cue, Prompts)
        spread, examples = self.model.spread, cue.examples_BSKL.tolist()
        photos_BSPD = spread * self.photo(cue.context_BSC).unflatten(-1, (PHOTO_VECTORS, -1))
        marks_BSKD = spread * self.example_mark(cue.evidence_BSKE)
        lists = [] if cue.materials_BMT is None else cue.materials_BMT.tolist()
        prompts = []
        for (row, step), before in zip(places, earlier, strict=True):
            listed = (
                [word for name in lists[row] if any(name) for word in (*_real(name), EOS)] if lists else []
            )
            parts = [self._embed([EOS, *listed[:MOST_MATERIAL_WORDS]])]
            for rank, example in reversed(list(enumerate(examples[row][step]))):  # the best comes last
                parts += [marks_BSKD[row, step, rank, None], self._embed([*_real(example), EOS])]
            parts += [spread * self.earlier_mark, self._embed([*_real(before)[-MOST_EARLIER_WORDS:], EOS])]
            prompts.append(torch.cat([*parts, photos_BSPD[row, step]]))
        return prompts

    def _embed(self, words: list[int]) -> Tensor:
        table_VD: Tensor = self.model.embedding.weight
        return table_VD[[word if word < len(table_VD) else UNK for word in words]]


def _real(words: list[int]) -> list[int]:
    return [word for word in words if word not in (PAD, EOS)]


def _padded(sequences: list[Tensor], side: str) -> tuple[Tensor, Tensor]:
    masks = [torch.ones(len(each), dtype=torch.bool, device=each.device) for each in sequences]
    inputs_RTD, mask_RT = (
        pad_sequence(each, batch_first=True, padding_side=side) for each in (sequences, masks)
    )
    return inputs_RTD, mask_RT
