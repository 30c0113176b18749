"""Copies the training step whose words are most like those that a step's photos predict. Nothing is trained.

B procedures, S steps, R real steps, N training steps, L words, T terms, Z terms of all N, V vocabulary.
"""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from stepweave_models.batch import EOS, PAD, Batch
from stepweave_models.choosing import Chooser
from stepweave_models.fitted import Fitted, Frozen
from stepweave_models.losses import Loss, masked_loss
from stepweave_models.photo_words import PhotoWords, tf_idf


class Retrieval(Frozen):
    texts_NL: Tensor
    places_Z: Tensor
    weights_Z: Tensor
    starts_N: Tensor
    rates_V: Tensor

    def __init__(self, fitted: Fitted, vocabulary_size: int, reads_materials: bool) -> None:
        words, texts_NL = PhotoWords(fitted, reads_materials), fitted["training_texts"]
        places_NL, weights_NL = tf_idf(texts_NL, words.terms_T, words.idf_T)
        used_NL = weights_NL > 0
        counts_V = texts_NL[texts_NL != PAD].bincount(minlength=vocabulary_size) + 1
        counts_V[EOS] += len(texts_NL)
        super().__init__(
            texts_NL=texts_NL,
            places_Z=places_NL[used_NL],
            weights_Z=weights_NL[used_NL],
            starts_N=used_NL.sum(1).cumsum(0) - used_NL.sum(1),
            rates_V=counts_V.log(),
        )
        self.words = words

    def forward(self, batch: Batch) -> Loss:
        """The cross-entropy of the true words as a bag, for it has no model of their order."""
        assert batch.words_BSL is not None
        scores_BSV = (self.rates_V + self.words.prior(batch, len(self.rates_V))).log_softmax(-1)
        return masked_loss(-scores_BSV.gather(2, batch.words_BSL), batch.words_BSL != PAD)

    def write(self, batch: Batch, chooser: Chooser) -> list[list[list[int]]]:
        expected_TR = batch.steps.take(self.words.expected(batch)).T.contiguous()
        cosines_RN = F.embedding_bag(
            self.places_Z, expected_TR, self.starts_N, mode="sum", per_sample_weights=self.weights_Z
        ).T
        steps, lengths_N = batch.steps.mask.sum(1).tolist(), (self.texts_NL != PAD).sum(1)
        picks_R = chooser.choose(cosines_RN, lengths_N.expand_as(cosines_RN), partial(_none_twice, steps))
        return [
            [[word for word in text if word != PAD] for text in texts_SL.tolist()]
            for texts_SL in self.texts_NL[picks_R].split(steps)
        ]


def _none_twice(steps: list[int], merits_RN: Tensor) -> Tensor:
    """Each step in turn takes the best text that its procedure has not used, as long as there is one."""
    picks: list[int] = []
    for merits_SN in merits_RN.split(steps):
        first = len(picks)
        for ranked in merits_SN.topk(min(merits_SN.shape)).indices.tolist():
            picks.append(next((text for text in ranked if text not in picks[first:]), ranked[0]))
    return torch.tensor(picks, device=merits_RN.device)
