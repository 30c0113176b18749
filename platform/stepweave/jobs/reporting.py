"""`report`: writes a run's report again, or makes one table of several runs."""

import os
from collections.abc import Iterable
from dataclasses import replace

from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.evaluation.formulas import RANKS
from stepweave.evaluation.scores import metric_names
from stepweave.features.embeddings import StoredEmbeddings
from stepweave.migration import open_store
from stepweave.reports.combining import combine
from stepweave.reports.comparison import Comparison
from stepweave.reports.examples import examples_csv, most_changed
from stepweave.reports.folder import write_report
from stepweave.reports.reference import find_reference, generator_named, setting_name
from stepweave.runs.naming import report_folder
from stepweave.runs.records import OPTUNA_FILE, SCORED_KINDS, Run
from stepweave.runs.selectors import narrowed, require_results, select
from stepweave.runs.store import Store
from stepweave.settings.job import Job
from stepweave.settings.schema import Options
from stepweave.storage import parse_location
from stepweave.studies.lookup import own_run, stored_trial, with_other_texts
from stepweave.studies.plan import StudyPlan
from stepweave.studies.summary import summarise
from stepweave.training.trial import SWAPPED

PathLike = str | os.PathLike[str]


def report(
    run: str,
    *others: str,
    out: PathLike | None = None,
    metrics: str | Iterable[str] | None = None,
    reference: str | None = None,
    workspace: PathLike | None = None,
) -> str:
    """Write the report of a study, a trial or another system, and return the path of its HTML page.

    Several runs make one table, in which `STUDY:key=value` is that setting alone. With `metrics`, the tables
    and figures of test scores have only those. `reference` is the row that the others are tested against, as
    in `model=xe`, or one of the runs.
    """
    if metrics is not None and not out:
        raise InputError("--metrics needs --out DIR, so that the study's own report stays whole.")
    store = open_store(workspace)
    comparison = comparison_of(store, run, *others, reference=reference)
    files, optuna = examples_csv(store, comparison), comparison.sources[0].run.optuna
    files |= {OPTUNA_FILE: store.attachment(optuna)} if optuna and not others else {}
    folder = parse_location(out) if out else report_folder(comparison.run, store.workspace)
    if reference and not out:  # the run's own report stays as its job wrote it
        folder = folder.parent / f"{folder.name}-{digest(reference)[:8]}"
    columns = None if metrics is None else metric_names(metrics)
    changes = most_changed(store, comparison, columns)
    written = write_report(comparison, folder, metrics=columns, changes=changes, others=files, is_own=not out)
    return str(written[0])


def comparison_of(store: Store, *typed: str, reference: str | None = None) -> Comparison:
    selections = [select(store, each, *SCORED_KINDS) for each in typed]
    runs = [with_floors(store, require_results(each.run)) for each in selections]
    if not (runs[1:] or selections[0].keys):
        return Comparison.of(_against(store, runs[0], reference) if reference else runs[0])
    parts = [narrowed(each, selection.keys) for each, selection in zip(runs, selections, strict=True)]
    key = digest([(each.run.run_id, each.keys) for each in selections])
    return combine(parts, key, typed.index(reference) if reference in typed else reference)


def _against(store: Store, run: Run, reference: str) -> Run:
    rows = {setting_name(row.params) or row.name: row for row in Comparison.of(run).rows}
    if not (params := generator_named(reference, (row.params.get("model") for row in rows.values()))):
        params = rows[find_reference(reference, {name: row.effective for name, row in rows.items()})].params
    return with_other_texts(store, replace(run, reference=params))


def with_floors(store: Store, brief: Run) -> Run:
    """The whole record. That of a study's trial has no floors and no samples, so they are found now."""
    run = store.whole(brief)
    if run.kind != "trial" or run.has_ended or not any(trial.finished for trial in run.trials):
        return run
    [result] = run.trials
    trial = stored_trial(store, own_run(store, result))
    if not (trial.is_predicted and trial.prepared.has_floors()):
        raise InputError(f"Run {run.run_id}: some of its files in the workspace are lost. Run its job again.")
    tested = result.scores["test"]
    ranks = (
        StoredEmbeddings.behind(each, tested, store.workspace) for each in RANKS if each in tested.values
    )
    trial = replace(trial, embeddings=tuple(ranks))
    options = Options(swap_photos=SWAPPED.name in result.scores)
    plan = StudyPlan(Job("train", "evaluate", options, {}, {}), lambda _: trial)
    return summarise(run, [plan], {plan.examples[0]: replace(result, reused=True)}, run.notes)
