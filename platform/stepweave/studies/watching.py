"""What the driver does while trials run: it judges their epochs, and shows their progress."""

import logging
import time
from typing import Any

import ray

from stepweave.cluster.connection import Cluster
from stepweave.cluster.placement import gpus_per_worker, worker_places
from stepweave.errors import JobError
from stepweave.progress import Progress
from stepweave.studies.experiment import Experiment
from stepweave.training.trial import TrialProgress

_SHOW_EVERY = 1  # seconds
_START_UP = 90  # seconds after which a trial that has no workers must be waiting for them
_NODES_MAY_RETURN = 300  # seconds that a trial waits on a fixed cluster which has become too small for it


class Watcher:
    def __init__(
        self, experiment: Experiment, cluster: Cluster, coordinator: Any, progress: Progress
    ) -> None:
        self._experiment, self._cluster, self._coordinator = experiment, cluster, coordinator
        self._progress = progress
        self._shown = self._had_room = time.monotonic()

    def look(self) -> None:
        """Several times a second, since a trial that may be pruned waits for its verdict."""
        self._judge_epochs()
        if time.monotonic() - self._shown >= _SHOW_EVERY:
            self._show()
            self._shown = time.monotonic()

    def trial_ended(self, key: str, error: object = None) -> None:
        self._judge_epochs()
        cause = None if error is None else (str(error).strip().splitlines() or ["its process died"])[-1]
        self._experiment.trial_ended(key, ray.get(self._coordinator.forget.remote(key)), cause)

    def _judge_epochs(self) -> None:
        for key, history in ray.get(self._coordinator.take_histories.remote()).items():
            if key in self._experiment.running:  # a worker may outlive its trial's process by a moment
                self._coordinator.decide.remote(key, len(history), self._experiment.epoch_ended(key, history))

    def _show(self) -> None:
        experiment, by_key = self._experiment, ray.get(self._coordinator.all_progress.remote())
        experiment.record_progress()
        if not by_key and not experiment.ended:
            self._cluster.require_workers_can_start()
        done, epochs, is_kept_waiting = float(experiment.ended), [], False
        for key, trial in experiment.running.items():
            progress, settings = by_key.get(key, TrialProgress()), experiment.plans[0].placed(trial).settings
            done += progress.epochs_done / (settings.epochs + 1)  # the last share is for predicting
            epochs.append(f"{int(progress.epochs_done)}/{settings.epochs}")
            is_kept_waiting |= not progress.workers and experiment.seconds_running(key) > _START_UP
            if gpus_per_worker(settings, self._cluster.connect()) and "/cpu" in " ".join(progress.workers):
                logging.getLogger("stepweave").warning(
                    "A trial was given a GPU, but torch saw none, and used the CPU."
                )
        total = max(1, experiment.ended + len(experiment.running) + experiment.still_to_train())
        details = [f"{experiment.ended} of {total} trials done"]
        if epochs:
            details.append(f"running at epoch {' and '.join(epochs[:4])}")
        if self._lacks_nodes():
            details.append("waiting for nodes")
        elif is_kept_waiting:
            details.append("waiting for free CPUs or GPUs")
        self._progress.update(done / total, ", ".join(details))

    def _lacks_nodes(self) -> bool:
        cluster, live, room = self._cluster, self._cluster.live_nodes(), []
        for trial in self._experiment.running.values():
            settings = self._experiment.plans[0].placed(trial).settings
            gpus = gpus_per_worker(settings, cluster.connect())
            room.append(worker_places(live, settings.cpus, gpus) // settings.workers)
        if all(room) or cluster.autoscales:
            self._had_room = time.monotonic()
        elif time.monotonic() - self._had_room > _NODES_MAY_RETURN:
            raise JobError(
                "The cluster has lost nodes, and a trial no longer fits. Bring them back, and the same "
                "command goes on from the last epochs."
            )
        return any(trials < len(room) for trials in room)
