"""What a model gets from looking: how far its scores drop with the photos of other procedures."""

from collections.abc import Iterator

from stepweave.evaluation.significance import compare, estimate
from stepweave.reports.document import DASH, HIGHER, LOWER, Block, Cell, Row, Table
from stepweave.reports.labels import count, listing, metric_name
from stepweave.reports.results import LEVEL, Column, Result, Results, with_holm
from stepweave.reports.study import Setting, Study, mean_of
from stepweave.reports.tables import on_corpus, resampling

_VIEW = "test_swapped"
_METRICS = ("bleu1", "bleu4", "rouge_l", "cider", "meaning", "grounding", "tree_steps")


def swapped_results(study: Study) -> Results | None:
    """Each row is its own reference: a difference is swapped minus true, paired by procedure and by seed."""
    rows = [row for row in study.table_rows if row.runs(_VIEW)]
    metrics = study.scored(_METRICS, _VIEW)
    if not metrics:
        return None
    cells = {}
    for row in rows:
        true, swapped = row.runs("test"), row.runs(_VIEW)
        means = {metric: mean for metric in metrics if (mean := mean_of(swapped, metric)) is not None}
        estimates, differences = estimate(swapped, means), compare(true, swapped, means, same_models=True)
        for metric, mean in means.items():
            interval = estimates[metric].interval if metric in estimates else None
            cells[row, Column(_VIEW, metric)] = Result(
                mean, len(swapped), interval, None, differences.get(metric)
            )
    tests = sum(cell.difference is not None for cell in cells.values())
    columns = [Column(_VIEW, metric) for metric in metrics]
    return Results("swapped", rows, columns, {row: row for row in rows}, {}, with_holm(cells), {}, tests)


def swapped_photos(study: Study, results: Results) -> Iterator[Block]:
    rows = [
        Row(row.label, [_drop(results.cells.get((row, column))) for column in results.columns], row.group)
        for row in results.rows
    ]
    caption = (
        f"How far each test score drops on {on_corpus(study)} when a model is given the photos of other "
        f"procedures: means over seeds ± 95% confidence margins. {resampling(study)} {HIGHER}/{LOWER}: the "
        f"true photos score higher or lower (paired test, p < {LEVEL} after Holm's correction over "
        f"{count(results.tests, 'test')})."
    )
    header = [metric_name(column.metric) for column in results.columns]
    yield Table(results.name, "Gain from the photos", caption, "Setting", header, rows)


def gain_from_looking(results: Results, row: Setting | None) -> Iterator[str]:
    drops = {
        metric_name(column.metric): cell
        for (its, column), cell in results.cells.items()
        if its is row and cell.difference
    }
    shown = [
        f"{name} by {-cell.difference.delta:.1f} ({-cell.difference.interval[1]:.1f} to "
        f"{-cell.difference.interval[0]:.1f})"
        for name, cell in drops.items()
        if cell.difference and cell.significant and cell.difference.delta < 0
    ]
    if shown:
        yield f"Photos from other procedures lower its {listing(shown, len(shown))}."
    elif drops:
        yield (
            "With photos from other procedures it scores no worse by the paired test, so nothing shows that "
            "it looks at them."
        )


def _drop(result: Result | None) -> Cell:
    if result is None or (difference := result.difference) is None:
        return Cell(DASH, style="absent")
    marks = (HIGHER if difference.delta < 0 else LOWER) if result.significant else ""
    detail = f"{result.mean:.2f} with swapped photos; "
    detail += f"p = {difference.p:.2g}, after Holm's correction {result.p_holm:.2g}"
    return Cell(
        f"{-difference.delta:z.1f}",
        f"{difference.interval[1] - difference.delta:.1f}",
        marks,
        detail=detail,
    )
