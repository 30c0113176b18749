"""Figures of test scores: by setting, along one numeric key, and by hidden photo."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.axes import Axes

from stepweave.reports.comparison import Comparison
from stepweave.reports.document import BEST, Figure
from stepweave.reports.exhibits.score_tables import POSITIONS, hidden_positions
from stepweave.reports.floors import kind_of
from stepweave.reports.labels import ENTITIES, key_name, metric_name, params_name, value_name
from stepweave.reports.means import Column, Mean, ScoreTable
from stepweave.reports.plotting import COLOURS, GREY, canvas, drawable, legend_label, pens
from stepweave.reports.rows import Row, has_range
from stepweave.settings.values import Value

_MEANS, _FLOORS = "Means over seeds with 95% intervals", "Grey lines are the floors."
_FLOOR_DASHES = {
    "random_text": (0, (5, 3)),
    "nearest_photo": (0, (7, 2, 1, 2)),
    "constant_text": (0, (1, 1)),
    "without_photos": "solid",
}
_MOST_ROWS, _MOST_PANELS = 40, 4  # of the overview
_LINE_KEYS = ("model", "variant")
_ENTITY_METRICS = [
    f"{entity}_{metric}" for entity in ENTITIES for metric in ("bleu1", "bleu2", "bleu3", "bleu4", "rouge_l")
]
_PAPER = {"labeled_ratio": "Figure 5", "tau": "Figure 6"}
_LOG_FROM = 20  # the ratio of the largest value to the smallest


def overview(comparison: Comparison) -> Iterator[Figure]:
    """Every setting's main scores with their intervals, for a study that has no figure of its own."""
    metrics, rows = comparison.main[:_MOST_PANELS], comparison.table_rows
    if not metrics or len(rows) > _MOST_ROWS:
        return
    pen_of = pens(row.group for row in rows)
    with canvas("overview", len(metrics), len(metrics), height=0.7 + 0.2 * len(rows)) as sheet:
        for panel, metric in zip(sheet.panels, metrics, strict=True):
            for place, row in enumerate(rows):
                if mean := comparison.estimates(row, "test").get(metric):
                    panel.errorbar(mean.value, place, xerr=mean.margin, elinewidth=1, **pen_of[row.group])
            for value, pen in _floor_lines(comparison, metric):
                panel.axvline(value, **pen)
            panel.set(title=metric_name(metric), ylim=(len(rows) - 0.4, -0.6), yticks=[])
            panel.set_xlim(_fit_percent(panel.get_xlim()))
            panel.locator_params(axis="x", nbins=4)
            panel.grid(axis="x")
        sheet.panels[0].set_yticks(range(len(rows)), list(map(_row_label, rows)))
        figure = sheet.finish(comparison.run, "Test scores at a glance", f"{_MEANS}. {_FLOORS}")
    yield figure


def sweep(comparison: Comparison) -> Iterator[Figure]:
    """Scores along the only key that varies, if it is a number: Figures 5 and 6 of Nishimura et al."""
    space = comparison.run.space
    keys = [key for key in space if key not in _LINE_KEYS and len(space[key]) > 1]
    if has_range(comparison.run) or len(keys) != 1 or not any(map(_is_number, space[keys[0]])):
        return
    key = keys[0]
    entity_metrics = comparison.scored(_ENTITY_METRICS) if key == "labeled_ratio" else []
    if not (metrics := entity_metrics or comparison.main):
        return
    places, scale = _places(key, space[key])
    with canvas("sweep", len(metrics), columns=5 if entity_metrics else 3) as sheet:
        for panel, metric in zip(sheet.panels, metrics, strict=True):
            _draw_sweep(panel, comparison, metric, key, places)
            panel.set_xticks(list(places.values()), [drawable(value_name(key, value)) for value in places])
            panel.set(title=metric_name(metric), xlabel=drawable(key_name(key)))
        caption = f"{_MEANS}{scale}."
        if any(row.params.get(key) is None for row in comparison.rows):
            caption += f" Dotted lines are the models that {key_name(key)} does not affect."
        caption += f" {_FLOORS}"
        if any(not row.finished for row in comparison.settings):
            caption += " A gap is a setting that failed or was pruned."
        if key in _PAPER:
            caption += f" After {_PAPER[key]} of Nishimura et al."
        figure = sheet.finish(comparison.run, f"Test scores by {key_name(key)}", caption)
    yield figure


