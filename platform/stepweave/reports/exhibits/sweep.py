"""Scores along one numeric key: Figures 5 and 6 of Nishimura et al."""

import math
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes

from stepweave.reports.document import Block
from stepweave.reports.labels import ENTITIES, key_name, metric_name, params_name, value_name
from stepweave.reports.plotting import (
    canvas,
    drawable,
    fit_percent,
    floor_pen,
    legend_label,
    pens,
    plot_means,
)
from stepweave.reports.results import Column, Results, table_with
from stepweave.reports.study import Setting, Study
from stepweave.settings.values import Value

_LINE_KEYS = ("model", "variant")
_HEADLINES = ("bleu1", "bleu4", "rouge_l", "ingredient_rouge_l", "action_rouge_l", "tree_steps")
_ENTITY_METRICS = [
    f"{entity}_{metric}" for entity in ENTITIES for metric in ("bleu1", "bleu2", "bleu3", "bleu4", "rouge_l")
]
_PAPER = {"labeled_ratio": "Figure 5", "tau": "Figure 6"}
_LOG_FROM = 20  # the ratio of the largest value to the smallest


def sweep(study: Study, tables: Sequence[Results]) -> Iterator[Block]:
    space = study.record.space
    keys = [key for key in space if key not in _LINE_KEYS and len(space[key]) > 1]
    if study.has_range or len(keys) != 1 or not any(map(_is_number, space[keys[0]])):
        return
    key = keys[0]
    entity_metrics = study.scored(_ENTITY_METRICS) if key == "labeled_ratio" else []
    if not (metrics := entity_metrics or study.scored(_HEADLINES)):
        return
    places, scale = _places(key, space[key])
    with canvas("sweep", len(metrics), columns=5 if entity_metrics else 3) as sheet:
        for panel, metric in zip(sheet.panels, metrics, strict=True):
            column = Column("test", metric)
            _draw(panel, study, table_with(tables, column), column, key, places)
            panel.set_xticks(list(places.values()), [drawable(value_name(key, value)) for value in places])
            panel.set(title=metric_name(metric), xlabel=drawable(key_name(key)))
        caption = f"Means over seeds with 95% intervals{scale}."
        if any(row.params.get(key) is None for row in study.rows):
            caption += f" Dotted lines are the models that {key_name(key)} does not affect."
        caption += " Grey lines are the floors."
        if any(not row.having("finished") for row in study.settings):
            caption += " A gap is a setting that failed or was pruned."
        if key in _PAPER:
            caption += f" After {_PAPER[key]} of Nishimura et al."
        figure = sheet.finish(study, f"Test scores by {key_name(key)}", caption)
    yield figure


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


def _line_name(study: Study, row: Setting) -> str:
    keys = [key for key in _LINE_KEYS if key == "model" or key in study.record.space]
    return params_name({key: row.effective.get(key) for key in keys}) or "model"


def _draw(
    panel: Axes, study: Study, results: Results, column: Column, key: str, places: dict[Value, float]
) -> None:
    pen_of = pens(_line_name(study, row) for row in study.rows)
    lines: dict[str, dict[Value, Setting]] = {}
    for row in results.rows:
        name = _line_name(study, row)
        if row.params.get(key) is not None:
            lines.setdefault(name, {})[row.params[key]] = row
        elif result := results.cells.get((row, column)):
            label = legend_label(f"{name}, {row.effective.get('variant')}" if row.baseline else name)
            panel.axhline(result.mean, color=pen_of[name]["color"], linestyle=":", label=label)

    width = max(places.values()) - min(places.values())
    for index, (name, rows) in enumerate(lines.items()):
        shift = (index - (len(lines) - 1) / 2) * 0.018 * width  # so that error bars do not hide each other
        xs, points = [], []
        for value, place in places.items():
            if not _is_number(value):  # no line leads to a word
                xs.append(place)
                points.append((math.nan, math.nan))
            xs.append(place + shift)
            points.append(results.point(rows.get(value), column))
        plot_means(panel, xs, points, name, pen_of[name])
    for floor, values in results.floors.items():
        if column in values:
            panel.axhline(values[column], **floor_pen(floor))
    room = 0.1 * width or 1
    panel.set_xlim(min(places.values()) - room, max(places.values()) + room)
    panel.autoscale(axis="y")  # again, as a level line inside the old limits does not move them
    panel.set_ylim(fit_percent(panel.get_ylim()))
