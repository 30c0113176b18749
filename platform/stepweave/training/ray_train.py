"""Runs a trial on Ray Train, each worker streaming its own share through Ray Data."""

import os
import socket
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray
import ray.train
from ray.train.v2._internal.callbacks import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.execution.callback import WorkerGroupCallback
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from stepweave.cluster.embedded import EMBEDDED
from stepweave.corpus.records import SPLITS
from stepweave.errors import InputError, JobError
from stepweave.training.channel import Channel
from stepweave.training.feed import Share, deal
from stepweave.training.process_group import ProcessGroupConfig
from stepweave.training.streaming import stream
from stepweave.training.trial import History, Trial, View

_RETRIES = 2  # after a lost worker or node, from the last epoch's checkpoint


@dataclass(frozen=True)
class Assignment:
    trial: Trial
    views: Sequence[View]
    gpus: float
    channel: Channel
    rungs: Sequence[int] = ()  # the epochs after which it waits to hear whether it is pruned


def train_on_ray(assignment: Assignment, callbacks: Sequence[Any] = ()) -> None:
    """Returns when the trial has ended. If it failed, its channel has the cause."""
    settings = assignment.trial.settings
    # Each epoch's report waits for the controller's next poll, which by default is 2 s away.
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.1")
    os.environ.setdefault("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", "600")
    # One process less to start: the loop saves every epoch, and has no use for a warning of preemption.
    os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
    # Train needs a folder, but not a shared one: the loop keeps its checkpoints in the workspace.
    with tempfile.TemporaryDirectory(prefix="stepweave-") as scratch:
        trainer = _Trainer(
            _on_each_worker,
            train_loop_config={"assignment": assignment},
            backend_config=ProcessGroupConfig(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=settings.workers,
                use_gpu=assignment.gpus > 0,
                resources_per_worker={"CPU": settings.cpus, "GPU": assignment.gpus},
            ),
            run_config=ray.train.RunConfig(
                storage_path=scratch,
                failure_config=ray.train.FailureConfig(max_failures=_RETRIES),
                callbacks=list(callbacks),
            ),
        )
        try:
            trainer.fit()
        except ray.train.TrainingFailedError as error:
            print(error)  # the whole traceback, for the log
            cause = next(iter(getattr(error, "worker_failures", {}).values()), error)
            assignment.channel.fail(str(cause).strip().splitlines()[-1])


class _Trainer(DataParallelTrainer):
    """Without the helper processes that would have nothing to do. Each costs seconds of imports a trial."""

    def _create_default_callbacks(self) -> list[Any]:
        # The cleaner asks Ray's dashboard whether the run lives, and an embedded Ray has none.
        idle = (
            DatasetsCallback,
            *([] if os.environ.get(EMBEDDED) is None else [PlacementGroupCleanerCallback]),
        )
        kept = [each for each in super()._create_default_callbacks() if not isinstance(each, idle)]
        return [*kept, _NoDatasets()]


class _NoDatasets(WorkerGroupCallback):
    def before_init_train_context(self, workers: Sequence[Any]) -> dict[str, list[Any]]:
        return {"dataset_shard_provider": [None] * len(workers)}


def _on_each_worker(config: dict[str, Assignment]) -> None:
    import torch

    from stepweave.training import team
    from stepweave.training.work import work

    assignment, trial = config["assignment"], config["assignment"].trial
    torch.set_num_threads(trial.settings.cpus)
    device = torch.device("cpu")
    if assignment.gpus and torch.cuda.is_available():
        from ray.train.torch import get_device

        torch.cuda.set_device(device := get_device())
    place = f"{socket.gethostname()}/{ray.get_runtime_context().get_node_id()[:8]}/{device.type}"
    reporter = _Reporter(assignment, team.rank(), team.gather(place))
    shares = {split: Share(deal(trial.prepared, split, team.rank(), team.size()), stream) for split in SPLITS}
    try:
        work(trial, assignment.views, shares, device, reporter)
    except (InputError, JobError) as error:  # all workers meet these together, and a retry would too
        assignment.channel.fail(str(error))


class _Reporter:
    """Tells the driver how far training is, and Tune how well it goes."""

    def __init__(self, assignment: Assignment, rank: int, workers: list[str]) -> None:
        self._assignment, self._leads = assignment, rank == 0
        self._status = assignment.channel.status()
        self._status.workers = workers
        self._post(self._status.epochs_done)

    def advanced(self, epochs_done: float) -> None:
        if time.monotonic() - self._posted > 1:
            self._post(epochs_done)

    def may_go_on(self, history: History) -> bool:
        trial, epoch = self._assignment.trial, len(history)
        self._status.history = history
        self._post(epoch)
        ray.train.report({"epoch": epoch, "objective": trial.best(history)[trial.objective]})
        return epoch not in self._assignment.rungs or self._assignment.channel.wait_for_answer(epoch)

    def _post(self, epochs_done: float) -> None:
        self._status.epochs_done, self._posted = epochs_done, time.monotonic()
        if self._leads:
            self._assignment.channel.post(self._status)
