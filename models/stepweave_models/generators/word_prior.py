"""A GRU decoder that is told which words to expect, by the regression of `stepweave_models.photo_words`.

A few hundred procedures cannot teach a network which photo goes with which of thousands of words, but they
can teach a linear model. So the regression says what a step is about, and the decoder learns how to say it.

B procedures, S steps, I input width, D width, R words or hypotheses, H hidden width, V vocabulary.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stepweave_models.batch import EOS, PAD, Batch
from stepweave_models.generators.base import Generator, Plan
from stepweave_models.generators.decoder import Cue, Decoder, State
from stepweave_models.generators.recurrent_decoder import RecurrentDecoder
from stepweave_models.generators.xe import ResidualBiGRU
from stepweave_models.photo_words import PhotoWords

# The network reads the photos too, but at this scale it learns from them only after the rest has settled.
# At full scale it has a small corpus by heart within a few epochs.
PHOTO_SCALE = 0.1


@dataclass(frozen=True, kw_only=True)
class ExpectedWords(Cue):
    prior_BSV: Tensor


class WordPrior(Generator):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.words = PhotoWords(plan.fitted)
        self.local = nn.Sequential(nn.Dropout(plan.dropout), nn.Linear(plan.input_width, plan.width))
        self.topic = nn.LayerNorm(plan.width)
        self.encoder = ResidualBiGRU(plan)
        self.listed = nn.Parameter(torch.ones(())) if plan.reads_materials else None
        self.decoder = PriorDecoder(plan)

    def forward(self, inputs_BSI: Tensor, batch: Batch) -> Cue:
        table_VD = self.decoder.get_parameter("embedding.weight")
        prior_BSV = self.words.prior(batch, len(table_VD))
        if self.listed is not None:
            names_BL = batch.materials_BMT.flatten(1)
            names_BL = names_BL.masked_fill((names_BL <= EOS) | (names_BL >= len(table_VD)), PAD)
            listed_BV = torch.zeros_like(prior_BSV[:, 0]).scatter(1, names_BL, (names_BL != PAD).float())
            prior_BSV = prior_BSV + self.listed * listed_BV[:, None]
        steps_BSD = self.topic(prior_BSV @ table_VD) / 2 + PHOTO_SCALE * self.local(inputs_BSI)
        context_BSD = self.encoder(steps_BSD, batch.steps)
        return ExpectedWords(context_BSD, start_BSH=context_BSD.tanh(), prior_BSV=prior_BSV)


class PriorDecoder(RecurrentDecoder):
    """logits = h · embeddings + bias + g(h) · prior. The gate g learns where a sentence has its topic."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(nn.GRU, plan, plan.width, plan.width)
        del self.output.weight  # the embeddings take its place
        nn.init.normal_(self.embedding.weight, std=plan.width**-0.5)
        self.word_in = nn.LayerNorm(plan.width)
        self.gate = nn.Linear(plan.width, 1)
        nn.init.zeros_(self.gate.weight)
        nn.init.ones_(self.gate.bias)

    def summed_cross_entropy(self, cue: Cue, batch: Batch, smoothing: float) -> Tensor:
        return Decoder.summed_cross_entropy(self, cue, batch, smoothing)

    def _given(self, cue: Cue, steps_R: Tensor) -> State:
        assert isinstance(cue, ExpectedWords)
        return super()._given(cue, steps_R) | {"prior": cue.prior_BSV.flatten(0, 1).index_select(0, steps_R)}

    def _inputs(self, previous_R: Tensor, given: State) -> Tensor:
        inputs_RE: Tensor = self.dropout(super()._inputs(previous_R, given))
        return inputs_RE

    def _generated(self, hidden_RH: Tensor, given: State) -> Tensor:
        features_RH = self._features(hidden_RH, given)
        logits_RV = F.linear(features_RH, self.embedding.weight, self.output.bias)
        return torch.addcmul(logits_RV, self.gate(hidden_RH), given["prior"])
