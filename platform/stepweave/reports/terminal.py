"""A comparison as the terminal shows it."""

from collections.abc import Iterator, Mapping, Sequence

from rich.cells import cell_len

from stepweave.evaluation.scores import METRICS
from stepweave.reports.comparison import Comparison
from stepweave.reports.escaping import printable
from stepweave.reports.labels import cut_to, leak_caption, params_as_typed
from stepweave.reports.rows import Row
from stepweave.reports.tables import HIDDEN, SWAPPED, hidden_views
from stepweave.reports.verdict import on_reference

Grid = list[list[str]]  # the header, and then the rows

_WIDTH = 99
_GAP = 2
_FEWEST_SCORES = 2
_SPLITS = {"val": "validation", SWAPPED: "test, swapped photos", "test": "test"}


def terminal_blocks(comparison: Comparison) -> Iterator[Grid | str]:
    """Tables, and then sentences."""
    row, legend = comparison.headline, _legend(comparison)
    if row and comparison.settings == [row] and not comparison.run.space:
        yield _by_split(comparison, row)
        if hidden_views(comparison):
            yield _hidden_photos(comparison, row)
        legend += [f"Validation loss: {row.val_loss:.2f}."] if row.val_loss else []
        legend.append("The floors are on test. The report has all scores.")
    else:
        yield settings_grid(comparison)
    yield " ".join([*legend, *leak_caption(comparison.run.corpus)])
    if len(comparison.tied_with_best) > 1:
        if len(comparison.run.seeds) == 1:
            yield "With one seed, the settings cannot be tested against each other, so all count as tied."
        else:
            yield "= marks a setting that is not significantly worse than the best on validation."
    if comparison.is_over and comparison.reference and comparison.contrast:
        row, reference = comparison.contrast
        yield from on_reference(
            row, reference, comparison.only_main(comparison.leads(row, reference, "test"))
        )
    yield from comparison.verdict


def settings_grid(comparison: Comparison) -> Grid:
    """Each setting's main test scores, and the floors below. Scores give way to long names."""
    metrics = comparison.main
    while True:
        lines = _settings(comparison, metrics)
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        room = _WIDTH - sum(width + _GAP for width in widths[1:])
        if widths[0] <= room or len(metrics) <= _FEWEST_SCORES:
            return [[cut_to(label, room), *cells] for label, *cells in lines]
        metrics = metrics[:-1]


def _settings(comparison: Comparison, metrics: Sequence[str]) -> Grid:
    lines = [[_corner(comparison, "setting"), "seeds", f"val {comparison.run.select}", *metrics]]
    for row in comparison.table_rows:
        figures = [comparison.objective_text(row) or "-", *_means(comparison, row, "test", metrics)]
        shown = figures if row.finished else ["failed"] * len(figures)
        lines.append([_label(comparison, row), row.seeds, *shown])
    return lines + [[name, "", "", *cells] for name, *cells in _floors(comparison, "test", metrics)]


def _by_split(comparison: Comparison, row: Row) -> Grid:
    """The main scores, and those that the user has written or selects by."""
    select = comparison.run.select
    own = (each for each in comparison.metrics("test") if each not in METRICS or each == select)
    metrics = list(dict.fromkeys([*comparison.main, *own]))
    lines = [[_corner(comparison, "scores"), *metrics]]
    lines += [
        [name, *_means(comparison, row, view, metrics)] for view, name in _SPLITS.items() if view in row.views
    ]
    return lines + _floors(comparison, "test", metrics)


def _hidden_photos(comparison: Comparison, row: Row) -> Grid:
    metrics = comparison.main
    lines = [[_corner(comparison, "hidden photo"), *metrics]]
    for view in hidden_views(comparison):
        lines.append([view.removeprefix(HIDDEN), *_means(comparison, row, view, metrics)])
        lines += _floors(comparison, view, metrics)
    return lines


def _legend(comparison: Comparison) -> list[str]:
    run, sentences = comparison.run, []
    if comparison.metrics("test"):
        how = "are means ± their 95% confidence margins" if len(run.seeds) > 1 else "come from a single seed"
        pooled = f", pooled over {len(run.folds)} folds" if run.folds else ""
        sentences.append(f"Test scores {how}{pooled}.")
    if not comparison.is_over:
        sentences.append("The best setting may yet change. Pruned trials are not shown.")
    elif len(run.trials) == 1 and (trial := run.trials[0]).parameters and trial.status == "finished":
        how = "Reused" if trial.reused else "Trained"
        sentences.append(
            f"{how} {trial.parameters:,} parameters, from epoch {trial.kept_epoch} of {trial.epochs}."
        )
    elif run.trials:
        reused = sum(each.reused for each in run.trials)
        pruned = sum(each.status == "pruned" for each in run.trials)
        unshown = f", {pruned} pruned and not shown" if pruned else ""
        sentences.append(f"Trials: {len(run.trials)} ({reused} reused{unshown}).")
    return sentences


def _label(comparison: Comparison, row: Row) -> str:
    mark, standing = " ", ""
    if row.best:
        mark, standing = "*", "" if row is comparison.chosen else "best"
    elif row in comparison.tied_with_best:
        mark, standing = "=", "tied"
    aside = ", ".join(filter(None, (row.aside, "reference" * (row is comparison.reference), standing)))
    name = printable(params_as_typed(row.params) or row.label)
    return f"{mark} {name}{f' ({aside})' if aside else ''}"


def _means(comparison: Comparison, row: Row, view: str, metrics: Sequence[str]) -> list[str]:
    """With several seeds, each has half of its 95% interval."""
    means = comparison.estimates(row, view) if len(row.scores(view)) > 1 else {}
    margins = {metric: f" ±{mean.margin:.1f}" for metric, mean in means.items() if mean.interval}
    figures = _figures(row.means(view), metrics)
    return [figure + margins.get(metric, "") for metric, figure in zip(metrics, figures, strict=True)]


def _floors(comparison: Comparison, view: str, metrics: Sequence[str]) -> Grid:
    floors = comparison.floor_values(view).items()
    return [[f"  floor: {name}", *_figures(each, metrics)] for name, each in floors if each.keys() & metrics]


def _figures(values: Mapping[str, float | None], keys: Sequence[str]) -> list[str]:
    return ["-" if values.get(key) is None else f"{values[key]:.2f}" for key in keys]


def _corner(comparison: Comparison, name: str) -> str:
    return f"{name} (synthetic corpus)" if comparison.run.corpus["synthetic"] else name
