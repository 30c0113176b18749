"""Figures of test scores: by setting, along one numeric key, and by hidden photo."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.axes import Axes

from stepweave.evaluation.scores import METRICS
from stepweave.reports.comparison import Comparison
from stepweave.reports.document import BEST, Figure
from stepweave.reports.exhibits.score_tables import POSITIONS, hidden_positions
from stepweave.reports.floors import kind_of
from stepweave.reports.labels import ENTITIES, key_name, metric_name, params_name, value_name
from stepweave.reports.means import Mean, ScoreTable
from stepweave.reports.plotting import COLOURS, GREY, canvas, drawable, legend_label, pens
from stepweave.reports.rows import Row, has_range
from stepweave.reports.tables import hidden_views
from stepweave.settings.values import Value

_MEANS, _FLOORS = "Means over seeds with 95% intervals", "Grey lines are the floors."
_FLOOR_DASHES = {
    "random_text": (0, (5, 3)),
    "nearest_photo": (0, (7, 2, 1, 2)),
    "constant_text": (0, (1, 1)),
    "without_photos": "solid",
}
_NAME_WIDTH = 30  # letters
_LINE_KEYS = ("model", "variant")
_ENTITY_METRICS = [
    f"{entity}_{metric}" for entity in ENTITIES for metric in ("bleu1", "bleu2", "bleu3", "bleu4", "rouge_l")
]
_UNBOUNDED = ("cider", "length", "repetition")
_LOG_FROM = 20  # the ratio of the largest value to the smallest


def overview(comparison: Comparison, metrics: Sequence[str], most: int) -> Iterator[Figure]:
    """The scores of at most that many rows, with their intervals."""
    rows, caption = comparison.table_rows, f"{_MEANS}. {_FLOORS}"
    if not metrics:
        return
    if len(rows) > most:
        rivals = {rival.name for rival in comparison.rivals}
        first = [row for row in rows if row.best or row.name in rivals]
        kept = list(dict.fromkeys([*first, *comparison.ranked, *rows]))[:most]
        caption += f" Only {most} of the {len(rows)} rows are drawn, and test scores had no say in which."
        rows = [row for row in rows if row in kept]
    pen_of, labels = pens(row.group for row in rows), list(map(_row_label, rows))
    height = 0.7 + len(rows) * (0.22 + 0.14 * max(label.count("\n") for label in labels))
    with canvas("overview", len(metrics), 4 if len(metrics) % 4 == 0 else 3, height) as sheet:
        sheet.shares_rows = True
        for panel, metric in zip(sheet.panels, metrics, strict=True):
            for place, row in enumerate(rows):
                if mean := comparison.estimates(row, "test").get(metric):
                    panel.errorbar(mean.value, place, xerr=mean.margin, elinewidth=1, **pen_of[row.group])
            for value, pen in _floor_lines(comparison, metric):
                panel.axvline(value, **pen)
            panel.set_yticks(range(len(rows)), labels)
            panel.set(title=metric_name(metric), ylim=(len(rows) - 0.4, -0.6))
            panel.set_xlim(_possible(metric, panel.get_xlim()))
            panel.locator_params(axis="x", nbins=4)
            panel.tick_params(axis="y", length=0)
            panel.grid(axis="x")
        figure = sheet.finish(comparison.run, "Test scores at a glance", caption)
    yield figure


def sweep(comparison: Comparison, metrics: Sequence[str]) -> Iterator[Figure]:
    """Scores along the only key that varies, if it is a number."""
    if (key := _swept_key(comparison)) and metrics:
        source = " After Figure 6 of Nishimura et al." if key == "tau" else ""
        yield _sweep(comparison, key, metrics, "sweep", "Test scores", source)


def entity_sweep(comparison: Comparison) -> Iterator[Figure]:
    metrics = comparison.scored(_ENTITY_METRICS)
    above_0 = [m for m in metrics if any(row.means("test").get(m, 0) >= 0.005 for row in comparison.rows)]
    if _swept_key(comparison) == "labeled_ratio" and above_0:
        more = " Scores that are 0 for every setting are left out." if above_0 != metrics else ""
        more += " After Figure 5 of Nishimura et al."
        yield _sweep(comparison, "labeled_ratio", above_0, "entities", "Ingredient and action scores", more)


def hidden_figure(comparison: Comparison, table: ScoreTable, wanted: Sequence[str]) -> Iterator[Figure]:
    rows, positions = [row for row in table.rows if row.finished], hidden_positions(table)
    own = dict.fromkeys(column.metric for column in table.columns)
    if not (metrics := comparison.scored(wanted or own, hidden_views(comparison)[0])):
        return
    caption = f"{_MEANS}. {_FLOORS} {POSITIONS}"
    if len(rows) > len(COLOURS):
        rows = sorted(rows, key=lambda row: not row.best)[: len(COLOURS)]
        caption += f" Only the best setting and the first {len(rows) - 1} others are drawn."
    pen_of, floors = pens(row.name for row in rows), list(map(comparison.floor_values, positions))
    with canvas("hidden", len(metrics), columns=2 if len(metrics) == 4 else 3) as sheet:
        for panel, metric in zip(sheet.panels, metrics, strict=True):
            for index, row in enumerate(rows):
                shift = (index - (len(rows) - 1) / 2) * 0.06
                means = (comparison.estimates(row, view).get(metric) for view in positions)
                points = [(place + shift, mean) for place, mean in enumerate(means)]
                _plot_means(panel, points, row.name, pen_of[row.name])
            for floor in (name for name, values in floors[0].items() if metric in values):
                levels = [each.get(floor, {}).get(metric, math.nan) for each in floors]
                panel.plot(levels, **_floor_pen(floor))
            panel.set_xticks(range(len(positions)), list(positions.values()))
            panel.set(title=metric_name(metric), xlabel="hidden photo")
            panel.set_ylim(_possible(metric, panel.get_ylim()))
        figure = sheet.finish(comparison.run, "Test scores by hidden photo", caption)
    yield figure


def _swept_key(comparison: Comparison) -> str | None:
    space = comparison.run.space
    keys = [key for key in space if key not in _LINE_KEYS and len(space[key]) > 1]
    is_sweep = not has_range(comparison.run) and len(keys) == 1 and any(map(_is_number, space[keys[0]]))
    return keys[0] if is_sweep else None


def _sweep(
    comparison: Comparison, key: str, metrics: Sequence[str], name: str, subject: str, more: str
) -> Figure:
    places, scale = _places(key, comparison.run.space[key])
    ticks = [drawable(value_name(key, value)) for value in places]
    columns = 5 if len(metrics) == len(_ENTITY_METRICS) else 2 if len(metrics) == 4 else 3
    tilt = 45 if sum(len(tick) + 1 for tick in ticks) > 75 / max(3, columns) else 0
    with canvas(name, len(metrics), columns, 2.9 if len(metrics) <= columns else 2.3) as sheet:
        for panel, metric in zip(sheet.panels, metrics, strict=True):
            _draw_sweep(panel, comparison, metric, key, places)
            panel.set_xticks(list(places.values()), ticks, rotation=tilt)
            panel.set(title=metric_name(metric), xlabel=drawable(key_name(key)))
        caption = f"{_MEANS}{scale}."
        if any(row.params.get(key) is None for row in comparison.rows):
            caption += f" Dotted lines are the models that {key_name(key)} does not affect."
        caption += f" {_FLOORS}"
        if any(not row.finished for row in comparison.settings):
            caption += " A gap is a setting that failed or was pruned."
        return sheet.finish(comparison.run, f"{subject} by {key_name(key)}", caption + more)


def _row_label(row: Row) -> str:
    name = f"{BEST} " * row.best + drawable(row.name, 3 * _NAME_WIDTH)
    name = name if row.finished else f"{name} (failed)"
    # A line breaks between two keys, and not between a key and its value.
    return textwrap.fill(name.replace(" = ", "\0=\0"), _NAME_WIDTH).replace("\0", " ")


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
    panel.set_ylim(_possible(metric, panel.get_ylim()))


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


def _possible(metric: str, limits: tuple[float, float]) -> tuple[float, float]:
    """Axis limits that leave out the part of an interval that the score cannot reach."""
    if metric not in METRICS:  # a plugin's
        return limits
    low, high = max(limits[0], 0), min(limits[1], math.inf if metric in _UNBOUNDED else 100)
    room = 0.04 * (high - low)
    return low - room, high + room
