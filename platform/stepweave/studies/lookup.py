"""From a run's record to its model and its texts."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from stepweave.errors import InputError
from stepweave.evaluation.predictions import read_predictions
from stepweave.features.snapshot import Snapshot
from stepweave.reports.comparison import Comparison
from stepweave.runs.records import SCORED_KINDS, TEST_TEXTS, Run, TrialResult
from stepweave.runs.selectors import Selection, require_results, rows_named, select, trial_named
from stepweave.runs.store import Store
from stepweave.settings.values import Value
from stepweave.storage import Location
from stepweave.training.trial import TEST, Trial, without_timings


@dataclass(frozen=True)
class Texts:
    """What a run wrote for the snapshot's test split."""

    run_id: str
    settings: Mapping[str, Value]
    snapshot: Snapshot
    predictions: Location


def find_trial(store: Store, typed: str) -> tuple[Run, Trial]:
    """`typed` is a trial, `STUDY:key=value` for a setting's first seed, or a study for its best."""
    return _trial(store, select(store, typed, "trial", "study"))


def find_texts(store: Store, typed: str) -> tuple[Selection, Texts]:
    """Of a trial, or of the first seed of another system or of a setting over all folds."""
    selection = select(store, typed, *SCORED_KINDS)
    if not require_results(selection.run).pooled or "fold" in selection.keys:
        own, trial = _trial(store, selection)
        texts = Texts(own.run_id, trial.settings.flat(), trial.prepared.snapshot, trial.predictions(TEST))
        return selection, texts
    run = store.whole(selection.run)
    row = rows_named(run, selection.keys)[0]
    snapshot = Snapshot.from_json(run.snapshot or {}, store.workspace)
    settings = {"system": run.name} if run.kind == "system" else run.settings | row.params
    return selection, Texts(run.run_id, settings, snapshot, store.workspace.predictions(str(row.predictions)))


def own_run(store: Store, trial: TrialResult, brief: bool = False) -> Run:
    try:
        return store.read(trial.run_key, is_job=False, brief=brief)
    except FileNotFoundError:
        raise InputError(
            f"{store.file(trial.run_key, is_job=False)} is missing. Restore it, or run the job of trial "
            f"{trial.run_id} again."
        ) from None


def stored_trial(store: Store, own: Run) -> Trial:
    """As it was planned then. Planning it anew would give another one once a version is raised."""
    trial = Trial.from_json(own.plan, store.workspace) if own.plan else None
    if not (trial and trial.record_file.exists()):
        raise InputError(
            f"The model of run {own.run_id} is not in {store.workspace.trials / own.trials[0].key}. "
            "Restore it, or run its job again."
        )
    history = trial.read_record()["history"]
    if without_timings(history) != without_timings(own.trials[0].history):
        raise InputError(
            f"The model of run {own.run_id} was lost, and the one that was trained in its place ended "
            "differently. Give the newer run, which `stepweave runs` lists."
        )
    trial.use_plugins()
    return trial


def with_other_texts(store: Store, run: Run) -> Run:
    """Its samples gain what the settings that the best is held against wrote, with their first seed."""
    beside: dict[str, dict[str, list[str]]] = {sample.id: {} for sample in run.samples}
    for row in Comparison.of(run).compared if beside else ():
        finished = [trial for trial in row.trained if trial.finished]
        for trial in (trial for trial in finished if trial.seed == finished[0].seed):  # one in each fold
            with suppress(FileNotFoundError, InputError, KeyError):  # the report does without lost texts
                file = store.read(trial.run_key, is_job=False, brief=True).files[TEST_TEXTS]
                for each in read_predictions(store.workspace.root / file):
                    if each.id in beside and each.steps:
                        beside[each.id][row.name] = list(each.steps)
    return replace(run, samples=[replace(sample, beside=beside[sample.id]) for sample in run.samples])


def _trial(store: Store, selection: Selection) -> tuple[Run, Trial]:
    own = own_run(store, trial_named(require_results(selection.run), selection.keys))
    if selection.run.kind == "study":
        logging.getLogger("stepweave").warning(
            "%s is a study, so this uses its trial %s: %s.", selection.typed, own.run_id[:8], own.name
        )
    return own, stored_trial(store, own)
