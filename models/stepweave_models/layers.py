"""Small layers that several models share."""

import math
from contextlib import AbstractContextManager, nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def standardise(vectors: Tensor) -> Tensor:
    """Gives each vector mean 0 and variance 1, whatever its scale. Zeros stay zeros."""
    centred = vectors - vectors.mean(-1, keepdim=True)
    return F.normalize(centred, dim=-1) * math.sqrt(vectors.shape[-1])


def projection(input_width: int, width: int, dropout: float) -> nn.Module:
    """Layer norm stands where the papers' code has batch norm, so that batch-mates change nothing."""
    return nn.Sequential(nn.Linear(input_width, width), nn.LayerNorm(width), nn.Dropout(dropout))


def in_float32(tensor: Tensor) -> AbstractContextManager[object]:
    """Turns autocast off on the tensor's device."""
    kind = tensor.device.type
    return torch.autocast(kind, enabled=False) if torch.amp.is_autocast_available(kind) else nullcontext()


def mask_logits(logits: Tensor, allowed: Tensor) -> Tensor:
    """Puts −∞ on what is not allowed. A row that allows nothing stays finite, or its softmax would be NaN."""
    return logits.float().masked_fill(~allowed & allowed.any(-1, keepdim=True), -math.inf)


def forbid_tf32() -> None:
    """cuDNN would round 32-bit inputs to 10 bits of mantissa, and `precision=fp32` must mean what it says."""
    torch.backends.cudnn.allow_tf32 = False
