"""One update of a model's weights, over all workers. It needs only torch, so `tests.gpu` runs it anywhere."""

import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from stepweave.settings.schema import Settings
from stepweave.training import distributed
from stepweave_models.batch import Batch
from stepweave_models.model import Loss, Model
from stepweave_models.ragged import send


def replicate(model: nn.Module) -> nn.Module:
    if distributed.size() == 1:
        return model
    # The buffers are frozen, and one of them may be the whole retrieval bank.
    is_renamed = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters  # torch 2.13
    unsynced: dict[str, Any] = {"forward_sync_buffers" if is_renamed else "broadcast_buffers": False}
    return DistributedDataParallel(model, find_unused_parameters=True, **unsynced)


def optimizer_for(model: nn.Module, settings: Settings) -> torch.optim.Optimizer:
    learned = [parameter for parameter in model.parameters() if parameter.requires_grad]
    # Checkpoints number the weights in this order, so without decay they stay one group.
    groups: list[dict[str, Any]] = [{"params": learned, "weight_decay": 0.0}]
    if settings.weight_decay:
        groups = [
            {"params": [each for each in learned if each.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [each for each in learned if each.ndim <= 1], "weight_decay": 0.0},
        ]
    generator = getattr(model, "generator", None)
    own: torch.optim.Optimizer | None = generator and generator.configure_optimizer(groups, settings.lr)
    return own or torch.optim.AdamW(
        groups, settings.lr, (settings.adam_beta1, settings.adam_beta2), fused=True
    )


def counts_of_all(model: Model, parts: Sequence[tuple[Batch, bool]]) -> dict[str, torch.Tensor]:
    """Each loss's count over the batches of one update and over all workers, before any of them is run."""
    each = [(model.counts(batch), counts) for batch, counts in parts]
    own = sum(torch.stack(list(found.values())) * counts for found, counts in each)
    return dict(zip(each[0][0], distributed.total(torch.as_tensor(own)), strict=True))


def backward(
    model: nn.Module,
    batch: Batch,
    settings: Settings,
    tau: float,
    counts: bool = True,
    totals: Mapping[str, torch.Tensor] | None = None,
) -> dict[str, Loss]:
    """Leaves the gradient of Eq. 6 on the parameters, and returns each loss summed over all workers.

    Each term is divided by its count in the global batch: a mean of the workers' means would shift with the
    sharding. A worker with no rows left must still take part, so it runs a batch that `counts` for nothing.
    Where an update has several batches, `totals` are the counts of them all.
    """
    with torch.autocast(batch.photos_BSF.device.type, torch.bfloat16, enabled=settings.precision == "bf16"):
        losses: dict[str, Loss] = model(batch, tau)
    own = torch.stack([torch.stack([loss.total, loss.count.to(loss.total)]) for loss in losses.values()])
    if not counts:
        own = own * 0
    everyone = distributed.total(own)
    lambdas = {"tc": settings.lambda_tc, "t2i": settings.lambda_t2i, "s2i": settings.lambda_s2i}
    # A λ is None where its term is zero in every batch.
    weights = send(torch.tensor([lambdas.get(name, 1.0) or 0.0 for name in losses]), own.device)
    # DDP averages the workers' gradients; multiplying by their number makes that a sum.
    divisors = torch.stack([totals[name] for name in losses]) if totals else everyone[:, 1]
    (weights * own[:, 0] / divisors.clamp(min=1) * distributed.size()).sum().backward()
    return {name: Loss(total, count) for name, (total, count) in zip(losses, everyone, strict=True)}


def apply_gradient(
    model: nn.Module, optimizer: torch.optim.Optimizer, clip: float | None = Settings.clip
) -> torch.Tensor:
    """Applies the gradient, and returns its norm before clipping."""
    norm = nn.utils.clip_grad_norm_(model.parameters(), clip or math.inf)
    optimizer.step()
    model.zero_grad()
    return norm
