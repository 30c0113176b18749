"""Losses that add up over batches and workers.

N words, V vocabulary.
"""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

IMPOSSIBLE = -1e4  # a logit of about this, or −∞, marks a word that cannot be written


class Loss(NamedTuple):
    """`count` is what to divide by, once summed over all workers. It may be 0."""

    total: Tensor
    count: Tensor  # type: ignore[assignment]  # hides tuple.count


def cross_entropy(logits_NV: Tensor, targets_N: Tensor, smoothing: float = 0.0) -> Tensor:
    """Of each word."""
    return against_targets(logits_NV.log_softmax(-1), targets_N, smoothing)


def against_targets(scores_NV: Tensor, targets_N: Tensor, smoothing: float) -> Tensor:
    """(1 − ε) · −log p(target) + ε · mean −log p, with the mean over the words that can be written."""
    losses_N = F.nll_loss(scores_NV, targets_N, reduction="none")
    if not smoothing:
        return losses_N
    possible_NV = is_possible(scores_NV)
    uniform_N = -scores_NV.masked_fill(~possible_NV, 0).sum(-1) / possible_NV.sum(-1)
    return losses_N.lerp(uniform_N, smoothing)


def is_possible(scores_NV: Tensor) -> Tensor:
    return scores_NV > IMPOSSIBLE / 2


def masked_loss(values: Tensor, mask: Tensor) -> Loss:
    """Sums `values` under `mask`. An empty sum stays in the graph, so DDP still sees every parameter."""
    return Loss(values.masked_fill(~mask, 0).sum(), mask.sum())
