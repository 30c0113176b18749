"""Each test procedure's text and scores, and the procedures that gained and lost most."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from stepweave.errors import InputError
from stepweave.evaluation.main_scores import direction
from stepweave.evaluation.predictions import read_predictions
from stepweave.evaluation.scores import in_table_order
from stepweave.evaluation.scoring import scored_units
from stepweave.features.snapshot import Snapshot, SnapshotEntry
from stepweave.reports.comparison import Comparison
from stepweave.reports.labels import count, metric_name
from stepweave.reports.rows import Row
from stepweave.reports.samples import Showcase, sample_of
from stepweave.reports.spreadsheets import as_csv
from stepweave.runs.records import TEST_TEXTS, TrialResult
from stepweave.runs.store import Store
from stepweave.storage import StorageError

log = logging.getLogger("stepweave")

_MOST_EXAMPLES = 100_000  # lines, of about 2 kB each, which MLflow gets a copy of
_SHOWN = 3  # of each kind
_METRICS = ("meaning", "cider", "rouge_l")  # not BLEU, which is 0 for many single texts
_SAME, _SAME_BLEU = 1e-6, 0.05  # unmatched BLEU is a hair above 0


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


def examples_csv(store: Store, comparison: Comparison) -> dict[str, bytes]:
    """By its name. It alone needs the workspace, and a report does without it if texts are lost."""
    rows, corpus = comparison.rows, comparison.run.corpus
    if sum(len(scores.units) for row in rows for scores in row.scores("test")) > _MOST_EXAMPLES:
        rows = [row for row in rows if row is comparison.headline or row in comparison.compared] or rows[:1]
        log.warning("examples.csv has only the main settings, for its size. stepweave.examples gives all.")
    columns, lines = example_table(store, comparison, rows)
    shared = {"corpus": corpus["name"], "synthetic": corpus["synthetic"]}
    try:
        return {"examples.csv": as_csv([*columns, *shared], (line | shared for line in lines))}
    except InputError as error:
        log.warning("The report has no examples.csv. %s", error)
        return {}


def most_changed(store: Store, comparison: Comparison, wanted: Sequence[str] | None = None) -> list[Showcase]:
    """By the first of `wanted` that says which of two texts is better, as a mean over the seeds."""
    try:
        return _most_changed(store, comparison, wanted or ())
    except (InputError, StorageError) as error:  # the texts are lost, or the corpus's bucket does not answer
        log.warning("The report does not show what gained most. %s", error)
        return []


def _most_changed(store: Store, comparison: Comparison, wanted: Sequence[str]) -> list[Showcase]:
    if not (pair := comparison.contrast) or any(row.tree_only for row in pair):
        return []
    row, reference = pair
    shared = row.means("test").keys() & reference.means("test").keys()
    usable = comparison.scored(each for each in (*wanted, *_METRICS) if each in shared)
    signs = {each: direction(each, row.scores("test")[0]) for each in usable if not each.startswith("tree_")}
    if not (metric := next(filter(signs.get, signs), None)):
        return []
    own, theirs = _by_unit(row, metric), _by_unit(reference, metric)
    gains = {unit: signs[metric] * (own[unit] - theirs[unit]) for unit in sorted(own.keys() & theirs.keys())}
    (snapshot, written), (_, others) = (trial_examples(store, comparison, each.finished[0]) for each in pair)
    by_unit = {each.unit: name for name, each in written.items() if each.unit}

    showcases, name, same = [], metric_name(metric), _SAME_BLEU if "bleu" in metric else _SAME
    for title, sign, word in (("Gained most", 1, "better"), ("Lost most", -1, "worse")):
        units = sorted((unit for unit in gains if sign * gains[unit] > same), key=lambda u: -sign * gains[u])
        summary = (
            f"“{row.name}” is {word} than “{reference.name}” in {name} on {len(units):,} of "
            f"{count(len(gains), 'test example')}, as a mean over seeds."
        )
        if units:
            summary += " The largest differences follow. They are extremes, and partly chance."
        shown = []
        for unit in units[:_SHOWN]:
            first, second = written[by_unit[unit]], others[by_unit[unit]]
            remark = f"{name} {own[unit]:.1f}, against {theirs[unit]:.1f}."
            if row.finished[1:] or reference.finished[1:]:
                remark += (
                    f" The texts below are the first seed's, and score {first.scores[metric]:.1f} and "
                    f"{second.scores[metric]:.1f}."
                )
            texts = {row.name: list(first.steps), reference.name: list(second.steps)}
            shown.append((replace(sample_of(snapshot, first.entry), beside=texts), remark))
        showcases.append(Showcase(title, summary, shown))
    return showcases


def _by_unit(row: Row, metric: str) -> dict[str, float]:
    """The mean over seeds, of the units that every seed has a score for."""
    seeds = [each.only([metric]).by_unit() for each in row.scores("test")]
    return {
        unit: fmean(each[unit][metric] for each in seeds)
        for unit in seeds[0]
        if all(metric in each[unit] for each in seeds)
    }
