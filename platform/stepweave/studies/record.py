"""Results → MLflow. Recording is idempotent: it adds whatever a run lacks, and so restores what was lost."""

import json
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from statistics import median
from typing import Any

from pydantic import TypeAdapter

from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.evaluation.formulas import RANKS
from stepweave.evaluation.scores import Scores
from stepweave.features.snapshot import Snapshot
from stepweave.keys import result_key, study_key, study_options
from stepweave.reports.descriptions import describe_scores, describe_study
from stepweave.reports.study import Study
from stepweave.runs.records import OPTUNA_FILE, PAGE
from stepweave.runs.records import Run as StudyRecord
from stepweave.runs.records import TrialResult as TrialRecord
from stepweave.settings.job import Job
from stepweave.settings.schema import describe
from stepweave.settings.space import space_to_json
from stepweave.storage import Location
from stepweave.studies.lookup import (
    CHECKPOINT,
    NOTES,
    STUDY_FILE,
    STUDY_FORMAT,
    TRIAL_FILE,
    TRIAL_FORMAT,
    VIEWS,
    ranks_in,
    read_study_files,
    score_files,
    with_other_texts,
)
from stepweave.studies.notes import notes_before
from stepweave.studies.plan import Plan
from stepweave.studies.results import TrialResult
from stepweave.studies.scoring import Floors, score_floors
from stepweave.tracking.naming import label_run
from stepweave.tracking.runs import KIND, PARENT, PUBLISHED, TRIAL, Run
from stepweave.tracking.tracker import DESCRIBED, Tracker
from stepweave.training.trial import TEST, History, Trial, versions, without_timings
from stepweave.workspace import Workspace

_TRAINING = "stepweave.training"  # a tag: the digest of the curves that a run's scores came from
_NOT_STORED = {"views", "params", "baseline", "embeddings"}  # of a trial: they are what one job wants of it


class Recorder:
    """Keeps the run of each trial. Without a study, that run stands for the job."""

    def __init__(self, tracker: Tracker, job: Job, study_id: str | None = None) -> None:
        self._tracker, self._job, self._study_id = tracker, job, study_id
        self._labelled: set[str] = set()
        self._epochs_logged: dict[str, int] = {}

    def open(self, trial: Trial) -> str:
        tags = {KIND: "trial", TRIAL: trial.key, **provenance(trial.prepared.snapshot)}
        if notes := notes_before([trial]):
            tags[NOTES] = "\n".join(notes)
        if self._study_id:
            tags[PARENT] = self._study_id
        named = {"model": trial.settings.model, "variant": trial.settings.variant}
        fold = {"fold": trial.fold}
        name = describe((trial.effective_params or named) | {"seed": trial.settings.seed} | fold)
        return self._label(self._tracker.open(result_key(trial), name, trial.settings.flat() | fold, tags).id)

    def _label(self, run_id: str) -> str:
        if not self._study_id and run_id not in self._labelled:
            label_job(self._tracker, run_id, self._job)
            self._labelled.add(run_id)
        return run_id

    def log_curves(self, run_id: str, history: History) -> None:
        if len(history) > self._epochs_logged.get(run_id, 0):
            # An earlier job, or one that runs now, may have logged some of them.
            new = history[int(self._tracker.reread(run_id).metrics.get("epochs", 0)) :]
            self._tracker.log_curves(run_id, {int(row["epoch"]): _curves(row) for row in new})
            self._epochs_logged[run_id] = len(history)

    def log_workers(self, run_id: str, workers: Sequence[str]) -> None:
        if workers:
            self._tracker.tag(run_id, {"stepweave.workers": " ".join(workers)})

    def record(self, result: TrialResult) -> None:
        """Also gives the result its `run_id`."""
        trial, run = result.trial, self._tracker.find(result_key(result.trial))
        # The same trial can end differently on a GPU, or in another workspace that shares the server.
        training = _training(result) if result.finished else ""
        if (
            run
            and training
            and (run.tags.get(_TRAINING, training) != training or _has_other_ranks(run, result))
        ):
            self._tracker.retire(run.id)
            run = None
        if (
            run
            and len(result.versions) == 1
            and run.tags["version.stepweave"] == result.versions["stepweave"]
        ):
            result.versions = _versions_of(run)  # Stepweave 0.1 recorded them here alone
        logged = run.tags.get(VIEWS, "").split() if run else []
        missing = [
            name
            for name, scores in result.scores.items()
            if not run or name not in logged or prefixed(name, scores.values).keys() - run.metrics.keys()
        ]
        if run and run.status == result.status and not missing:
            result.run_id = self._label(run.id)
            if result.finished and DESCRIBED not in run.tags:
                self._describe(result)
            self._tracker.let_go(run.id)  # a second job may have closed it while this one trained
            if result.finished and (restored := self._attach_files(result)):
                logging.getLogger("stepweave").warning(
                    "Run %s had lost %s in MLflow, and has it again.", run.id, restored[0]
                )
            return

        result.run_id = run.id if run and self._tracker.holds(run.id) else self.open(trial)
        self.log_curves(result.run_id, result.history)
        figures = _about_model(result) if missing and not logged else {}
        for name in missing:
            figures |= prefixed(name, result.scores[name].values)
        if TEST.name in missing:
            figures |= floor_figures(score_floors([trial], [TEST]))
        self._tracker.log_results(result.run_id, figures)
        if result.finished:
            self._attach_files(result)
            if not (run and PUBLISHED in run.tags):  # else it has that of its own report
                self._describe(result)
        # With a question mark, a view counts as missing the next time too.
        marked = (f"{name}?" if result.scores[name].is_provisional else name for name in missing)
        tags = {VIEWS: " ".join(dict.fromkeys([*logged, *marked])), "stepweave.cause": result.cause or ""}
        self._tracker.close(result.run_id, result.status, tags | ({_TRAINING: training} if training else {}))

    def _describe(self, result: TrialResult) -> None:
        floors = {f"floor {name}": each for name, each in score_floors([result.trial], [TEST]).items()}
        columns = {view: each.values for view, each in result.scores.items() if view in ("val", "test")}
        columns |= {name: each[TEST.name].values for name, each in floors.items()}
        self._tracker.describe(
            result.run_id, describe_scores(columns, result.trial.prepared.snapshot.synthetic)
        )

    def _attach_files(self, result: TrialResult) -> list[str]:
        """Those that the run lacks or holds cut short. Returns their names."""
        trial, tracker, run_id = result.trial, self._tracker, result.run_id
        files: dict[str, Location | bytes] = {}
        if tracker.artifact_sizes(run_id, "checkpoint").get(trial.model_file.name) != trial.model_file.size():
            tracker.attach_once(
                run_id, trial.model_file, CHECKPOINT, {TRIAL: trial.key, _TRAINING: _training(result)}
            )
        for view in trial.views:
            files[f"predictions/{view.name}.jsonl"] = trial.predictions(view)
            for name, scores in score_files(view.name, result.scores[view.name]).items():
                files[name] = _as_json(scores.to_json())
        if not _is_readable(tracker, run_id, TRIAL_FILE):  # it holds paths, so its size may differ
            plan = TypeAdapter(Trial).dump_python(trial, mode="json", exclude=_NOT_STORED)
            files[TRIAL_FILE] = _as_json({"version": TRIAL_FORMAT, "trial": plan})
        return tracker.attach_missing(run_id, files)


