"""Keeps the record of each trial of a job, and that of a study while it runs."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from statistics import median

from stepweave.digests import digest
from stepweave.evaluation.scores import Scores
from stepweave.reports.comparison import Comparison
from stepweave.reports.descriptions import describe_scores
from stepweave.runs.records import CHECKPOINT, Run, TrialResult, as_params, prefixed
from stepweave.runs.store import Store
from stepweave.settings.job import Job
from stepweave.settings.schema import describe
from stepweave.studies.asking import usage
from stepweave.studies.notes import notes_before
from stepweave.studies.outputs import score_floors
from stepweave.studies.plan import StudyPlan
from stepweave.studies.publishing import floor_figures, job_draft
from stepweave.studies.summary import Results, summarise_so_far
from stepweave.tracking.tracker import Tracker
from stepweave.training.trial import TEST, History, Trial, versions, without_timings
from stepweave.training.trial_keys import result_key

_SHORTEST_PAUSE = 2  # seconds between two records of a running study
_SHARE_OF_TIME = 0.02  # that the driver may spend on them


class Recorder:
    """Without a `study`, the job is one trial, and its run has that trial's id."""

    def __init__(self, tracker: Tracker, job: Job, study: Run | None = None) -> None:
        self.tracker, self._job, self.study = tracker, job, study
        self._running: dict[Trial, Run] = {}
        self._epochs_shown: dict[Trial, int] = {}
        self._study_due = 0.0

    def start(self, trial: Trial, result: TrialResult) -> TrialResult:
        """Gives it its run. A finished run stays as it is while its trial predicts a further view."""
        run = self.tracker.store.find(key := result_key(trial), is_job=False)
        if not (run and run.status == "finished"):
            run = self._running[trial] = self.tracker.open(self._draft(key, trial, result))
            if not self.study:
                self.open_job(trial, _in_run(result, run))
        return _in_run(result, run)

    def open_job(self, trial: Trial, result: TrialResult) -> Run:
        draft = job_draft(self._job, result.run_key, "trial", trial.prepared.snapshot.summary(), {})
        select = trial.settings.select
        return self.tracker.open(replace(draft, run_id=result.run_id, select=select, done=0, planned=1))

    def show_curves(self, trial: Trial, history: History) -> None:
        if trial in self._running and len(history) > self._epochs_shown.get(trial, 0):
            self.tracker.mirror.push_curves(self._running[trial], history)
            self._epochs_shown[trial] = len(history)

    def record(self, trial: Trial, result: TrialResult, workers: Sequence[str] = ()) -> TrialResult:
        """Gives it its run. Scores join those that the run has, and none ever changes under its id."""
        tracker = self.tracker
        key, run = free_key(tracker.store, result_key(trial), False, lambda each: _agrees(each, result))
        stored, opened = run, self._running.pop(trial, None)
        if opened and opened.key != key:  # a second job has finished it meanwhile, with other results
            tracker.close(tracker.store.read(opened.key, is_job=False))
        if not (run and run.status == "finished"):
            run = run or tracker.open(self._draft(key, trial, result))
            own = replace(_in_run(result, run), params={}, baseline=False, reused=False)
            run = replace(run, status=result.status, trials=[own], workers=list(workers) or run.workers)
        elif result.finished:
            [own] = run.trials
            views = {view: _joined(own.scores.get(view), each) for view, each in result.scores.items()}
            run = replace(run, trials=[replace(own, scores=own.scores | views)])
            result = replace(result, versions=result.versions or own.versions)
        run = _with_model(run, trial) if result.finished else run
        if run == stored and not run.owner:  # a reused trial costs no write
            tracker.mirror.push(run)
        else:
            tracker.close(run)
        return _in_run(result, run)

    def record_study(
        self, plans: Sequence[StudyPlan], look: Callable[[], tuple[Results, int]], now: bool
    ) -> bool:
        """Returns whether it was due. `look` gives the trials that have started, and how many are planned."""
        if not self.study or self.study.has_ended:  # a repeated study keeps its results until it has new ones
            return True
        if not now and time.monotonic() < self._study_due:
            return False
        began, (results, planned) = time.monotonic(), look()
        run = summarise_so_far(self.study, plans, results, planned)
        best = Comparison.of(run, is_over=False).headline
        self.study = self.tracker.save(replace(run, objective=best.objective if best else None))
        self._study_due = time.monotonic() + max(_SHORTEST_PAUSE, (time.monotonic() - began) / _SHARE_OF_TIME)
        return True

    def _draft(self, key: str, trial: Trial, result: TrialResult) -> Run:
        settings, fold = trial.settings, {"fold": trial.fold}
        named = trial.effective_params or {"model": settings.model, "variant": settings.variant}
        return Run(
            name=describe({"seed": settings.seed} | fold | named),  # MLflow cuts a long name's end
            key=key,
            kind="trial",
            corpus=trial.prepared.snapshot.summary(),
            params=as_params(settings.flat() | fold),
            notes=notes_before([trial]),
            versions=versions(),
            parent=self.study.key if self.study else "",
            select=settings.select,
            trials=[replace(result, status="interrupted", scores={})],
        )


