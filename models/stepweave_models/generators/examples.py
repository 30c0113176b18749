"""Finds the training steps that are most like a step, by its photo and by those of its procedure.

B procedures, S steps, F photo width, N training steps, P their procedures, K examples, L words,
E pieces of evidence.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from stepweave_models.batch import PAD, Batch
from stepweave_models.fitted import Fitted, Frozen
from stepweave_models.generators.decoder import Drafts
from stepweave_models.layers import in_float32, standardise

# Of the cosines between two steps' own photos, previous photos, next photos, and procedures' mean photos.
WEIGHTS = (1.0, 0.3, 0.3, 1.0)
EVIDENCE = len(WEIGHTS) + 1


class Examples(Frozen):
    mean_F: Tensor
    photos_NF: Tensor
    words_NL: Tensor
    owners_N: Tensor
    places_N: Tensor
    procedures_PF: Tensor

    def __init__(self, fitted: Fitted, count: int) -> None:
        names = {"mean_F": "mean", "photos_NF": "photos", "words_NL": "words", "owners_N": "owners"}
        kept = {name: fitted[f"examples.{key}"] for name, key in names.items()}
        owners_P, places_N = kept["owners_N"].unique(return_inverse=True)
        photos_NF = kept["photos_NF"]
        sums_PF = photos_NF.new_zeros(len(owners_P), photos_NF.shape[1]).index_add(0, places_N, photos_NF)
        super().__init__(**kept, places_N=places_N, procedures_PF=F.normalize(sums_PF, dim=-1))
        self.count = min(count, len(self.owners_N))

    def forward(self, batch: Batch) -> tuple[Drafts, Tensor]:
        """The examples, and the evidence (B, S, K, E) for each.

        A step with no photo is matched by the others alone, and so gets what stood between their like.
        """
        with in_float32(self.photos_NF):
            photos_BSF = F.normalize(standardise(batch.photos_BSF) - self.mean_F, dim=-1)
            photos_BSF = photos_BSF.masked_fill(~batch.has_photo_BS[..., None], 0)
            own_BSN = photos_BSF @ self.photos_NF.T
            whole_BP = F.normalize(photos_BSF.sum(1), dim=-1) @ self.procedures_PF.T
        follows_N = self.owners_N[1:] == self.owners_N[:-1]
        before_BSN = F.pad(own_BSN[:, :-1, :-1] * follows_N, (1, 0, 1, 0))
        after_BSN = F.pad(own_BSN[:, 1:, 1:] * follows_N, (0, 1, 0, 1))
        cosines = (own_BSN, before_BSN, after_BSN, whole_BP[:, None, self.places_N].expand_as(own_BSN))
        weighted = [weight * each for weight, each in zip(WEIGHTS, cosines, strict=True)]
        scores_BSN = torch.stack(weighted).sum(0)
        if batch.source_B is not None:  # a training procedure would otherwise be handed its own answer
            scores_BSN.masked_fill_(self.owners_N == batch.source_B[:, None, None], -math.inf)
        scores_BSK, best_BSK = scores_BSN.topk(self.count)
        has_photo_BSK = batch.has_photo_BS[..., None].expand_as(best_BSK)
        evidence_BSKE = torch.stack([*(each.gather(-1, best_BSK) for each in cosines), has_photo_BSK], dim=-1)
        found_BSK1 = (scores_BSK > 0)[..., None]
        words_BSKL = self.words_NL[best_BSK].long().masked_fill(~found_BSK1, PAD)
        return Drafts(words_BSKL, scores_BSK.clamp(min=0)), evidence_BSKE * found_BSK1
