"""The link probability matrices (Eq. 1 to 3), stacked into one: a row per child, a column per parent step.

B procedures, S steps, M materials (0 when they are not read), C = M + S children, F photo width, D width.
"""

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stepweave_models.batch import NO_PARENT, Batch
from stepweave_models.config import Size
from stepweave_models.layers import mask_logits, projection
from stepweave_models.losses import Loss, masked_loss
from stepweave_models.recurrent import BiRNN
from stepweave_models.tree.sampling import straight_through

# Dividing by √D alone suits entries of variance 1. An LSTM's are far smaller, and would give flat links.
AFFINITY_GAIN = 8.0


@dataclass(frozen=True)
class Links:
    logits_BCS: Tensor
    allowed_BCS: Tensor  # padding and the last step have no parent to choose
    materials_BMD: Tensor  # z_mat
    steps_BSD: Tensor  # z_max

    def sample(self, tau: float | None) -> Tensor:
        """A tree, as one-hot rows (B, C, S)."""
        return straight_through(self.logits_BCS, tau) * self.allowed_BCS

    def best_parents(self) -> Tensor:
        return self.logits_BCS.argmax(-1).masked_fill(~self.allowed_BCS.any(-1), NO_PARENT)

    def sureness(self) -> Tensor:
        """The mean probability (B) of the best links, over the children that have a choice."""
        choosing_BC = self.allowed_BCS.sum(-1) > 1
        doubt_B = ((1 - self.logits_BCS.softmax(-1).amax(-1)) * choosing_BC).sum(1)
        return 1 - doubt_B / choosing_BC.sum(1).clamp(min=1)

    def true_parents(self, batch: Batch) -> Tensor:
        if batch.material_parents_BM is None or batch.step_parents_BS is None:
            return torch.full_like(self.best_parents(), NO_PARENT)
        materials_read = self.materials_BMD.shape[1]
        return torch.cat([batch.material_parents_BM[:, :materials_read], batch.step_parents_BS], dim=1)

    def loss(self, parents_BC: Tensor) -> Loss:
        """One cross-entropy per child that has a parent in `parents_BC`."""
        losses_BC = F.cross_entropy(self.logits_BCS.mT, parents_BC, ignore_index=NO_PARENT, reduction="none")
        return masked_loss(losses_BC, parents_BC != NO_PARENT)

    def towards(self, parents_BSD: Tensor) -> "Links":
        """The same children, choosing among other vectors for the steps (section IV-B)."""
        children_BCD = torch.cat([self.materials_BMD, self.steps_BSD], dim=1)
        return replace(self, logits_BCS=mask_logits(_affinity(children_BCD, parents_BSD), self.allowed_BCS))


class LinkPredictor(nn.Module):
    def __init__(self, photo_width: int, material_width: int | None, size: Size) -> None:
        super().__init__()
        self.width = 2 * size.width
        self.photos = projection(photo_width, self.width, size.dropout)
        self.as_child = BiRNN(nn.LSTM, self.width, size.width)  # E¹
        self.as_parent = BiRNN(nn.LSTM, self.width, size.width)  # E²
        self.materials = BiRNN(nn.LSTM, material_width, size.width) if material_width else None  # E_mat

    def forward(self, photos_BSF: Tensor, materials_BME: Tensor | None, batch: Batch) -> Links:
        step_mask_BS = batch.step_mask_BS
        photos_BSD = self.photos(photos_BSF)
        children_BSD = self.as_child(photos_BSD, batch.steps)
        parents_BSD = self.as_parent(photos_BSD, batch.steps)
        steps_BSD = torch.maximum(children_BSD, parents_BSD)

        materials_BMD, material_mask_BM = steps_BSD[:, :0], step_mask_BS[:, :0]
        if self.materials is not None:
            material_mask_BM = batch.material_mask_BM
            materials_BMD = self.materials(materials_BME, batch.materials)

        material_pairs_BMS = material_mask_BM[:, :, None] & step_mask_BS[:, None]
        step_pairs_BSS = (step_mask_BS[:, :, None] & step_mask_BS[:, None]).triu(1)  # a parent comes later
        allowed_BCS = torch.cat([material_pairs_BMS, step_pairs_BSS], dim=1)
        logits_BCS = torch.cat(
            [_affinity(materials_BMD, steps_BSD), _affinity(children_BSD, parents_BSD)], dim=1
        )
        return Links(mask_logits(logits_BCS, allowed_BCS), allowed_BCS, materials_BMD, steps_BSD)


def _affinity(children_BCD: Tensor, parents_BSD: Tensor) -> Tensor:
    """The dot products of Eq. 1 and 2, scaled so that their spread does not grow with the model's size."""
    return children_BCD @ parents_BSD.mT * (AFFINITY_GAIN / math.sqrt(parents_BSD.shape[-1]))
