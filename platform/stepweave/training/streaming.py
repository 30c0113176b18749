"""Streams a worker's pieces through Ray Data."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import ray.data
from ray.data._internal.execution.execution_callback import ExecutionCallback

from stepweave.training.feed import Piece

_READ_AHEAD = 2**27  # bytes
_PAUSE = 0.05  # seconds


def stream(pieces: Sequence[Piece]) -> Iterable[pa.Table]:
    """Reads a little ahead of training. Its tasks reserve no CPU: the workers may hold them all."""
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.custom_execution_callback_classes = [_Pause]
    context.scheduling_strategy = "DEFAULT"  # on this node if it can, and not spread over the others
    context.execution_options.preserve_order = True
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
        object_store_memory=_READ_AHEAD
    )
    places = ray.data.from_items([{"at": at} for at in range(len(pieces))], override_num_blocks=len(pieces))
    tables = places.map_batches(
        lambda batch: pieces[batch["at"][0]].read(),
        batch_size=None,
        num_cpus=0,
        compute=ray.data.TaskPoolStrategy(size=1),
    )
    return tables.iter_batches(batch_size=None, batch_format="pyarrow")


class _Pause(ExecutionCallback):
    """Once it is far enough ahead, Ray Data's scheduler spins, and keeps Python's lock from training."""

    def on_execution_step(self, executor: Any) -> None:
        time.sleep(_PAUSE)
