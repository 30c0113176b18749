"""Discrete choices that let a gradient through.

N choices, V words, D width.
"""

from typing import Any

import torch
from torch import Tensor

from stepweave_models.layers import in_float32


def straight_through(logits: Tensor, tau: float | None) -> Tensor:
    """One-hot rows. With a `tau` they are Gumbel samples, with the gradient of softmax((logits + g) / τ).

    Without one they are the argmax. All in float32: a small τ overflows 16 bits.
    """
    logits = logits.float()
    if tau is None:
        return _one_hot_argmax(logits)
    noisy = _with_gumbel_noise(logits)
    soft = (noisy / tau).softmax(-1)
    return _one_hot_argmax(noisy) + (soft - soft.detach())


def embed_sample(logits_NV: Tensor, table_VD: Tensor, tau: float | None) -> Tensor:
    """`straight_through(logits, tau) @ table`, with one product over the vocabulary in place of three."""
    if tau is None:
        return table_VD[logits_NV.argmax(-1)]
    with in_float32(logits_NV):
        vectors_ND: Tensor = _EmbedSample.apply(logits_NV.float(), table_VD, tau)
    return vectors_ND


class _EmbedSample(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits_NV: Tensor, table_VD: Tensor, tau: float) -> Tensor:
        noisy_NV = _with_gumbel_noise(logits_NV)
        words_N, ctx.tau = noisy_NV.argmax(-1), tau
        ctx.save_for_backward(noisy_NV.div_(tau).softmax(-1), words_N, table_VD)
        return table_VD[words_N]

    @staticmethod
    def backward(ctx: Any, gradient_ND: Tensor) -> tuple[Tensor, Tensor, None]:
        soft_NV, words_N, table_VD = ctx.saved_tensors
        # With u = ∂loss / ∂soft: ∂loss / ∂logits = (u ⊙ soft − soft Σ u ⊙ soft) / τ
        weighted_NV = (gradient_ND / ctx.tau @ table_VD.T).mul_(soft_NV)
        for_logits_NV = weighted_NV.addcmul_(soft_NV, weighted_NV.sum(-1, keepdim=True), value=-1)
        return for_logits_NV, torch.zeros_like(table_VD).index_add_(0, words_N, gradient_ND), None


def _with_gumbel_noise(logits: Tensor) -> Tensor:
    uniform = torch.rand_like(logits).clamp_(min=torch.finfo(logits.dtype).tiny)
    return uniform.log_().neg_().log_().neg_().add_(logits)


def _one_hot_argmax(logits: Tensor) -> Tensor:
    return torch.zeros_like(logits).scatter_(-1, logits.argmax(-1, keepdim=True), 1.0)