def open_study(tracker: Tracker, plans: Sequence[Plan]) -> str:
    job, examples = plans[0].job, [trial for plan in plans for trial in plan.examples]
    tags = {KIND: "study", **provenance(examples[0].prepared.snapshot)}
    space = {f"space.{key}": each for key, each in space_to_json(job.space).items()}
    run = tracker.open(study_key(job, examples), job.name, study_options(job) | job.given | space, tags)
    label_job(tracker, run.id, job)
    return run.id


def label_job(tracker: Tracker, run_id: str, job: Job) -> None:
    label_run(tracker, run_id, job.name, job.again, job.folder, job.options.name)


def publish_study(
    tracker: Tracker,
    record: StudyRecord,
    workspace: Workspace,
    optuna_database: Callable[[], bytes] | None = None,
) -> Location:
    """Stores the record, and builds the report from what MLflow then holds. Returns the report's page."""
    given = tracker.reread(record.run_id).given_name
    record = replace(record, name=given or record.name, is_named=bool(given))
    # A repeated study differs only in that all its trials are reused, and keeps the report that it has.
    essence = replace(record, trials=[replace(trial, reused=False) for trial in record.trials])
    scores = [{view: each.values for view, each in trial.scores.items()} for trial in record.trials]
    key, run_id, folder = (
        digest(study_document(essence), scores),
        record.run_id,
        report_folder(record, workspace),
    )
    attached = tracker.artifact_sizes(run_id, "report")
    here = {file.name: file.size() for file in folder.children() if not file.is_folder()}
    is_intact = PAGE in here and attached == here and _is_readable(tracker, run_id, STUDY_FILE)
    if tracker.reread(run_id).tags.get(PUBLISHED) != key or not is_intact:
        from stepweave.reports.writing import write_report

        tracker.attach_json(run_id, STUDY_FILE, study_document(record))
        others = {OPTUNA_FILE: optuna_database()} if optuna_database else {}
        stored = with_other_texts(tracker, read_study_files(tracker, run_id))
        write_report(Study(stored), folder, others=others, is_own=True)
        tracker.describe(run_id, describe_study(stored))
        for file in folder.children():
            if not file.is_folder():
                tracker.attach(run_id, file, "report")
        tracker.tag(run_id, {PUBLISHED: key})
    return folder / PAGE


