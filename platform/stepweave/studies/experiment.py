"""A job's trials while it runs: those that the workspace holds are taken from it, and the rest are due."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

from stepweave.cluster.connection import Cluster
from stepweave.keys import scoring_key
from stepweave.progress import Progress
from stepweave.studies.estimates import record_timing
from stepweave.studies.plan import Plan
from stepweave.studies.record import Recorder
from stepweave.studies.results import TrialResult
from stepweave.studies.scoring import Output, beside, is_scored, score, store_ranks
from stepweave.studies.search import Search
from stepweave.studies.standing import Standing
from stepweave.training.trial import History, Trial, TrialProgress


class Experiment:
    """Two trials with the same key never run at once: the second waits, and then finds the first's work."""

    def __init__(self, plans: Sequence[Plan], recorder: Recorder, standing: Standing | None = None) -> None:
        """`plans` has one for each fold."""
        self.plans, self.job, self._recorder = plans, plans[0].job, recorder
        self._standing = standing
        self.searches = {plan.fold: Search(plan, len(plans)) for plan in plans}
        self.running: dict[str, TrialResult] = {}  # by key, each with its epochs so far
        self.ended = 0  # of those that ran
        self._results: list[TrialResult] = []
        self._waiting: list[Trial] = []
        self._started: dict[str, float] = {}
        self._failures: dict[str, TrialResult] = {}
        self._is_trained: dict[str, bool] = {}  # asked once: on S3 each answer is a request

    def skip_stored(self) -> bool:
        """Takes results from the workspace until a trial needs Ray now. Returns whether one does."""
        while True:
            if trial := next((each for each in self._waiting if each.key not in self.running), None):
                self._waiting.remove(trial)
            elif not (trial := next(filter(None, map(Search.ask, self.searches.values())), None)):
                return False
            if trial.key in self.running:
                self._waiting.append(trial)
            elif result := self._stored_result(trial):
                self._add(result)
            else:
                self._waiting.insert(0, trial)
                return True

    def next_trial(self) -> Trial | None:
        if not self.skip_stored():
            return None
        trial = self._waiting.pop(0)
        trial.epochs_saved()  # for its note on a damaged checkpoint. A worker's notes go to the log alone.
        run_id = self._recorder.open(trial)
        self.running[trial.key] = TrialResult(trial, "running", [], reused=trial.is_trained, run_id=run_id)
        self._started[trial.key] = time.monotonic()
        return trial

    def epoch_ended(self, key: str, row: dict[str, float], earlier: Callable[[], History]) -> bool:
        """Returns whether the trial may go on. `earlier` gives the epochs from before a resume."""
        running, before = self.running[key], int(row["epoch"]) - 1
        if len(running.history) < before:
            running.history = earlier()
        running.history[before:] = [row]
        return self.searches[running.trial.fold].report(running.trial, running.history)

    def seconds_running(self, key: str) -> float:
        return time.monotonic() - self._started[key]

    def log_curves(self) -> None:
        for running in self.running.values():
            self._recorder.log_curves(running.run_id, running.history)
        self.log_standing()

    def log_standing(self, now: bool = False) -> None:
        def look() -> tuple[list[TrialResult], int]:
            started = [*self.results(), *self.running.values()]
            to_come = sum(len(each.upcoming()) + each.draws_left() for each in self.searches.values())
            return started, len(started) + len(self._waiting) + to_come

        if self._standing:
            self._standing.update((len(self._results), len(self.running)), look, now)

    def keys(self) -> set[str]:
        """Of all shards and trials that the job is known to need."""
        firsts = [(search, search.first_seeds) for search in self.searches.values()]
        trials = [t for search, own in firsts for t in (*own, *search.other_seeds(own), *search.upcoming())]
        shards = [trial.prepared for plan in self.plans for trial in plan.examples + plan.baselines]
        return {trial.key for trial in trials} | {
            p.key for each in shards for p in (each, each.trained_on) if p
        }

    def trial_ended(self, key: str, progress: TrialProgress, error: str | None) -> None:
        result, seconds = self.running.pop(key), self.seconds_running(key)
        trial, self.ended = result.trial, self.ended + 1
        self._recorder.log_workers(result.run_id, progress.workers)
        if trial.is_predicted:
            result = TrialResult.of_predicted(trial, result.reused, progress.unstored_scores)
            if not result.reused:
                record_timing(trial, self.job, result.history, seconds)
        elif history := self.searches[trial.fold].pruned_history(trial):
            result = replace(result, status="pruned", history=history)
        else:
            cause = progress.failure or error or "it ended without a result"
            result = self._failures[key] = replace(result, status="failed", cause=cause)
        self._add(result)

    def still_to_train(self) -> int:
        """Trials that have not started. With pruning or sampling, more may follow."""
        searches = self.searches.values()
        new = {trial.key: trial for trial in chain(self._waiting, *(each.upcoming() for each in searches))}
        self._is_trained |= {
            key: trial.is_trained for key, trial in new.items() if key not in self._is_trained
        }
        return sum(not self._is_trained[key] for key in new.keys() - self.running.keys()) + sum(
            each.draws_left() for each in searches
        )

    def results(self) -> list[TrialResult]:
        by_trial = {result.trial: result for result in self._results}
        return [
            by_trial[trial]
            for fold, search in self.searches.items()
            for trial in search.in_order([trial for trial in by_trial if trial.fold == fold])
        ]

    def add_ranks(self, cluster: Cluster, progress: Progress) -> None:
        """`meaning` and `grounding` come after all trials, so that their models are loaded once."""
        finished = [result for result in self._results if result.finished and result.trial.embeddings]
        if not finished:
            return
        trials = [result.trial for result in finished]
        floors = {
            (each.prepared.key, each.settings.max_steps, scoring_key(each, "test")): each for each in trials
        }
        outputs = (Output.of(trial, view) for trial in trials for view in trial.views)
        use_gpus = self.plans[0].placed(trials[0]).settings.gpus != 0
        store_ranks(chain(outputs, *map(beside, floors.values())), cluster, progress, use_gpus)
        for result in finished:
            result.scores = {view.name: score(Output.of(result.trial, view)) for view in result.trial.views}
            self._recorder.record(result)

    def _stored_result(self, trial: Trial) -> TrialResult | None:
        # One trial is scored sooner than Ray starts.
        if trial.is_predicted and (self.job.kind != "study" or is_scored(trial)):
            return TrialResult.of_predicted(trial, reused=True)
        if history := self.searches[trial.fold].pruned_history(trial):
            return TrialResult(trial, "pruned", history, reused=True)
        failure = self._failures.get(trial.key)
        return failure and replace(failure, trial=trial)

    def _add(self, result: TrialResult) -> None:
        self._recorder.record(result)
        self._results.append(result)
        self._is_trained[result.trial.key] = True  # or this job has tried
        self.searches[result.trial.fold].tell(result)
        self.log_standing()
