"""A job's trials while it runs: those that the workspace holds are taken from it, and the rest are due."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from stepweave.cluster.connection import Cluster
from stepweave.evaluation.scores import Scores
from stepweave.progress import Progress
from stepweave.runs.records import TrialResult
from stepweave.studies.asking import ask
from stepweave.studies.estimates import record_timing
from stepweave.studies.outputs import Output, beside, is_scored, reads_of, score, store_ranks
from stepweave.studies.plan import StudyPlan
from stepweave.studies.recording import Recorder
from stepweave.studies.search import Search
from stepweave.studies.summary import Results
from stepweave.training.trial import History, Trial, TrialProgress
from stepweave.training.trial_keys import scoring_key


class Experiment:
    """Two trials with the same key never run at once: the second waits, and then finds the first's work."""

    def __init__(self, plans: Sequence[StudyPlan], recorder: Recorder) -> None:
        """`plans` has one for each fold."""
        self.plans, self.job, self._recorder = plans, plans[0].job, recorder
        self.searches = {plan.fold: Search(plan, len(plans)) for plan in plans}
        self.running: dict[str, Trial] = {}  # by key
        self.ended = 0  # of those that ran
        self._results: Results = {}  # a running trial's has its epochs so far
        self._waiting: list[Trial] = []
        self._started: dict[str, float] = {}
        self._failures: dict[str, TrialResult] = {}
        self._is_trained: dict[str, bool] = {}  # asked once: on S3 each answer is a request
        self._is_recorded = False
        self._newly_served: set[str] = set()

    def ask_servers(self, cluster: Cluster, progress: Progress) -> None:
        """Before anything trains, so that a wrong key shows at once. Later draws are asked in their turn."""
        self._ask = partial(ask, cluster=cluster, progress=progress, at_once=self.job.options.max_parallel)
        for trial in chain(*(search.upcoming() for search in self.searches.values())):
            self._serve(trial)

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
                self._add(trial, result)
            else:
                self._waiting.insert(0, trial)
                return True

    def next_trial(self) -> Trial | None:
        if not self.skip_stored():
            return None
        trial = self._waiting.pop(0)
        trial.epochs_saved()  # for its note on a damaged checkpoint. A worker's notes go to the log alone.
        self._results[trial] = self._recorder.start(trial, _result(trial, "running", [], trial.is_trained))
        self.running[trial.key], self._started[trial.key] = trial, time.monotonic()
        self._is_recorded = False
        return trial

    def epoch_ended(self, key: str, history: History) -> bool:
        """Returns whether the trial may go on."""
        trial = self.running[key]
        self._results[trial] = replace(self._results[trial], history=history)
        return self.searches[trial.fold].report(trial, history)

    def seconds_running(self, key: str) -> float:
        return time.monotonic() - self._started[key]

    def record_progress(self, now: bool = False) -> None:
        """For MLflow's curves and for `runs RUN`."""

        def look() -> tuple[Results, int]:
            to_come = sum(len(each.upcoming()) + each.draws_left() for each in self.searches.values())
            return self.results(), len(self._results) + len(self._waiting) + to_come

        for trial in self.running.values():
            self._recorder.show_curves(trial, self._results[trial].history)
        self._is_recorded = self._is_recorded or self._recorder.record_study(self.plans, look, now)

    def keys(self) -> set[str]:
        """Of all shards and trials that the job is known to need."""
        firsts = [(search, search.first_seeds) for search in self.searches.values()]
        trials = [t for search, own in firsts for t in (*own, *search.other_seeds(own), *search.upcoming())]
        shards = [trial.prepared for plan in self.plans for trial in plan.examples + plan.baselines]
        return {trial.key for trial in trials} | {
            p.key for each in shards for p in (each, each.trained_on) if p
        }

    def trial_ended(self, key: str, progress: TrialProgress, error: str | None) -> None:
        trial, seconds = self.running.pop(key), self.seconds_running(key)
        so_far, self.ended = self._results[trial], self.ended + 1
        if trial.is_predicted:
            result = finished_result(trial, so_far.reused, progress.unstored_scores)
            if not result.reused:
                record_timing(trial, self.job, result.history, seconds)
        elif history := self.searches[trial.fold].pruned_history(trial):
            result = _result(trial, "pruned", history, so_far.reused)
        else:
            cause = progress.failure or error or "it ended without a result"
            result = self._failures[key] = replace(so_far, status="failed", cause=cause)
        self._add(trial, result, progress.workers)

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

    def results(self) -> Results:
        return {
            trial: self._results[trial]
            for fold, search in self.searches.items()
            for trial in search.in_order([trial for trial in self._results if trial.fold == fold])
        }

    def add_ranks(self, cluster: Cluster, progress: Progress) -> None:
        """`meaning` and `grounding` come after all trials, so that their models are loaded once."""
        trials = [trial for trial, result in self._results.items() if result.finished and trial.embeddings]
        if not trials:
            return
        # The folds' best settings may read different things, and their floor then reads all of those.
        floors = {
            (each.prepared.key, each.settings.max_steps, scoring_key(each, "test"), *reads): beside(
                each, reads
            )
            for each in trials
            for reads in (reads_of([each]), reads_of(trials))
        }
        outputs = (Output.of(trial, view) for trial in trials for view in trial.views)
        use_gpus = self.plans[0].placed(trials[0]).settings.gpus != 0
        store_ranks(chain(outputs, *floors.values()), cluster, progress, use_gpus)
        for trial in trials:
            scores = {view.name: score(Output.of(trial, view)) for view in trial.views}
            self._results[trial] = self._recorder.record(trial, replace(self._results[trial], scores=scores))

    def _serve(self, trial: Trial) -> None:
        if trial.server and not trial.is_predicted:
            if not trial.is_trained:
                self._newly_served.add(trial.key)
            self._ask(trial)

    def _stored_result(self, trial: Trial) -> TrialResult | None:
        if trial.server:
            self._serve(trial)
            reused = trial.key not in self._newly_served
            self._newly_served.discard(trial.key)
            return finished_result(trial, reused)
        # One trial is scored sooner than Ray starts.
        if trial.is_predicted and (self.job.kind != "study" or is_scored(trial)):
            return finished_result(trial, reused=True)
        if history := self.searches[trial.fold].pruned_history(trial):
            return _result(trial, "pruned", history, reused=True)
        failure = self._failures.get(trial.key)
        return failure and replace(
            _result(trial, "failed", failure.history), cause=failure.cause, objective=None
        )

    def _add(self, trial: Trial, result: TrialResult, workers: Sequence[str] = ()) -> None:
        result = self._recorder.record(trial, result, workers)
        if result.finished and (select := self.plans[0].select) != trial.settings.select:
            result = replace(result, objective=result.scores["val"].values.get(select))
        self._results[trial] = result
        self._is_trained[trial.key] = True  # or this job has tried
        self.searches[trial.fold].tell(trial, result)
        self._is_recorded = False
        self.record_progress()


def finished_result(trial: Trial, reused: bool, unstored: Mapping[str, Scores] | None = None) -> TrialResult:
    record, known = trial.read_record(), unstored or {}
    [kept] = (row for row in record["history"] if row["epoch"] == trial.kept_epoch(record))
    return replace(
        _result(trial, "finished", record["history"], reused),
        kept_epoch=int(kept["epoch"]),
        val_loss=kept.get("val/loss"),
        objective=kept[trial.objective],
        parameters=record["parameters"],
        scores={view.name: known.get(view.name) or score(Output.of(trial, view)) for view in trial.views},
        versions=record.get("versions", {}),
        hardware=record.get("hardware"),
    )


def _result(trial: Trial, status: str, history: History, reused: bool = False) -> TrialResult:
    return TrialResult(
        params=trial.params,
        seed=trial.settings.seed,
        run_id="",
        status=status,
        reused=reused,
        baseline=trial.baseline,
        history=history,
        objective=trial.best(history)[trial.objective] if history else None,
        key=trial.key,
        fold=trial.fold,
        workers=trial.settings.workers,
    )
