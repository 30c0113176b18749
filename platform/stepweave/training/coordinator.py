"""What a job's driver and its running trials tell each other, through one actor.

It carries their progress and their epochs' figures, the pruner's decisions, and which actor is to score a
trial. `tune.report` would hold a trial up after each epoch, until the driver is free. A pruned trial stops
itself, because a Ray Train run that Tune kills keeps its CPUs (ray#54305).
"""

import math
import socket
import time
from typing import Any

import ray

from stepweave.evaluation.scores import Scores
from stepweave.training.trial import History, Trial, TrialProgress

RETRIES = 2  # after a lost worker or node, from the last epoch's checkpoint
# The head is the one node that a cluster never gives up. This takes none of its CPUs.
ON_THE_HEAD = {"node:__internal_head__": 0.001}
_CPUS_PER_SCORER = 8  # each scorer may hold METEOR's two Java processes, of up to 2 GB each


class Coordinator:
    """The actor. It knows each running trial by its key."""

    def __init__(self, scorer: type, most_scorers: int) -> None:
        self._scorer, self._most_scorers, self._turn = scorer, most_scorers, 0
        self._scorers: list[Any] = []
        self._progress: dict[str, TrialProgress] = {}
        self._histories: dict[str, History] = {}  # that the driver has not seen
        self._decisions: dict[str, tuple[int, bool]] = {}  # the last epoch judged, and whether to go on

    def set_progress(self, key: str, progress: TrialProgress) -> None:
        progress.failure = self.failure(key)
        self._progress[key] = progress

    def failure(self, key: str) -> str | None:
        return self._progress.get(key, TrialProgress()).failure

    def fail(self, key: str, cause: str) -> None:
        self._progress.setdefault(key, TrialProgress()).failure = cause

    def keep_scores(self, key: str, scores: dict[str, Scores]) -> None:
        self._progress.setdefault(key, TrialProgress()).unstored_scores = scores

    def all_progress(self) -> dict[str, TrialProgress]:
        return self._progress

    def set_history(self, key: str, history: History) -> None:
        self._histories[key] = history

    def take_histories(self) -> dict[str, History]:
        taken, self._histories = self._histories, {}
        return taken

    def decide(self, key: str, epoch: int, go_on: bool) -> None:
        self._decisions[key] = epoch, go_on

    def decision(self, key: str, epoch: int) -> bool | None:
        """None while that epoch is not judged. A restarted trial asks about earlier epochs again."""
        judged, go_on = self._decisions.get(key, (0, True))
        return None if judged < epoch else go_on or epoch < judged

    def forget(self, key: str) -> TrialProgress:
        self._decisions.pop(key, None)
        return self._progress.pop(key, TrialProgress())

    def scorer(self) -> Any:
        """Each in turn. More start as the cluster grows. They reserve no CPU, as a trial waits for them."""
        cpus = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
        wanted = min(self._most_scorers, sum(math.ceil(each / _CPUS_PER_SCORER) for each in cpus))
        if len(self._scorers) < max(1, wanted):
            options = {
                "num_cpus": 0,
                "scheduling_strategy": "SPREAD",
                "max_restarts": -1,
                "max_task_retries": RETRIES,
            }
            self._scorers.append(ray.remote(self._scorer).options(**options).remote())
            return self._scorers[-1]
        self._turn += 1
        return self._scorers[self._turn % len(self._scorers)]

    def score_floors(self, folds: list[Trial]) -> None:
        """While the first trials train."""
        self.scorer().score_floors.remote(folds)


class Reporter:
    """A worker's end of it, and the loop's listener."""

    def __init__(self, coordinator: Any, key: str, may_be_pruned: bool) -> None:
        self._coordinator, self._key, self._may_be_pruned = coordinator, key, may_be_pruned

    def start(self, device: str) -> None:
        """On each worker."""
        from stepweave.training import distributed  # the driver does without torch

        place = f"{socket.gethostname()}/{ray.get_runtime_context().get_node_id()[:8]}/{device}"
        self._is_first = distributed.rank() == 0
        self._progress = TrialProgress(workers=distributed.gather(place))
        self._post(0)

    def advanced(self, epochs_done: float) -> None:
        if time.monotonic() - self._posted > 1:
            self._post(epochs_done)

    def may_go_on(self, history: History) -> bool:
        self.advanced(epoch := len(history))
        if self._is_first:
            ray.get(self._coordinator.set_history.remote(self._key, history))
        while self._may_be_pruned:
            if (go_on := ray.get(self._coordinator.decision.remote(self._key, epoch))) is not None:
                return bool(go_on)
            time.sleep(0.02)
        return True

    def fail(self, cause: str) -> None:
        ray.get(self._coordinator.fail.remote(self._key, cause))

    def has_failed(self) -> bool:
        return ray.get(self._coordinator.failure.remote(self._key)) is not None

    def _post(self, epochs_done: float) -> None:
        self._progress.epochs_done, self._posted = epochs_done, time.monotonic()
        if self._is_first:
            ray.get(self._coordinator.set_progress.remote(self._key, self._progress))
