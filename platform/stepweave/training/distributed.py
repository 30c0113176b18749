"""What the workers of one trial do together. Without a process group, there is one worker."""

from collections.abc import Callable
from typing import TypeVar

import torch
import torch.distributed as dist

from stepweave.errors import InputError, JobError

T = TypeVar("T")


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def total(tensor: torch.Tensor) -> torch.Tensor:
    """The sum over all workers."""
    summed = tensor.detach().clone()
    if size() > 1:
        dist.all_reduce(summed)
    return summed


def gather(value: T) -> list[T]:
    """Each worker's value, by rank."""
    values = [value] * size()
    if size() > 1:
        dist.all_gather_object(values, value)
    return values


def from_rank_zero(value: T) -> T:
    """Rank 0's value. Where workers could read a file differently, they all act on its reading."""
    box = [value]
    if size() > 1:
        dist.broadcast_object_list(box)
    return box[0]


def on_rank_zero(work: Callable[[], T]) -> T:
    """Rank 0 alone does it, and all get its result or its error. Else the others would wait in vain."""
    outcome: list[T] | Exception = []
    if rank() == 0:
        try:
            outcome = [work()]
        except (InputError, JobError) as error:
            outcome = error
    if isinstance(outcome := from_rank_zero(outcome), Exception):
        raise outcome
    return outcome[0]


def on_every_rank(check: Callable[[], None]) -> None:
    """If it fails for one worker, it fails for all."""
    try:
        check()
        own = None
    except (InputError, JobError) as error:
        own = error
    for failure in filter(None, gather(own)):
        raise failure
