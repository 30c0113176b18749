"""Turns results into the cells of a table, with the caption and notes that explain each mark."""

from collections.abc import Iterator, Mapping, Sequence

from stepweave.evaluation.formulas import RANKS
from stepweave.evaluation.significance import resampled_groups
from stepweave.reports.document import BEST, DASH, HIGHER, LOWER, UNDER_FLOOR, Cell, Row, Table
from stepweave.reports.labels import count, listing, metric_name, shorten, split_metric, value_name
from stepweave.reports.results import LEVEL, Column, Result, Results
from stepweave.reports.study import Setting, Study, seeds_of
from stepweave.reports.verdict import tells_nothing

ONE_SEED = (
    "With one seed, seed variance is unmeasured: intervals and tests cover only the choice of test data."
)
REFERENCES = "the references"
_MOST_FAILURES = 5


def score_table(study: Study, results: Results, title: str, subject: str) -> Table:
    """A row for each setting and floor, and a column for each metric."""
    filled = {column for _, column in results.cells} | results.refused.keys()
    columns = [column for column in results.columns if column in filled] or list(results.columns)
    before = ["Seeds", f"Val. {study.objective_name}"] if study.has_validation else ["Seeds"]
    blanks = [Cell("")] * len(before)
    rows = [
        Row(
            row.label,
            [_seeds_cell(row), objective_cell(study, row)][: len(before)]
            + score_cells(results, row, columns),
            row.group,
            "best" if row.best else "",
        )
        for row in results.rows
    ]
    rows += [
        Row(floor, blanks + floor_cells(results, floor, columns), "Floors", "floor")
        for floor in results.floors
    ]
    own = study.record.references.values if study.record.references else {}
    if any(column.metric in own for column in columns):
        cells = _plain_cells(
            results, {each: own[each.metric] for each in columns if each.metric in own}, columns
        )
        rows.append(Row(REFERENCES, blanks + cells, REFERENCES, "floor"))
    spans, names = zip(*(split_metric(column.metric) for column in columns), strict=True)
    notes = [tells_nothing(results.won_by_constant)] if results.won_by_constant else []
    notes += explain_gaps(study, results)
    if study.has_validation and study.record.select == "loss" and any(row.tree_only for row in results.rows):
        notes.append(
            "The validation loss of a tree-only model is a tree loss, and not comparable with a text loss."
        )
    caption = explain_marks(study, results, subject)
    return Table(
        results.name, title, caption, "Setting", [*before, *names], rows, notes, [*[""] * len(before), *spans]
    )


def score_cells(results: Results, row: Setting, columns: Sequence[Column]) -> list[Cell]:
    cells = []
    for column in columns:
        if result := results.cells.get((row, column)):
            cells.append(_result_cell(result, _digits(results, column.metric), results.references.get(row)))
        elif not row.having("finished"):
            cells.append(Cell("failed", style="hole"))
        else:
            cells.append(Cell("refused" if column in results.refused else DASH, style="absent"))
    return cells


def floor_cells(results: Results, floor: str, columns: Sequence[Column]) -> list[Cell]:
    return _plain_cells(results, results.floors.get(floor, {}), columns)


def _plain_cells(results: Results, values: Mapping[Column, float], columns: Sequence[Column]) -> list[Cell]:
    return [
        Cell(f"{values[column]:.{_digits(results, column.metric)}f}" if column in values else "")
        for column in columns
    ]


def objective_cell(study: Study, row: Setting) -> Cell:
    if row.objective is None:
        return Cell(DASH, style="absent") if row.having("finished") else Cell("failed", style="hole")
    is_tree_loss = row.tree_only and study.record.select == "loss"
    return Cell(f"{'tree ' if is_tree_loss else ''}{row.objective:.3f}")


def on_corpus(study: Study) -> str:
    corpus = study.record.corpus
    return f"the {'synthetic ' if corpus['synthetic'] else ''}corpus {corpus['name']}"


def resampling(study: Study) -> str:
    """What the intervals and tests take for chance."""
    runs = study.all_runs("test")
    if (group_U := resampled_groups(runs)) is not None:
        return f"Intervals and tests resample the {group_U.max() + 1:,} groups."
    if any(len(set(run.groups)) == 1 for run in runs):
        return "All test procedures are of one group, so intervals and tests say nothing of other groups."
    return "Intervals and tests resample the test examples."