def free_key(store: Store, key: str, is_job: bool, agrees: Callable[[Run], bool]) -> tuple[str, Run | None]:
    """The first key in a series whose run, if it has one, `agrees` with the new results.

    The same trial can end differently on a GPU, and the hub may give new weights under a model's name.
    """
    for attempt in count():
        each = digest(key, attempt) if attempt else key
        run = store.find(each, is_job)
        if not run or run.status != "finished" or agrees(run):
            return each, run
    raise AssertionError


def have_same_scores(stored: Mapping[str, Scores], new: Mapping[str, Scores]) -> bool:
    """By view. Either may have views and metrics that the other lacks."""
    return all(
        a.units == b.units
        and a.signatures[metric] == b.signatures[metric]
        and math.isclose(a.values[metric], b.values[metric], abs_tol=1e-9)
        for a, b in ((stored[view], new[view]) for view in stored.keys() & new.keys())
        for metric in a.values.keys() & b.values.keys()
    )


def joint_figures(trial: Trial) -> dict[str, float]:
    return prefixed("joint", trial.prepared.retrieval_figures()) if "joint" in trial.needs else {}


def _in_run(result: TrialResult, run: Run) -> TrialResult:
    return replace(result, run_id=run.run_id, run_key=run.key)


def _agrees(run: Run, result: TrialResult) -> bool:
    [own] = run.trials
    is_same_training = without_timings(own.history) == without_timings(result.history)
    return not result.finished or (is_same_training and have_same_scores(own.scores, result.scores))


def _joined(stored: Scores | None, new: Scores) -> Scores:
    if not stored:
        return new
    gained = new.without(stored.values)
    return stored.without([*gained.values, *gained.absent]).with_those_of(gained)


def _with_model(run: Run, trial: Trial) -> Run:
    """A finished trial's run has its files, its figures, and the floors beside them."""
    [own], workspace = run.trials, trial.prepared.workspace
    floors, corpus = score_floors([trial], [TEST]), trial.prepared.snapshot.summary()
    files = {} if trial.server else {CHECKPOINT: trial.model_file}
    files |= {f"predictions/{view.name}.jsonl": trial.predictions(view) for view in trial.views}
    if trial.server:
        figures = run.figures | prefixed("answers", dict(usage(trial)))
    else:
        figures = run.figures or _about_model(trial, own)
    for view, scores in own.scores.items():
        figures = figures | prefixed(view, scores.values)
    columns = {view: each.values for view, each in own.scores.items() if view in ("val", "test")}
    columns |= {f"floor {name}": views[TEST.name].values for name, views in floors.items()}
    return replace(
        run,
        plan=trial.to_json(),
        corpus=corpus,
        figures=figures | floor_figures(floors),
        description=describe_scores(columns, corpus),
        files=run.files | {name: workspace.path_of(file) for name, file in files.items()},
    )


def _about_model(trial: Trial, result: TrialResult) -> dict[str, float]:
    """Of the speeds, the highest memory and otherwise the median epoch's."""
    speeds = {
        name: (max if "peak" in name else median)([row.get(name, 0) for row in result.history])
        for name in result.history[-1]
        if name.startswith("speed/")
    }
    return {
        "parameters": result.parameters or 0,
        "labeled_procedures": trial.labels,
        "kept_epoch": result.kept_epoch or 0,
        "val/loss": result.val_loss or 0,
        **joint_figures(trial),
        **speeds,
    }
