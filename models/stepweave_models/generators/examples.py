"""Finds the training steps that are most like a step, by its photo and by those around it.

B procedures, S steps, F photo width, N training steps, K examples, L words, E pieces of evidence.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from stepweave_models.batch import PAD, Batch
from stepweave_models.fitted import Fitted, Frozen
from stepweave_models.layers import in_float32, standardise

# Of the cosines between the two steps' own photos, their previous photos, and their next ones.
WEIGHTS = (1.0, 0.3, 0.3)
EVIDENCE = len(WEIGHTS) + 1


class Examples(Frozen):
    mean_F: Tensor
    photos_NF: Tensor
    words_NL: Tensor
    owners_N: Tensor

    def __init__(self, fitted: Fitted, count: int) -> None:
        names = {"mean_F": "mean", "photos_NF": "photos", "words_NL": "words", "owners_N": "owners"}
        super().__init__(**{name: fitted[f"examples.{key}"] for name, key in names.items()})
        self.count = min(count, len(self.owners_N))

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The words (B, S, K, L) of the examples, best first, and the evidence (B, S, K, E) for each.

        A step with no photo is matched by its neighbours alone, and so gets what stood between their like.
        """
        with in_float32(self.photos_NF):
            photos_BSF = F.normalize(standardise(batch.photos_BSF) - self.mean_F, dim=-1)
            own_BSN = photos_BSF.masked_fill(~batch.has_photo_BS[..., None], 0) @ self.photos_NF.T
        follows_N = self.owners_N[1:] == self.owners_N[:-1]
        before_BSN = F.pad(own_BSN[:, :-1, :-1] * follows_N, (1, 0, 1, 0))
        after_BSN = F.pad(own_BSN[:, 1:, 1:] * follows_N, (0, 1, 0, 1))
        cosines = (own_BSN, before_BSN, after_BSN)
        scores_BSN = torch.stack([weight * each for weight, each in zip(WEIGHTS, cosines, strict=True)]).sum(
            0
        )
        if batch.source_B is not None:  # a training procedure would otherwise be handed its own answer
            scores_BSN.masked_fill_(self.owners_N == batch.source_B[:, None, None], -math.inf)
        scores_BSK, best_BSK = scores_BSN.topk(self.count)
        has_photo_BSK = batch.has_photo_BS[..., None].expand_as(best_BSK)
        evidence_BSKE = torch.stack([*(each.gather(-1, best_BSK) for each in cosines), has_photo_BSK], dim=-1)
        found_BSK1 = (scores_BSK > 0)[..., None]
        return self.words_NL[best_BSK].long().masked_fill(~found_BSK1, PAD), evidence_BSKE * found_BSK1
