"""A vision-language model writes each step as its answer to one turn of a chat:

    title, materials, the end of the steps so far, the photos before and after, its own photo, a request

As `original` it is that model and its adapter, and nothing else. The other variants add an encoder, whose
vectors follow the step's own photo.

B procedures, S steps, I input width, Q numbers in a photo's tokens, T positions, D the model's width.
"""

from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor, nn

from stepweave_models.batch import EOS, PAD, Batch
from stepweave_models.generators.base import EncoderShape, Generator, Plan
from stepweave_models.generators.decoder import Cue
from stepweave_models.generators.language_model import Prompt
from stepweave_models.generators.prompted import PromptedDecoder, Words, real_words
from stepweave_models.layers import projection
from stepweave_models.recurrent import BiRNN

ENCODER_VECTORS = 2
MOST_MATERIAL_WORDS, MOST_TITLE_WORDS = 128, 48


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
    photo_T: Tensor
    places_T: Tensor
    strides_TA: Tensor

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        assert plan.language_model is not None
        chat, self.reads_materials = plan.language_model["chat"], plan.reads_materials
        self.neighbours, self.history = int(plan.arguments["neighbours"]), int(plan.arguments["history"])
        self.reads_title = bool(plan.arguments["title"])
        self.phrases = {name: [EOS + 1 + each for each in ids] for name, ids in chat["phrases"].items()}
        photo = chat["photo"]  # the ids around a photo's tokens, and None for each of those
        buffers = {
            "photo_T": [PAD if each is None else EOS + 1 + each for each in photo],
            "places_T": [at for at, each in enumerate(photo) if each is None],
            "strides_TA": chat["strides"] or [[1]] * len(photo),
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def prompts(self, cue: Cue, places: list[list[int]], earlier: list[list[Words]]) -> list[Prompt]:
        assert isinstance(cue, Chat)
        batch, say = cue.batch, self.phrases
        if batch.tokens_BSQ is None:
            raise ValueError("A vision-language model needs a batch with the photos' tokens.")
        shown, headings = batch.has_photo_BS.tolist(), self._headings(batch)
        prompts = []
        for (row, step), before in zip(places, earlier, strict=True):
            recent = [*chain(*before)][-self.history :] if self.history else []
            parts: list[Prompt | Tensor] = [self.embed(headings[row] + self._line("history", recent))]
            for at in range(max(0, step - self.neighbours), min(len(shown[row]), step + self.neighbours + 1)):
                if at != step and shown[row][at]:
                    label = self.embed(say["before" if at < step else "after"])
                    parts += [label, self._photo(batch.tokens_BSQ[row, at]), self.embed(say["line_break"])]
            parts += [
                self.embed(say["own"]),
                self._photo(batch.tokens_BSQ[row, step]) if shown[row][step] else self.embed(say["no_photo"]),
                self.model.spread * cue.context_BSC[row, step].view(-1, self.model.width),
                self.embed(say["line_break"] + say["request"]),
            ]
            prompts.append(Prompt.joined(parts))
        return prompts

    def longest_prompt(self, steps: int) -> int:
        """In tokens, for a procedure of so many steps."""
        photos = min(steps, 2 * self.neighbours + 1) * (len(self.photo_T) + len(self.phrases["before"]) + 1)
        heading = MOST_TITLE_WORDS * self.reads_title + MOST_MATERIAL_WORDS * self.reads_materials
        return sum(map(len, self.phrases.values())) + heading + self.history + photos + ENCODER_VECTORS

    def _headings(self, batch: Batch) -> list[Words]:
        """What all the prompts of a procedure start with."""
        comma, headings = self.phrases["comma"], []
        titles = batch.title_BT.tolist() if self.reads_title and batch.title_BT is not None else None
        for row, names in enumerate(batch.materials_BMT.tolist()):
            listed = [word for name in names if any(name) for word in (*comma, *real_words(name))]
            title = real_words(titles[row])[:MOST_TITLE_WORDS] if titles else []
            materials = listed[len(comma) :][:MOST_MATERIAL_WORDS] if self.reads_materials else []
            headings.append(
                self.phrases["opening"] + self._line("title", title) + self._line("materials", materials)
            )
        return headings

    def _line(self, label: str, words: Words) -> Words:
        return self.phrases[label] + words + self.phrases["line_break"] if words else []

    def _photo(self, tokens_Q: Tensor) -> Prompt:
        around_TD = self.model.embedding(self.photo_T)
        tokens_TD = tokens_Q.view(-1, self.model.width).to(around_TD)
        return Prompt(around_TD.index_copy(0, self.places_T, tokens_TD), self.strides_TA)
