"""Infilling (Chandu et al., section 4): hide photos, and still ask for their steps' text.

B procedures, S steps, F photo width.
"""

from dataclasses import replace

import torch
from torch import Tensor

from stepweave_models.batch import Batch


def hide_photos(batch: Batch, count: int, generator: torch.Generator) -> Batch:
    """Hides `count` random photos of each procedure, or as many as leave one visible."""
    present_BS = batch.has_photo_BS
    lots_BS = torch.rand(present_BS.shape, generator=generator).masked_fill(~present_BS, torch.inf)
    ranks_BS = lots_BS.argsort(dim=1).argsort(dim=1)
    counts_B1 = (present_BS.sum(1, keepdim=True) - 1).clamp(max=count)
    return _hide(batch, ranks_BS < counts_B1)


def hide_step(batch: Batch, position: int) -> Batch:
    """Hides the photo at `position`, from 0. Shorter procedures stay whole."""
    positions_S = torch.arange(batch.has_photo_BS.shape[1], device=batch.has_photo_BS.device)
    return _hide(batch, (positions_S == position).expand_as(batch.has_photo_BS))


def beside_its_hidden_step(batch: Batch, position: int) -> Batch:
    """Each procedure, followed by itself with the photo at `position` hidden."""
    batch = batch.twice()
    hidden_BS = torch.zeros_like(batch.has_photo_BS)
    hidden_BS[1::2, position] = True
    return _hide(batch, hidden_BS)


def without_hidden(batch: Batch) -> Batch:
    """Hidden photos are zeroed before anything reads them, so that no path can see one."""
    return _hide(batch, ~batch.has_photo_BS)


def _hide(batch: Batch, hidden_BS: Tensor) -> Batch:
    return replace(
        batch,
        photos_BSF=batch.photos_BSF.masked_fill(hidden_BS[..., None], 0),
        has_photo_BS=batch.has_photo_BS & ~hidden_BS,
    )
