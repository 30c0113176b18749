"""Runs many calls on Ray Data, each of them one file's worth of work."""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from stepweave.cluster.gpus import require_usable_gpu
from stepweave.errors import InputError, JobError
from stepweave.garbage import collect_seldom
from stepweave.progress import Progress

if TYPE_CHECKING:  # Ray is imported only once a job has connected: see connection.py
    import ray.data

Calls = Sequence[tuple[Any, ...]]
_Row = dict[str, Any]


def spread(
    work: Callable[..., Any], calls: Calls, progress: Progress, memory: int = 0, at_once: int | None = None
) -> Iterator[Any]:
    """`work(*call)` for each call, all over the cluster. The results come in any order.

    Each call reserves `memory` bytes, and then only `at_once` of them run.
    """
    import ray

    if len(calls) == 1 and not memory:  # Ray Data would first start three actors of its own
        return iter([raised(ray.get(ray.remote(outcome_of).remote(work, *calls[0])))])
    import ray.data

    limits: dict[str, Any] = (
        {"memory": memory, "compute": ray.data.TaskPoolStrategy(at_once)} if memory else {}
    )
    return _results(_rows(calls).map(lambda row: _call(work, row), **limits), len(calls), progress)


def in_this_process(work: Callable[..., Any], calls: Calls, progress: Progress) -> Iterator[Any]:
    """For work that is done sooner than Ray's processes start."""
    for done, call in enumerate(calls, start=1):
        yield work(*call)
        progress.update(done / len(calls))


def spread_over_actors(
    work: Callable[..., Any], calls: Calls, progress: Progress, actors: int, gpus: float, cpus: float = 1
) -> Iterator[Any]:
    """The same for a `work` that loads a model on its first call: each actor keeps its own copy."""
    import ray.data

    done = _rows(calls).map(
        _Actor,
        fn_constructor_args=([ray.put(work)],),  # by reference, as it may hold a network's weights
        compute=ray.data.ActorPoolStrategy(
            min_size=1, max_size=min(actors, len(calls)), max_tasks_in_flight_per_actor=2
        ),
        max_restarts=0,  # Ray Data replaces a lost actor. With restarts, Ray prints an error to the terminal.
        num_cpus=cpus,
        num_gpus=gpus,
    )
    return _results(done, len(calls), progress)


def outcome_of(work: Callable[..., Any], *call: Any) -> Any:
    """The result, or an error that is meant for the user. Ray would bury its message in a traceback."""
    collect_seldom()
    try:
        return work(*call)
    except (InputError, JobError, OSError) as error:
        return error


class _Actor:
    def __init__(self, work: list[Any]) -> None:
        import ray

        if not ray.get_gpu_ids():  # Ray leaves all GPUs in sight of an actor that reserved none
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._refusal = outcome_of(require_usable_gpu) if ray.get_gpu_ids() else None
        self._work = ray.get(work[0])

    def __call__(self, row: _Row) -> _Row:
        return {"result": pickle.dumps(self._refusal)} if self._refusal else _call(self._work, row)


def _rows(calls: Calls) -> "ray.data.Dataset":
    import ray.data

    # A call may take hours, or wait as long for a GPU. Ray Data would give up after 30 minutes.
    ray.data.DataContext.get_current().execution_no_progress_timeout_s = -1
    # Each call gets a block, and with it a task, of its own.
    return ray.data.from_items(
        [{"call": pickle.dumps(call)} for call in calls], override_num_blocks=len(calls)
    )


def _call(work: Callable[..., Any], row: _Row) -> _Row:
    return {"result": pickle.dumps(outcome_of(work, *pickle.loads(row["call"])))}


def _results(dataset: "ray.data.Dataset", total: int, progress: Progress) -> Iterator[Any]:
    for done, row in enumerate(dataset.iter_rows(), start=1):
        result = raised(pickle.loads(row["result"]))
        progress.update(done / total)
        yield result


def raised(outcome: Any) -> Any:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