def explain_marks(study: Study, results: Results, subject: str) -> str:
    cells = results.cells.values()
    seeds = {cell.seeds for cell in cells if cell.interval}
    margins = " ± 95% confidence margins" if seeds else ""
    sentences = [f"{subject} on {on_corpus(study)}: means over seeds{margins}."]
    if folds := study.record.folds:
        sentences.append(f"The predictions of {len(folds)} folds are pooled.")
    if seeds:
        sentences.append(resampling(study))
    if model := study.record.settings.get("model"):
        sentences.append(f"Model: {value_name('model', model)}.")
    if 1 in seeds:
        sentences.append(ONE_SEED)
    if 2 in seeds:
        sentences.append("Two seeds say little about seed variance, so their intervals are wide.")
    if tests := sum(cell.p_holm is not None for cell in cells):
        family = f"this table's {count(tests, 'test')}"
        if tests < results.tests:
            family = f"{results.tests} tests, including those of scores not shown"
        sentences.append(
            f"{HIGHER}/{LOWER}: higher or lower than {_name_references(results)} (paired test, "
            f"p < {LEVEL} after Holm's correction over {family})."
        )
    if any(cell.beats_floors is False for cell in cells):
        sentences.append(
            f"{UNDER_FLOOR}: not significantly above the best floor (a baseline that needs no training)."
        )
    if less := [
        each.metric
        for each in results.columns
        if any(run.prefers_less(each.metric) for run in study.all_runs(each.view))
    ]:
        sentences.append(f"Less is better for {listing(map(metric_name, less))}.")
    if ranks := [metric_name(each.metric) for each in results.columns if each.metric in RANKS]:
        sentences.append(f"Chance is 50 for {listing(ranks)}.")
    if study.chosen in results.rows:
        sentences.append(
            f"{BEST}: in each fold, the setting with the best validation {study.objective_name} there."
        )
    elif study.record.kind == "several" and any(row.best for row in results.rows):
        sentences.append(f"{BEST}: the best of its own study by validation.")
    if study.best in results.rows:
        sentences.append(f"{BEST}: the best setting by validation {study.objective_name}.")
        if tied := len(study.tied_with_best) - 1:
            sentences.append(f"It is statistically tied on validation with {count(tied, 'other setting')}.")
    return " ".join(sentences)


def explain_gaps(study: Study, results: Results) -> Iterator[str]:
    failures = [(row, trial) for row in results.rows for trial in row.having("failed")]
    for row, trial in failures[:_MOST_FAILURES]:
        yield f"Failed: {row.name}, seed {trial.seed}: {shorten(trial.cause or 'no cause was recorded', 160)}"
    if failures[_MOST_FAILURES:]:
        yield f"Failed: {count(len(failures) - _MOST_FAILURES, 'more trial')}."
    for reference in dict.fromkeys(results.references.values()):
        if not reference.having("finished"):
            yield f"Nothing is tested against {reference.name}, which failed."

    metrics_by_reason: dict[str, list[str]] = {}
    for column in results.columns:
        for reason in _reasons(results, column):
            metrics_by_reason.setdefault(reason, []).append(metric_name(column.metric))
    for reason, metrics in metrics_by_reason.items():
        yield f"{listing(metrics, 12)}: {reason.rstrip('.')}."


def _reasons(results: Results, column: Column) -> Iterator[str]:
    if column in results.refused:
        yield f"refused, because {results.refused[column]}. Each trial's value is in trials.csv"
        return
    for row in results.rows:
        runs = row.runs(column.view)
        if result := results.cells.get((row, column)):
            if result.interval is None:
                yield "no interval and no test, as the score rests on a single procedure"
        elif reasons := [run.absent[column.metric] for run in runs if column.metric in run.absent]:
            has_column = any(its == column for _, its in results.cells)
            yield f"absent ({DASH}): {reasons[0]}" if has_column else f"absent: {reasons[0]}"
        elif row.having("finished"):
            yield f"absent ({DASH}) where a setting does not produce it"


def _name_references(results: Results) -> str:
    references = list(dict.fromkeys(results.references.values()))
    if len(references) == 1:
        return f"“{references[0].name}”"
    if len({each.label for each in references}) == 1:
        return f"“{references[0].label}” of the same generator"
    return f"the same generator's reference: {listing(f'“{each.name}”' for each in references)}"


def _seeds_cell(row: Setting) -> Cell:
    return Cell(seeds_of(row), style="hole" if row.having("failed") else "")


def _digits(results: Results, metric: str) -> int:
    """One decimal, as in the papers, unless all of a metric's values are small."""
    means = (cell.mean for (_, column), cell in results.cells.items() if column.metric == metric)
    return 1 if any(mean >= 10 for mean in means) else 2


def _result_cell(result: Result, digits: int, reference: Setting | None) -> Cell:
    marks = detail = delta = ""
    if result.interval:
        detail = "95% interval {:.2f} to {:.2f}".format(*result.interval)
    if (difference := result.difference) and reference:
        detail += (
            f"; {difference.delta:+.2f} against {reference.name}, "
            f"p = {difference.p:.2g}, after Holm's correction {result.p_holm:.2g}"
        )
        delta = f"{difference.delta:+z.{digits}f} ±{difference.interval[1] - difference.delta:.{digits}f}"
        if result.significant:
            marks = HIGHER if difference.delta > 0 else LOWER
    if (floor := result.floor) and floor.p is not None:
        detail += f"; p = {floor.p:.2g} against {floor.name}"
    under_floor = result.beats_floors is False
    return Cell(
        f"{result.mean:.{digits}f}",
        "" if result.margin is None else f"{result.margin:.{digits}f}",
        marks + UNDER_FLOOR if under_floor else marks,
        "under-floor" if under_floor else "",
        detail,
        difference=delta,
    )
