"""From the RUN that a user names to what MLflow holds of it: a study's record, a trial, or its scores."""

import json
import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from stepweave.errors import InputError
from stepweave.evaluation.formulas import RANKS
from stepweave.evaluation.predictions import Prediction, read_predictions
from stepweave.evaluation.scores import Scores
from stepweave.features.shards import Prepared
from stepweave.features.snapshot import Snapshot
from stepweave.reports.study import Study
from stepweave.runs.records import FoldRecord, Sample
from stepweave.runs.records import Run as StudyRecord
from stepweave.runs.records import TrialResult as TrialRecord
from stepweave.settings.schema import read_value
from stepweave.settings.values import Value
from stepweave.storage import Location
from stepweave.storage.integrity import readable
from stepweave.tracking.naming import find_run, split_run
from stepweave.tracking.runs import PUBLISHED, Run
from stepweave.tracking.tracker import Tracker
from stepweave.training.trial import TEST, Trial
from stepweave.workspace import Workspace

STUDY_FORMAT = 2  # which adds folds, other systems and what a row needs to be reproduced
TRIAL_FORMAT = 2  # which adds vision towers, timm's scaling and `photo_guidance`
STUDY_FILE, TRIAL_FILE, CHECKPOINT = "study.json", "trial.json", "checkpoint/model.safetensors"
PROGRESS_FILE = "progress.json"  # a study's record so far
VIEWS = "stepweave.views"  # a tag, set after the views that it lists are logged
NOTES = "stepweave.notes"


@dataclass(frozen=True)
class Texts:
    """What a run wrote for the snapshot's test split."""

    run_id: str
    settings: Mapping[str, Value]
    snapshot: Snapshot
    predictions: Location


def find_trial(tracker: Tracker, workspace: Workspace, run: str) -> tuple[Run, Trial]:
    """`run` is a trial's id, `STUDY:key=value` for a setting's first seed, or a study's id for its best."""
    name, setting = split_run(tracker, run)
    named = find_run(tracker, name, *(("trial",) if setting is None else ()), "study")
    found = finished_run(
        tracker, _trial_named(tracker, named, setting).run_id if named.kind == "study" else named.id
    )
    if named.kind == "study":
        logging.getLogger("stepweave").warning(
            "%s is a study, so this uses its trial %s: %s.", run, found.id[:8], found.name
        )
    trial = read_trial(tracker, found, workspace)
    if not trial.record_file.exists():
        raise InputError(
            f"The model of run {found.id} is not in {trial.folder}. Name the workspace in which it was "
            "trained, with --workspace DIR, or run its job again."
        )
    return found, trial


def find_texts(tracker: Tracker, workspace: Workspace, run: str) -> Texts:
    """Of a trial, or of the first seed of another system or of a setting over all folds."""
    name, given = split_run(tracker, run)
    named, setting = find_run(tracker, name, "trial", "study", "system"), given or ""
    if named.kind != "trial" and "fold=" not in setting:
        _require_ended(named)
        if (study := _without_scores(_stored(tracker, named.id))).pooled:
            row = seeds_named(study, setting)[0]
            snapshot = TypeAdapter(Snapshot).validate_python(study.snapshot).within(workspace)
            settings = {"system": study.name} if named.kind == "system" else study.settings | row.params
            file = workspace.predictions(str(row.predictions))
            return Texts(named.id, settings, snapshot, file)
    found, trial = find_trial(tracker, workspace, named.id + run[len(name) :])
    return Texts(found.id, trial.settings.flat(), trial.prepared.snapshot, trial.predictions(TEST))


def finished_run(tracker: Tracker, given: str) -> Run:
    run = find_run(tracker, given, "trial")
    if not run.tags.get(VIEWS):
        raise InputError(f"Run {run.id} is {run.status}, so it has no scores. Give a finished run.")
    return run


def logged_views(run: Run) -> list[str]:
    return [name.removesuffix("?") for name in run.tags[VIEWS].split()]


def read_notes(run: Run) -> list[str]:
    return run.tags.get(NOTES, "").splitlines()


def ranks_in(scores: Scores) -> list[str]:
    return [metric for metric in RANKS if metric in scores.values or metric in scores.absent]


def score_files(view: str, scores: Scores) -> dict[str, Scores]:
    """A run's artifacts. Each rank has its own, because one job asks for it and the next does not."""
    ranks = ranks_in(scores)
    return {f"scores/{view}.json": scores.without(ranks)} | {
        f"scores/{view}+{each}.json": scores.only([each]) for each in ranks
    }