def hidden_figure(comparison: Comparison, table: ScoreTable) -> Figure:
    rows, positions = list(table.rows), hidden_positions(table)
    metrics = list(dict.fromkeys(column.metric for column in table.columns))
    caption = f"{_MEANS}. {_FLOORS} {POSITIONS}"
    if len(rows) > len(COLOURS):
        rows = sorted(rows, key=lambda row: not row.best)[: len(COLOURS)]
        caption += f" Only the best setting and the first {len(rows) - 1} others are drawn."
    pen_of = pens(row.name for row in rows)
    with canvas("hidden", len(metrics), columns=2 if len(metrics) == 4 else 3) as sheet:
        for panel, metric in zip(sheet.panels, metrics, strict=True):
            columns = [Column(view, metric) for view in positions]
            for index, row in enumerate(rows):
                shift = (index - (len(rows) - 1) / 2) * 0.06
                points = [(at + shift, table.means.get((row, column))) for at, column in enumerate(columns)]
                _plot_means(panel, points, row.name, pen_of[row.name])
            for floor, values in table.floors.items():
                panel.plot([values.get(column, math.nan) for column in columns], **_floor_pen(floor))
            panel.set_xticks(range(len(positions)), list(positions.values()))
            panel.set(title=metric_name(metric), xlabel="hidden photo", ylim=_fit_percent(panel.get_ylim()))
        return sheet.finish(comparison.run, "Test scores by hidden photo", caption)


def _row_label(row: Row) -> str:
    name = f"{BEST} {drawable(row.name)}" if row.best else drawable(row.name)
    return name if row.finished else f"{name} (failed)"


def _is_number(value: Value) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _places(key: str, values: Sequence[Value]) -> tuple[dict[Value, float], str]:
    """Where each value stands on the axis, and what the caption must say of that. Words follow numbers."""
    numbers = sorted(value for value in values if isinstance(value, int | float))
    if key == "labeled_ratio":
        places, scale = [float(index) for index in range(len(numbers))], "; the ratios are evenly spaced"
    elif numbers[0] > 0 and (key == "tau" or numbers[-1] / numbers[0] >= _LOG_FROM):
        places, scale = [math.log10(number) for number in numbers], ", on a log axis"
    else:
        places, scale = [float(number) for number in numbers], ""
    step = (places[-1] - places[0]) / 3 or 1
    words = [value for value in values if not _is_number(value)]
    places += [places[-1] + step * (index + 1) for index in range(len(words))]
    return dict(zip([*numbers, *words], places, strict=True)), scale


def _draw_sweep(
    panel: Axes, comparison: Comparison, metric: str, key: str, places: dict[Value, float]
) -> None:
    keys = [each for each in _LINE_KEYS if each == "model" or each in comparison.run.space]
    names = {
        row: params_name({each: row.effective.get(each) for each in keys}) or "model"
        for row in comparison.rows
    }
    pen_of, lines = pens(names.values()), dict[str, dict[Value, Mean]]()
    for row, name in names.items():
        if not (mean := comparison.estimates(row, "test").get(metric)):
            continue
        if row.params.get(key) is not None:
            lines.setdefault(name, {})[row.params[key]] = mean
        else:
            label = legend_label(f"{name}, {row.effective.get('variant')}" if row.baseline else name)
            panel.axhline(mean.value, color=pen_of[name]["color"], linestyle=":", label=label)

    width = max(places.values()) - min(places.values())
    for index, (name, means) in enumerate(lines.items()):
        shift = (index - (len(lines) - 1) / 2) * 0.018 * width  # so that error bars do not hide each other
        points: list[tuple[float, Mean | None]] = []
        for value, place in places.items():
            if not _is_number(value):  # no line leads to a word
                points.append((place, None))
            points.append((place + shift, means.get(value)))
        _plot_means(panel, points, name, pen_of[name])
    for level, pen in _floor_lines(comparison, metric):
        panel.axhline(level, **pen)
    room = 0.1 * width or 1
    panel.set_xlim(min(places.values()) - room, max(places.values()) + room)
    panel.autoscale(axis="y")  # again, as a level line inside the old limits does not move them
    panel.set_ylim(_fit_percent(panel.get_ylim()))


def _plot_means(
    panel: Axes, points: Sequence[tuple[float, Mean | None]], name: str, pen: dict[str, Any]
) -> None:
    """A line with error bars. None leaves a gap."""
    places = [place for place, _ in points]
    values = [mean.value if mean else math.nan for _, mean in points]
    margins = [mean.margin or 0.0 if mean else math.nan for _, mean in points]
    panel.plot(places, values, label=legend_label(name), **pen)
    panel.errorbar(places, values, margins, fmt="none", ecolor=pen["color"], elinewidth=0.9, alpha=0.55)
    panel.grid(axis="y", visible=True)


def _floor_lines(comparison: Comparison, metric: str) -> list[tuple[float, dict[str, Any]]]:
    floors = comparison.floor_values().items()
    return [(values[metric], _floor_pen(name)) for name, values in floors if metric in values]


def _floor_pen(floor: str) -> dict[str, Any]:
    dashes = _FLOOR_DASHES.get(kind_of(floor), (0, (2, 2)))
    return {"color": GREY, "linestyle": dashes, "linewidth": 1, "label": legend_label(f"floor: {floor}")}


def _fit_percent(limits: tuple[float, float]) -> tuple[float, float]:
    """Axis limits that leave out the part of an interval outside 0 to 100."""
    low, high = max(limits[0], 0), min(limits[1], 100)
    room = 0.04 * (high - low)
    return low - room, high + room
