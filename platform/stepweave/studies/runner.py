"""Gives each slot its outcome: from the workspace where that has one, and else by training."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from stepweave.cluster.connection import Cluster
from stepweave.cluster.placement import gpus_per_worker, trials_at_once, worker_places
from stepweave.errors import JobError
from stepweave.features.preparing import prepare
from stepweave.progress import Progress
from stepweave.studies.estimates import record_timing
from stepweave.studies.scoring import score_trial
from stepweave.studies.slots import Agenda, Outcome, Slot
from stepweave.studies.trial_runs import TrialRuns
from stepweave.studies.verdicts import standing_verdict
from stepweave.training.trial import Trial, View

if TYPE_CHECKING:  # these import Ray, which a job with nothing left to do never needs
    from stepweave.studies.pruning import Pruner
    from stepweave.training.ray_train import Assignment

_LOOK_EVERY = 0.5  # seconds
_START_UP = 90  # seconds after which a trial that has no workers must be waiting for them
_NODES_MAY_RETURN = 300  # seconds that a trial waits on a fixed cluster which has become too small for it


@dataclass
class Runner:
    cluster: Cluster
    runs: TrialRuns
    progress: Progress
    probes: Sequence[Trial]  # between them, they need all that any trial of the job needs
    views: Sequence[View]
    max_parallel: int | None = None
    resources: Mapping[str, Any] = field(default_factory=dict)  # settings for this job's workers alone
    _board: Any = None

    def run(self, agenda: Agenda, contest: Callable[[], Sequence[Slot]] | None = None) -> None:
        """With `contest`, which lists the slots known so far, ASHA prunes the weak ones."""
        self._prepare(to_train=not all(trial.is_trained for trial in self.probes))
        self.progress.begin("Looking for finished trials")
        round_ = _Round(self, agenda, contest)
        if not round_.settle_known():
            return
        to_train = round_.still_to_start() > 0  # a probe may be trained, and its other seeds not
        self._prepare(to_train)
        nodes = self.cluster.connect()
        from stepweave.studies.tuning import run_on_tune

        probes = list(map(self.placed, self.probes))
        fitting = min(trials_at_once(trial.settings, nodes) for trial in probes)
        pruner = round_.start_pruning(max(trial.settings.epochs for trial in probes))
        self.progress.begin("Training" if to_train else "Predicting")
        run_on_tune(round_, min(fitting, self.max_parallel or fitting), pruner, self.cluster.scratch / "tune")

    def _prepare(self, to_train: bool) -> None:
        for trial in self.probes:
            needs = trial.needs if to_train else ()
            prepare(trial.prepared, needs, self.cluster, self.progress, use_gpus=trial.settings.gpus != 0)

    def placed(self, trial: Trial) -> Trial:
        return replace(trial, settings=replace(trial.settings, **self.resources))

    def assign(self, trial: Trial, rungs: Sequence[int]) -> "Assignment":
        from stepweave.training.channel import Channel, new_board
        from stepweave.training.ray_train import Assignment

        self._board = self._board or new_board()
        trial = self.placed(trial)
        channel = Channel(self._board, f"{trial.key} {trial.decoding_key}")
        return Assignment(
            trial, self.views, gpus_per_worker(trial.settings, self.cluster.connect()), channel, rungs
        )


@dataclass(frozen=True)
class _Start:
    slot: Slot
    was_trained: bool
    time: float


class _Round:
    """One pass through an agenda. Two slots with the same training never run at once: the second waits."""

    def __init__(self, runner: Runner, agenda: Agenda, contest: Callable[[], Sequence[Slot]] | None) -> None:
        self._runner, self._agenda, self._contest = runner, agenda, contest
        self._waiting: list[Slot] = []
        self._running: dict[str, Assignment] = {}
        self._starts: dict[str, _Start] = {}
        self._failures: dict[str, Outcome] = {}
        self._settled: list[Slot] = []
        self._pruner: Pruner | None = None
        self._is_trained: dict[str, bool] = {}  # asked once: on S3 each answer is a request
        self._ended = 0
        self._looked = 0.0
        self._had_room = time.monotonic()

    def settle_known(self) -> bool:
        """Settles slots until one needs Ray and can start. That one is left first in line."""
        while True:
            free = (slot for slot in self._waiting if slot.trial.key not in self._running)
            if slot := next(free, None):
                self._waiting.remove(slot)
            elif not (slot := self._agenda.next()):
                return False
            if slot.trial.key in self._running:
                self._waiting.append(slot)
            elif outcome := self._known_outcome(slot.trial):
                self._settle(slot, outcome)
            else:
                self._waiting.insert(0, slot)
                return True

    def start_pruning(self, epochs: int) -> "Pruner | None":
        if self._contest:
            from stepweave.studies.pruning import Pruner

            self._pruner = Pruner(epochs, self._running)
            for slot in self._settled:
                self._pruner.recall(slot.trial, slot.outcome.history)
        return self._pruner

    def take(self) -> "Assignment | None":
        if not self.settle_known():
            return None
        slot = self._waiting.pop(0)
        trial = slot.trial
        rungs = self._pruner.rungs(trial) if self._pruner else []
        self._running[trial.key] = self._runner.assign(trial, rungs)
        self._starts[trial.key] = _Start(slot, trial.is_trained, time.monotonic())
        self._runner.runs.start(slot)
        return self._running[trial.key]

    def is_exhausted(self) -> bool:
        return not self._waiting

    def ended(self, key: str, error: str | None) -> None:
        assignment, start = self._running.pop(key), self._starts.pop(key)
        trial, status = start.slot.trial, assignment.channel.status()
        seconds = time.monotonic() - start.time
        if outcome := self._known_outcome(trial):
            if outcome.status == "finished" and not start.was_trained:
                record_timing(trial, outcome.history, seconds)
        else:
            cause = status.failure or error or "it ended without a result"
            outcome = self._failures[key] = Outcome("failed", status.history, cause=cause)
        self._ended += 1
        self._runner.runs.note_workers(start.slot, status.workers)
        if assignment.gpus and any(worker.endswith("/cpu") for worker in status.workers):
            logging.getLogger("stepweave").warning(
                "A trial was given a GPU, but torch saw none, and used the CPU."
            )
        self._settle(start.slot, replace(outcome, reused=start.was_trained))

    def look(self) -> None:
        if time.monotonic() - self._looked < _LOOK_EVERY:
            return
        self._looked = time.monotonic()
        done, states, is_kept_waiting = float(self._ended), [], False
        for key, assignment in self._running.items():
            status, epochs = assignment.channel.status(), assignment.trial.settings.epochs
            self._runner.runs.follow(self._starts[key].slot, status.history)
            done += status.epochs_done / (epochs + 1)  # the last share is for predicting
            is_kept_waiting |= not status.workers and time.monotonic() - self._starts[key].time > _START_UP
            states.append(f"{int(status.epochs_done)}/{epochs}")
        total = max(1, self._ended + len(self._running) + self.still_to_start())
        detail = f"{self._ended} of {total} trials done" + (f", epochs {' '.join(states[:4])}" * bool(states))
        waiting = "nodes" if self._lacks_nodes() else "free CPUs or GPUs" * is_kept_waiting
        self._runner.progress.update(done / total, detail + (waiting and f", waiting for {waiting}"))

    def _lacks_nodes(self) -> bool:
        cluster = self._runner.cluster
        live = cluster.live_nodes()
        room = [
            worker_places(live, each.trial.settings.cpus, each.gpus) // each.trial.settings.workers
            for each in self._running.values()
        ]
        if all(room) or cluster.autoscales:
            self._had_room = time.monotonic()
        elif time.monotonic() - self._had_room > _NODES_MAY_RETURN:
            raise JobError(
                "The cluster has lost nodes, and a trial no longer fits. Bring them back, and the same "
                "command goes on from the last epochs."
            )
        return any(trials < len(room) for trials in room)

    def still_to_start(self) -> int:
        known, undrawn = self._agenda.expected()
        slots = self._waiting + known
        seen = self._running.keys() | {slot.trial.key for slot in self._settled}
        new = {slot.trial.key: slot.trial for slot in slots if slot.trial.key not in seen}
        self._is_trained |= {
            key: trial.is_trained for key, trial in new.items() if key not in self._is_trained
        }
        return sum(not self._is_trained[key] for key in new) + undrawn

    def _known_outcome(self, trial: Trial) -> Outcome | None:
        views = self._runner.views
        if trial.is_done(views):
            result = trial.result()
            scores = {view.name: score_trial(trial, view) for view in views}
            return Outcome("finished", result["history"], True, None, result["parameters"], scores)
        rivals = {slot.trial.key for slot in self._contest()} if self._contest else set()
        if rivals and not trial.is_trained and (history := standing_verdict(trial, rivals)):
            return Outcome("pruned", history, reused=True)
        return self._failures.get(trial.key)

    def _settle(self, slot: Slot, outcome: Outcome) -> None:
        slot.outcome = outcome
        self._runner.runs.record(slot)
        self._settled.append(slot)
        if self._pruner:
            self._pruner.recall(slot.trial, outcome.history)
        self._agenda.tell(slot)