def report_folder(record: StudyRecord, workspace: Workspace) -> Location:
    """A system's name is the user's text, and so no part of a path."""
    name = record.job if record.kind == "study" else record.kind
    return workspace.report(f"{name}-{record.run_id[:8]}")


def floor_figures(floors: Floors) -> dict[str, float]:
    return {
        f"floor/{name}/{metric}": value
        for name, floor in floors.items()
        for metric, value in floor[TEST.name].values.items()
    }


def joint_figures(trial: Trial) -> dict[str, float]:
    return prefixed("joint", trial.prepared.retrieval_figures()) if "joint" in trial.needs else {}


def provenance(snapshot: Snapshot) -> dict[str, str]:
    """The tags that say which corpus and which code a run is from."""
    corpus = snapshot.summary()
    return {
        "corpus.name": corpus["name"],
        "corpus.digest": corpus["digest"],
        "corpus.synthetic": str(corpus["synthetic"]).lower(),
        **{f"version.{name}": each for name, each in versions().items()},
    }


def study_document(record: StudyRecord) -> dict[str, Any]:
    """The record as JSON. A trial's scores stay with its own run: here are only the names of its views."""

    def rows(trials: Sequence[TrialRecord], scores: Callable[[Any], Any]) -> list[dict[str, Any]]:
        return [asdict(replace(trial, scores={})) | {"scores": scores(trial.scores)} for trial in trials]

    def inline(views: Mapping[str, Scores]) -> dict[str, Any]:
        return {view: scores.to_json() for view, scores in views.items()}

    ranks = {metric for trial in record.trials for each in trial.scores.values() for metric in ranks_in(each)}
    plain = replace(record, trials=[], floors={}, pooled=[], best_per_fold=[], references=None)
    return asdict(plain) | {
        "version": STUDY_FORMAT,
        "trials": rows(record.trials, list),
        "ranks": sorted(ranks),  # another job may add more to these trials' runs
        "pooled": rows(record.pooled, inline),
        "best_per_fold": rows(record.best_per_fold, inline),
        "floors": {name: inline(views) for name, views in record.floors.items()},
        "references": record.references and record.references.to_json(),
    }


def _about_model(result: TrialResult) -> dict[str, float]:
    return {
        "parameters": result.parameters or 0,
        "labeled_procedures": result.trial.labels,
        "kept_epoch": result.kept["epoch"],
        "val/loss": result.kept["val/loss"],
        **joint_figures(result.trial),
        **_speed(result.history),
    }


def _training(result: TrialResult) -> str:
    """Stepweave 0.1 may have kept another epoch of the same curves."""
    other = [] if result.kept is result.trial.best_of_all(result.history) else [result.kept_epoch]
    return digest(without_timings(result.history), *other)


def _has_other_ranks(run: Run, result: TrialResult) -> bool:
    """The hub may give new weights under the name of an embedding model."""
    ranks = [prefixed(view, scores.only(RANKS).values) for view, scores in result.scores.items()]
    return any(
        not math.isclose(run.metrics.get(name, value), value)
        for each in ranks
        for name, value in each.items()
    )


def _versions_of(run: Run) -> dict[str, str]:
    return {
        name.removeprefix("version."): each for name, each in run.tags.items() if name.startswith("version.")
    }


def _is_readable(tracker: Tracker, run_id: str, name: str) -> bool:
    try:
        return bool(tracker.read_json(run_id, name))
    except InputError:
        return False


def _as_json(document: Mapping[str, Any]) -> bytes:
    return json.dumps(document, ensure_ascii=False, allow_nan=False).encode()


def _curves(row: Mapping[str, float]) -> dict[str, float]:
    """Curves have their own prefix: `val/loss` is the kept epoch's, and MLflow shows a curve's last value."""
    return {"epochs": row["epoch"], **prefixed("curve", {k: v for k, v in row.items() if k != "epoch"})}


def _speed(history: History) -> dict[str, float]:
    """The highest memory, and of the others the median epoch's."""
    names = [name for name in history[-1] if name.startswith("speed/")]
    return {
        name: (max if "peak" in name else median)([row.get(name, 0) for row in history]) for name in names
    }


def prefixed(prefix: str, figures: Mapping[str, float]) -> dict[str, float]:
    return {f"{prefix}/{name}": value for name, value in figures.items()}
