"""What each trial wrote for each test procedure, and how that one text scored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from stepweave.errors import InputError
from stepweave.evaluation.predictions import read_predictions
from stepweave.evaluation.scores import in_table_order
from stepweave.evaluation.scoring import scored_units
from stepweave.features.snapshot import Snapshot, SnapshotEntry
from stepweave.reports.comparison import Comparison
from stepweave.reports.rows import Row
from stepweave.runs.records import TEST_TEXTS, TrialResult
from stepweave.runs.store import Store


@dataclass(frozen=True)
class Example:
    entry: SnapshotEntry
    steps: tuple[str, ...]  # as generated
    scores: dict[str, float]  # under `score_by=group`, only a group's first procedure has any
    unit: str | None  # what `Scores` calls it, if it has any


def trial_examples(
    store: Store, comparison: Comparison, trial: TrialResult
) -> tuple[Snapshot, dict[str, Example]]:
    """Of one of a row's finished trials: by id, in the corpus's order. The snapshot has their photos."""
    scores, workspace = trial.scores["test"], store.workspace
    # Pooled folds and other systems have no run of their own, so the run that lists them has their corpus.
    run = next(
        part.run
        for part in comparison.parts or [comparison]
        for each in (*part.run.trials, *part.run.pooled, *part.run.best_per_fold)
        if (each.run_key, each.predictions) == (trial.run_key, trial.predictions)
    )
    try:
        if trial.predictions:
            file, stored = workspace.predictions(trial.predictions), run.snapshot
        else:
            own = store.read(trial.run_key, is_job=False, brief=True)
            file = workspace.root / own.files[TEST_TEXTS]
            stored = (store.plan_of(own) or {})["prepared"]["snapshot"]
        written = {each.id: each.steps or () for each in read_predictions(file)}
    except (FileNotFoundError, KeyError):
        raise InputError(
            f"Run {run.run_id}: some of its texts in {workspace.root} are lost. Run its job again."
        ) from None
    snapshot = Snapshot.from_json(stored or {}, workspace)
    entries = list(snapshot.entries(workspace, "test"))
    score_by = "group" if "groups" in scores.counts else "procedure"
    units, by_unit = scored_units([each.procedure for each in entries], score_by), scores.by_unit()
    scored = {first.id: (by_unit[unit], unit) for unit, (first, *_) in units.items()}
    return snapshot, {
        (name := each.procedure.id): Example(each, written[name], *scored.get(name, ({}, None)))
        for each in sorted(entries, key=lambda each: each.procedure.line)
    }


def example_table(
    store: Store, comparison: Comparison, rows: Sequence[Row]
) -> tuple[list[str], Iterator[dict[str, Any]]]:
    """The columns, and a line for each finished trial of the rows and each test procedure."""
    trials = [(row, trial) for row in rows for trial in row.finished]
    keys = dict.fromkeys(key for _, trial in trials for key in trial.params)
    facts = ["id", "group", "setting", *keys, "seed", "prediction", "reference"]
    metrics = in_table_order(metric for _, trial in trials for metric in trial.scores["test"].values)
    # A plugin may call its score what a searched key is called.
    names = {metric: f"test/{metric}" if metric in facts else metric for metric in metrics}

    def lines() -> Iterator[dict[str, Any]]:
        for row, trial in trials:
            for name, example in trial_examples(store, comparison, trial)[1].items():
                procedure = example.entry.procedure
                yield {
                    "id": name,
                    "group": procedure.group,
                    "setting": row.name,
                    **trial.params,
                    "seed": trial.seed,
                    "prediction": example.steps,
                    "reference": tuple(step.text for step in procedure.steps),
                    **{names[metric]: value for metric, value in example.scores.items()},
                }

    return [*facts, *names.values()], lines()