def read_scores(tracker: Tracker, run_id: str, view: str, ranks: Collection[str] = RANKS) -> Scores:
    scores = Scores.from_json(tracker.read_json(run_id, f"scores/{view}.json"))
    there = tracker.artifact_sizes(run_id, "scores") if ranks else dict[str, int]()
    for name in sorted(there.keys() & {f"{view}+{rank}.json" for rank in ranks}):
        scores = scores.with_those_of(Scores.from_json(tracker.read_json(run_id, f"scores/{name}")))
    return scores


def read_trial(tracker: Tracker, run: Run, workspace: Workspace) -> Trial:
    """The trial as it was planned then. Planning it anew would give another one once a version is raised."""
    stored = readable(tracker.read_json(run.id, TRIAL_FILE), TRIAL_FORMAT, f"Run {run.id}")
    trial = TypeAdapter(Trial).validate_python(stored["trial"])
    trial = replace(trial, prepared=trial.prepared.within(workspace))
    trial.use_plugins()
    return trial


def read_study(tracker: Tracker, run: Run) -> StudyRecord:
    _require_ended(run)
    return read_study_files(tracker, run.id)


def _trial_named(tracker: Tracker, run: Run, setting: str | None) -> TrialRecord:
    """The first seed of the setting, or else of the best one. Under cross-validation it takes a fold too."""
    _require_ended(run)
    study = _without_scores(_stored(tracker, run.id))
    best, trials = study.best, study.trials
    if study.folds:
        pairs = (setting or "").split(",")
        named = [fold for fold in study.folds if f"fold={fold.name}" in pairs]
        if len(named) != 1:
            raise InputError(
                f"Study {run.id} has a model for each fold. Name one, as in {run.id[:8]}:fold="
                f"{study.folds[0].name}. For a model to keep, run `train` without folds."
            )
        best, trials = named[0].best, [trial for trial in trials if trial.fold == named[0].name]
        setting = ",".join(pair for pair in pairs if not pair.startswith("fold=")) or None
    if setting is not None:
        return trials_of(study, setting, trials)[0]
    for trial in trials:
        if trial.params == best and trial.status == "finished" and not trial.baseline:
            return trial
    raise InputError(f"Study {run.id} has no best trial, as none finished. Give a finished run.")


def _require_ended(run: Run) -> None:
    if PUBLISHED not in run.tags:
        raise InputError(
            f"Study {run.id} has not ended ({run.status}). Let it finish. `stepweave runs {run.id[:8]}` "
            "shows its table so far, and the command that resumes it."
        )


def _stored(tracker: Tracker, run_id: str, file: str = STUDY_FILE) -> dict[str, Any]:
    return readable(tracker.read_json(run_id, file), STUDY_FORMAT, f"Study {run_id}")


def read_progress(tracker: Tracker, run_id: str) -> StudyRecord | None:
    is_there = PROGRESS_FILE in tracker.artifact_sizes(run_id, "")
    return read_study_files(tracker, run_id, PROGRESS_FILE) if is_there else None


def listed_runs(tracker: Tracker, study: Run) -> set[str]:
    """The ids of its trials, reused ones too."""
    files = [STUDY_FILE] * (PUBLISHED in study.tags) or tracker.artifact_sizes(study.id, "").keys() & {
        PROGRESS_FILE
    }
    return {trial["run_id"] for file in files for trial in _stored(tracker, study.id, file)["trials"]}


def read_all_texts(tracker: Tracker, workspace: Workspace, run: Run) -> list[list[Prediction]]:
    """The test predictions of a trial, or those of each row that a study pools."""
    if run.kind == "trial":
        lines = map(json.loads, tracker.read_bytes(run.id, "predictions/test.jsonl").splitlines())
        return [[Prediction(each["id"], each.get("steps") and tuple(each["steps"])) for each in lines]]
    stored = _stored(tracker, run.id)
    names = filter(
        None, (row["predictions"] for key in ("pooled", "best_per_fold") for row in stored.get(key, ()))
    )
    return [read_predictions(workspace.predictions(name)) for name in names]


def read_prepared(tracker: Tracker, run_id: str, workspace: Workspace, known: dict[str, Prepared]) -> None:
    """Adds those of the trial that are not `known`, by key. This runs none of its plugins."""
    stored = readable(tracker.read_json(run_id, TRIAL_FILE), TRIAL_FORMAT, f"Run {run_id}")["trial"][
        "prepared"
    ]
    if stored["key"] not in known:
        prepared = TypeAdapter(Prepared).validate_python(stored).within(workspace)
        known |= {each.key: each for each in (prepared, prepared.trained_on) if each}


