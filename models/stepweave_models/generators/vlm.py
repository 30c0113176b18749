"""A vision-language model writes each step as its answer to one turn of a chat:

    title, materials, the end of the steps so far, the photos before and after, its own photo, a request

As `original` it is that model and its adapter, and nothing else. The other variants add an encoder, whose
vectors follow the step's own photo.

B procedures, S steps, I input width, K examples, Q numbers of a photo.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from stepweave_models.batch import EOS, Batch
from stepweave_models.chat import MOST_MATERIAL_WORDS, MOST_TITLE_WORDS, SHOTS, question
from stepweave_models.generators.base import EncoderShape, Generator, Plan
from stepweave_models.generators.decoder import Cue
from stepweave_models.generators.language_model import Photo, Prompt, Words
from stepweave_models.generators.prompted import PromptedDecoder, real_words
from stepweave_models.layers import projection
from stepweave_models.recurrent import BiRNN

ENCODER_VECTORS = 2


@dataclass(frozen=True, kw_only=True)
class Chat(Cue):
    batch: Batch


class VisionLanguage(Generator):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.decoder = decoder = ChatDecoder(plan)
        self.encoder: BiRNN | None = None
        if plan.has_tree or plan.encoder:
            self.local = projection(plan.input_width, plan.width, plan.dropout)
            self.encoder = BiRNN(
                nn.LSTM, plan.width, *(plan.encoder or EncoderShape(plan.width // 2, layers=1))
            )
            self.vectors = nn.Linear(self.encoder.width, ENCODER_VECTORS * decoder.model.width)

    def forward(self, inputs_BSI: Tensor, batch: Batch) -> Cue:
        if self.encoder is None:
            return Chat(inputs_BSI[..., :0], batch=batch)
        return Chat(self.vectors(self.encoder(self.local(inputs_BSI), batch.steps)), batch=batch)


class ChatDecoder(PromptedDecoder):
    start = ()  # the chat template has opened the answer
    shots_KQ: Tensor

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        assert plan.language_model is not None
        chat, self.reads_materials = plan.language_model["chat"], plan.reads_materials
        self.neighbours, self.history = int(plan.arguments["neighbours"]), int(plan.arguments["history"])
        self.reads_title, self.photo_length = bool(plan.arguments["title"]), len(chat["photo"])
        self.say, first, turns = (
            {name: [EOS + 1 + each for each in ids] for name, ids in chat.get(group, {}).items()}
            for group in ("phrases", "first", "turns")
        )
        # An earlier release stored no turns: its opening and its request hold the template's parts.
        self.turns: dict[str, Words] = {"start": [], "ask": []} | turns
        self.first = {tuple(self.say[name]): ids for name, ids in first.items()}
        self.shots: list[Mapping[str, Any]] = plan.language_model.get("shots", [])
        self.register_buffer("shots_KQ", plan.fitted.get(SHOTS, torch.empty(0)), persistent=False)

    def prompts(self, cue: Cue, places: list[list[int]], earlier: list[list[Words]]) -> list[Prompt]:
        assert isinstance(cue, Chat)
        batch, prompts = cue.batch, []
        if batch.tokens_BSQ is None:
            raise ValueError("A vision-language model needs a batch with the photos' tokens.")
        shown, lists, sources = batch.has_photo_BS.tolist(), batch.materials_BMT.tolist(), batch.sources
        titles = [[] for _ in shown] if batch.title_BT is None else batch.title_BT.tolist()
        for (row, step), before in zip(places, earlier, strict=True):
            recent = [*chain(*before)][-self.history :] if self.history else []
            lines = self._lines(titles[row], lists[row]) | {"history": recent}
            turn = self._turn(lines, shown[row], step, batch.tokens_BSQ[row])
            turn.insert(-2, self.model.spread * cue.context_BSC[row, step].view(-1, self.model.width))
            prompts.append([*self._examples(sources[row]), *turn, self.turns["ask"]])
        return prompts

    def longest_prompt(self, steps: int) -> int:
        """In tokens, for a procedure of so many steps."""
        photos = min(steps, 2 * self.neighbours + 1) * (self.photo_length + len(self.say["before"]) + 1)
        heading = MOST_TITLE_WORDS * self.reads_title + MOST_MATERIAL_WORDS * self.reads_materials
        examples = max(
            self.model.length(self._examples(each)) for each in [-1, *(s["source"] for s in self.shots)]
        )
        fixed = sum(map(len, self.say.values())) + len(self.turns["ask"]) + ENCODER_VECTORS
        return examples + fixed + heading + self.history + photos

    def _examples(self, source: int) -> Prompt:
        """All that comes before a step's own turn. One example is spare, as none may be its procedure's."""
        parts: Prompt = [self.turns["start"]]
        others = [at for at, shot in enumerate(self.shots) if shot["source"] != source]
        for at in others[: len(self.shots) - 1]:
            shot = self.shots[at]
            turn = self._turn(self._lines(shot["title"], shot["materials"]), [True], 0, self.shots_KQ[at:])
            parts += [*turn, self.turns["answer"], shot["words"], self.turns["again"]]
        return parts

    def _turn(
        self, lines: Mapping[str, Words], shown: Sequence[bool], step: int, photos_SQ: Tensor
    ) -> Prompt:
        parts = question(self.say, lines, shown, step, self.neighbours)
        turn: Prompt = [
            Photo(photos_SQ[each]) if isinstance(each, int) else each for each in parts if each != []
        ]
        if isinstance(turn[0], list):
            turn[0] = self.first.get(tuple(turn[0]), turn[0])
        return turn

    def _lines(self, title: Words, materials: list[Words]) -> dict[str, Words]:
        comma = self.say["comma"]
        listed = [word for name in materials if any(name) for word in (*comma, *real_words(name))]
        return {
            "title": real_words(title)[: MOST_TITLE_WORDS * self.reads_title],
            "materials": listed[len(comma) :][: MOST_MATERIAL_WORDS * self.reads_materials],
        }
