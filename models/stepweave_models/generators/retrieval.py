"""Copies the training step whose words are most like those that a step's photos predict. Nothing is trained.

B procedures, S steps, R real steps, N training steps, L words, T terms, Z terms of all N, V vocabulary.
"""

import math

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
        """A procedure gets no text twice, as long as there is another."""
        expected_TR = batch.steps.take(self.words.expected(batch)).T.contiguous()
        cosines_RN = F.embedding_bag(
            self.places_Z, expected_TR, self.starts_N, mode="sum", per_sample_weights=self.weights_Z
        ).T
        merits_RN = chooser.charged(cosines_RN, (self.texts_NL != PAD).sum(1).expand_as(cosines_RN)).cpu()
        procedures = []
        for merits_SN in merits_RN.split(batch.steps.mask.sum(1).tolist()):
            taken: list[int] = []
            for merits_N in merits_SN:
                best = merits_N.index_fill(0, torch.tensor(taken).long(), -math.inf).max(0)
                taken.append(int(best.indices if best.values.isfinite() else merits_N.argmax()))
            procedures.append(
                [[word for word in text if word != PAD] for text in self.texts_NL[taken].tolist()]
            )
        return procedures