def with_other_texts(tracker: Tracker, record: StudyRecord) -> StudyRecord:
    """Its samples gain what the settings that the best is held against wrote, with their first seed."""
    study, wanted = Study(record), {sample.id for sample in record.samples}
    beside: dict[str, dict[str, list[str]]] = {id_: {} for id_ in wanted}
    for row in study.compared if wanted else ():
        finished = [trial for trial in row.trained if trial.status == "finished"]
        for trial in (trial for trial in finished if trial.seed == finished[0].seed):  # one in each fold
            with suppress(InputError, ValueError):  # the report does without a file that MLflow has lost
                for each in map(
                    json.loads, tracker.read_bytes(trial.run_id, "predictions/test.jsonl").splitlines()
                ):
                    if each["id"] in wanted and each.get("steps"):
                        beside[each["id"]][row.name] = each["steps"]
    return replace(record, samples=[replace(sample, beside=beside[sample.id]) for sample in record.samples])


def read_study_files(tracker: Tracker, run_id: str, file: str = STUDY_FILE) -> StudyRecord:
    stored = _stored(tracker, run_id, file)
    study, ranks = _without_scores(stored), stored.get("ranks", ())
    for trial, each in zip(study.trials, stored["trials"], strict=True):
        trial.scores.update(
            {view: read_scores(tracker, trial.run_id, view, ranks) for view in each["scores"]}
        )
    return study


def _without_scores(stored: Mapping[str, Any]) -> StudyRecord:
    """The record, but for the scores that its trials' runs hold."""

    def inline(views: Mapping[str, Any]) -> dict[str, Scores]:
        return {view: Scores.from_json(scores) for view, scores in views.items()}

    parts: dict[str, Any] = {
        "trials": [TrialRecord(**trial | {"scores": {}}) for trial in stored["trials"]],
        "samples": [Sample(**sample) for sample in stored["samples"]],
        "floors": {name: inline(views) for name, views in stored["floors"].items()},
        "folds": [FoldRecord(**fold) for fold in stored.get("folds", ())],
        "references": stored.get("references") and Scores.from_json(stored["references"]),
    }
    for rows in ("pooled", "best_per_fold"):
        parts[rows] = [TrialRecord(**row | {"scores": inline(row["scores"])}) for row in stored.get(rows, ())]
    fields = {key: value for key, value in stored.items() if key not in ("ranks", "title")}
    return StudyRecord(**{"job": stored["name"]} | fields | parts)


def seeds_named(study: StudyRecord, setting: str) -> list[TrialRecord]:
    """Rows with test scores. Under cross-validation, no setting at all stands for each fold's best."""
    if study.pooled and not setting:
        rows = study.best_per_fold or study.pooled
        if finished := [each for each in rows if each.status == "finished" and not each.baseline]:
            return finished
    return trials_of(study, setting, study.pooled or study.trials)


def trials_of(study: StudyRecord, setting: str, trials: Sequence[TrialRecord]) -> list[TrialRecord]:
    """The finished seeds of the setting that `key=value,key=value` names. `seed` is a key too."""
    pairs = (pair.partition("=") for pair in setting.split(",") if pair)
    wanted = {key: _value(study, key, typed) for key, _, typed in pairs}
    finished = [trial for trial in trials if trial.status == "finished"]
    matching = [trial for trial in finished if wanted and wanted.items() <= _keys(trial).items()]
    if len({repr(trial.params) for trial in matching}) == 1:
        return matching
    choices = dict.fromkeys(
        f"\n  {study.run_id}:{','.join(f'{key}={_typed(value)}' for key, value in trial.params.items())}"
        for trial in matching or finished
    )
    fault = "several finished settings" if matching or not wanted else "no finished setting"
    raise InputError(
        f"{study.run_id}:{setting} names {fault} of {study.name}. Give one of:{''.join(list(choices)[:30])}"
    )


def _value(study: StudyRecord, key: str, typed: str) -> Value:
    """The study's own values come first: the plugins that would make them valid are not loaded."""
    known = {_typed(each[key]): each[key] for each in map(_keys, study.trials + study.pooled) if key in each}
    if typed in known or not known:
        return known.get(typed, typed)
    try:
        value: Value = read_value(key, typed)  # another spelling, such as 1/8
    except InputError:
        return typed
    return value


def _keys(trial: TrialRecord) -> dict[str, Value]:
    return trial.params | {"seed": trial.seed}


def _typed(value: Value) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
