"""An output layer and its cross-entropy in one, a block of words at a time.

All of a batch's logits would take hundreds of megabytes, several times over, and a CPU spends as long on
that memory as on the arithmetic. torch's `linear_cross_entropy` is slower in bf16, and rounds the loss to it.

N words, R words of a block, D width, V vocabulary.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stepweave_models.layers import in_float32
from stepweave_models.losses import against_targets, is_possible

LOGITS_AT_ONCE = {"cpu": 2**22, "cuda": 2**27}


def output_loss(layer: nn.Linear, features_ND: Tensor, targets_N: Tensor, smoothing: float = 0.0) -> Tensor:
    """`cross_entropy(layer(features), targets, smoothing).sum()`."""
    kind = features_ND.device.type
    is_mixed = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    features_ND = features_ND.to(torch.get_autocast_dtype(kind) if is_mixed else layer.weight.dtype)
    with in_float32(features_ND):
        total: Tensor = _OutputLoss.apply(
            features_ND, layer.weight, layer.bias, targets_N, smoothing, torch.is_grad_enabled()
        )
    return total


class _OutputLoss(torch.autograd.Function):
    """The gradients are found in the forward pass, while a block's logits are still at hand."""

    @staticmethod
    def forward(
        ctx: Any,
        features_ND: Tensor,
        weight_VD: Tensor,
        bias_V: Tensor | None,
        targets_N: Tensor,
        smoothing: float,
        learns: bool,
    ) -> Tensor:
        wanted = [learns and needed for needed in ctx.needs_input_grad[:3]]
        ctx.gradients = for_features, for_weight, for_bias = [
            torch.zeros_like(each) if is_wanted and each is not None else None
            for each, is_wanted in zip((features_ND, weight_VD, bias_V), wanted, strict=True)
        ]
        weight_VD, bias_V = weight_VD.to(features_ND), None if bias_V is None else bias_V.to(features_ND)
        rows = max(128, LOGITS_AT_ONCE.get(features_ND.device.type, 0) // len(weight_VD))
        total = features_ND.new_zeros((), dtype=torch.float32)
        for start in range(0, len(features_ND), rows):
            features_RD, targets_R = features_ND[start : start + rows], targets_N[start : start + rows]
            scores_RV = F.linear(features_RD, weight_VD, bias_V).log_softmax(-1, dtype=torch.float32)
            total += against_targets(scores_RV, targets_R, smoothing).sum()
            if not any(wanted):
                continue
            # ∂loss / ∂logits = softmax − (1 − ε) one-hot − ε uniform
            possible_RV = is_possible(scores_RV) if smoothing else None
            errors_RV = scores_RV.exp_().scatter_add_(
                1, targets_R[:, None], torch.full_like(scores_RV[:, :1], smoothing - 1)
            )
            if possible_RV is not None:
                errors_RV -= possible_RV * (smoothing / possible_RV.sum(-1, keepdim=True))
            if for_bias is not None:
                for_bias += errors_RV.sum(0)
            errors_RV = errors_RV.to(features_RD)
            if for_features is not None:
                for_features[start : start + rows] = errors_RV @ weight_VD
            if for_weight is not None:
                for_weight += errors_RV.T @ features_RD
        return total

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if each is None else each * scale for each in ctx.gradients), None, None, None
