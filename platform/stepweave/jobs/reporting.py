"""`report`: rebuilds a run's report from MLflow, or makes one table of several runs."""

import os
from collections.abc import Iterable
from dataclasses import replace

from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.evaluation.scores import metric_names
from stepweave.reports.several import Several
from stepweave.reports.study import Study
from stepweave.reports.writing import write_report
from stepweave.runs.records import OPTUNA_FILE
from stepweave.runs.records import Run as StudyRecord
from stepweave.settings.job import Job
from stepweave.settings.schema import Options
from stepweave.storage import Location
from stepweave.studies.lookup import (
    find_trial,
    logged_views,
    read_notes,
    read_scores,
    read_study,
    seeds_named,
    with_other_texts,
)
from stepweave.studies.plan import Plan
from stepweave.studies.record import report_folder
from stepweave.studies.results import TrialResult
from stepweave.studies.summary import summarise
from stepweave.tracking.naming import find_run, split_run
from stepweave.tracking.runs import PUBLISHED, Run
from stepweave.tracking.tracker import Tracker
from stepweave.training.trial import SWAPPED
from stepweave.workspace import Workspace

PathLike = str | os.PathLike[str]


def report(
    run: str,
    *others: str,
    out: PathLike | None = None,
    metrics: str | Iterable[str] | None = None,
    workspace: PathLike | None = None,
) -> str:
    """Write the report of a study, a trial or another system, and return the path of its HTML page.

    Several runs make one table, in which `STUDY:key=value` is that setting alone. With `metrics`, the tables
    of test scores have only those columns.
    """
    if metrics is not None and not out:
        raise InputError("--metrics needs --out DIR, so that the study's own report stays whole.")
    place, files = Workspace.locate(workspace), {}
    with Tracker(place) as tracker:
        named = [split_run(tracker, given) for given in (run, *others)]
        records = [
            with_other_texts(
                tracker, record_of(tracker, place, find_run(tracker, name, "study", "trial", "system"))
            )
            for name, _ in named
        ]
        if not others and OPTUNA_FILE in tracker.artifact_sizes(records[0].run_id, "report"):
            files[OPTUNA_FILE] = tracker.read_bytes(records[0].run_id, f"report/{OPTUNA_FILE}")
    if others or named[0][1] is not None:
        chosen = [
            seeds_named(record, setting)[0].params if setting else None
            for record, (*_, setting) in zip(records, named, strict=True)
        ]
        key = digest([record.run_id for record in records], chosen)
        study: Study = Several(list(zip(map(Study, records), chosen, strict=True)), key)
    else:
        study = Study(records[0])
    folder = Location.parse(out) if out else report_folder(study.record, place)
    columns = None if metrics is None else metric_names(metrics)
    return str(write_report(study, folder, columns, files, is_own=not out))


def record_of(tracker: Tracker, workspace: Workspace, run: Run) -> StudyRecord:
    if run.kind != "trial" or PUBLISHED in run.tags:
        return read_study(tracker, run)
    # A study's trial has no record of its own, so its floors come from the workspace.
    _, trial = find_trial(tracker, workspace, run.id)
    if not (trial.is_predicted and trial.prepared.has_floors()):
        raise InputError(f"Run {run.id}: some of its files in the workspace are lost. Run its job again.")
    options = Options(swap_photos=SWAPPED.name in logged_views(run))
    plan = Plan(Job("train", "train", options, {}, {}), lambda _: trial)
    result = replace(TrialResult.of_predicted(plan.examples[0], reused=True), run_id=run.id)
    result.scores = {view: read_scores(tracker, run.id, view) for view in logged_views(run)}
    return summarise([plan], [result], run.id, read_notes(run))
