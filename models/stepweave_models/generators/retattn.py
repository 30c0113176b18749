"""RetAttn (Nishimura et al. 2019): writes while attending over the training steps nearest to each photo.

B procedures, S steps, I input width, N training steps, K retrieved steps, J joint width,
R words, H hidden width.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from stepweave_models.batch import Batch
from stepweave_models.fitted import Fitted, Frozen, JointPhotos
from stepweave_models.generators.base import Plan
from stepweave_models.generators.decoder import Cue
from stepweave_models.generators.images2seq import Images2seq
from stepweave_models.layers import in_float32, mask_logits

NEIGHBOURS = 10
COSINES_AT_ONCE = 2**26  # a whole batch against a million steps would take gigabytes


class Retriever(Frozen):
    steps_NJ: Tensor
    owners_N: Tensor

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(steps_NJ=fitted["retrieval.steps"], owners_N=fitted["retrieval.owners"])
        self.photos = JointPhotos(fitted)

    def forward(self, batch: Batch) -> Tensor:
        """The nearest steps (B, S, K, J) of other procedures; zeros for no photo, or no step left."""
        photos_BSJ = self.photos(batch.photos_BSF, batch.has_photo_BS)
        at_once = max(1, COSINES_AT_ONCE // (photos_BSJ.shape[1] * len(self.steps_NJ)))
        best = []
        for rows in (slice(start, start + at_once) for start in range(0, len(photos_BSJ), at_once)):
            with in_float32(self.steps_NJ):
                cosines_BSN = photos_BSJ[rows] @ self.steps_NJ.T
            if batch.source_B is not None:  # a training procedure would otherwise be handed its own answer
                cosines_BSN.masked_fill_(self.owners_N == batch.source_B[rows, None, None], -math.inf)
            best.append(cosines_BSN.topk(min(NEIGHBOURS, len(self.steps_NJ))))
        cosines_BSK, nearest_BSK = map(torch.cat, zip(*best, strict=True))
        found_BSK = cosines_BSK.isfinite() & batch.has_photo_BS[..., None]
        return self.steps_NJ[nearest_BSK].masked_fill(~found_BSK[..., None], 0)


class AttentiveReadout(nn.Module):
    """Luong attention after the LSTM, which leaves the recurrence packed."""

    def __init__(self, plan: Plan, memory_width: int) -> None:
        super().__init__()
        self.query = nn.Linear(plan.width, memory_width, bias=False)
        self.combine = nn.Linear(plan.width + memory_width, plan.width)

    def forward(self, hidden_RH: Tensor, memory_RKJ: Tensor) -> Tensor:
        query_RJ = self.query(hidden_RH) / math.sqrt(memory_RKJ.shape[-1])
        scores_RK = torch.einsum("rj,rkj->rk", query_RJ, memory_RKJ)
        weights_RK = mask_logits(scores_RK, allowed=memory_RKJ.any(-1)).softmax(-1)
        attended_RJ = torch.einsum("rk,rkj->rj", weights_RK, memory_RKJ)
        combined_RH: Tensor = self.combine(torch.cat([hidden_RH, attended_RJ], dim=-1))
        return combined_RH.tanh()


class RetAttn(Images2seq):
    """The encoder reads the mean of the retrieved steps; the decoder chooses among them at each word."""

    def __init__(self, plan: Plan) -> None:
        retriever = Retriever(plan.fitted)
        width = retriever.photos.width
        super().__init__(replace(plan, input_width=plan.input_width + width), AttentiveReadout(plan, width))
        self.retriever = retriever

    def forward(self, inputs_BSI: Tensor, batch: Batch) -> Cue:
        # From length 1 to variance 1, the scale of the photos that they are joined to.
        memory_BSKJ = self.retriever(batch) * math.sqrt(self.retriever.photos.width)
        cue = super().forward(torch.cat([inputs_BSI, memory_BSKJ.mean(2)], dim=-1), batch)
        return replace(cue, memory_BSKJ=memory_BSKJ)
