"""Chooses a step's text among several candidates.

R steps, K candidates, L words, T terms.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from stepweave_models.batch import PAD
from stepweave_models.photo_words import terms_of

_HALVINGS = 20

Pick = Callable[[Tensor], Tensor]  # from merits (R, K) to each step's candidate (R)


@dataclass
class Chooser:
    """It goes by merit − word_cost · length, as a merit alone may favour long or short texts."""

    word_cost: float = 0.0
    offers: list[tuple[Tensor, Tensor, Pick]] | None = None  # if it is a list, it gains each call's arguments

    def choose(
        self, merits_RK: Tensor, lengths_RK: Tensor, pick: Pick = lambda each: each.argmax(1)
    ) -> Tensor:
        if self.offers is not None:
            self.offers.append((merits_RK, lengths_RK, pick))
        return pick(merits_RK - self.word_cost * lengths_RK)

    def cost_for(self, length: float) -> float:
        """The cost at which the texts chosen from the offers so far have this mean length."""

        def excess(cost: float) -> float:
            chosen = [
                offer[1].gather(1, Chooser(cost).choose(*offer)[:, None]) for offer in self.offers or ()
            ]
            return float(torch.cat(chosen).float().mean()) - length

        low, high = -1 / length, 1 / length  # merits are cosines
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if excess(middle) > 0 else (low, middle)
        return min((0.0, low, high), key=lambda cost: abs(excess(cost)))


def agreement(texts_RKL: Tensor) -> Tensor:
    """(R, K): each text's mean cosine with the K texts of its step, over their words and pairs of words."""
    means = []
    for terms_KL in terms_of(texts_RKL):
        terms_T, places_KL = terms_KL.unique(return_inverse=True)
        zeros_KT = torch.zeros(len(terms_KL), len(terms_T), device=terms_T.device)
        texts_KT = F.normalize(zeros_KT.scatter(1, places_KL, (terms_KL != PAD).float()), dim=1)
        means.append(texts_KT @ texts_KT.mean(0))
    return torch.stack(means)
