"""Learning curves."""

from collections.abc import Iterator
from typing import Any

from stepweave.reports.comparison import Comparison
from stepweave.reports.document import Block
from stepweave.reports.plotting import COLOURS, GREY, canvas, drawable, legend_label, pens
from stepweave.reports.rows import Row
from stepweave.runs.records import TrialResult

_MOST_PANELS = 12


def learning_curves(comparison: Comparison) -> Iterator[Block]:
    panels: dict[str, list[tuple[Row, TrialResult, str]]] = {}
    for setting in comparison.settings:
        for trial in setting.trained:
            for series in _series(comparison, setting, trial):
                name = "val/loss (tree)" if setting.tree_only and series == "val/loss" else series
                title = f"{setting.group}: {name}" if setting.group else name
                panels.setdefault(title, []).append((setting, trial, series))
    if not panels:
        return
    caption = (
        "A line for each trial. A dot is the epoch that was kept, and a cross ends a pruned or failed trial."
    )
    if len(panels) > _MOST_PANELS:
        caption += f" Only the first {_MOST_PANELS} of {len(panels)} panels are drawn."
    pen_of = _pens(comparison)
    columns = 2 if len(panels) == 4 else 4 if comparison.settings[0].group else 3
    with canvas("curves", min(len(panels), _MOST_PANELS), columns, height=2.1) as sheet:
        for panel, (title, lines) in zip(sheet.panels, panels.items(), strict=False):
            for setting, trial, series in lines:
                values = {row["epoch"]: row[series] for row in trial.history if series in row}
                epochs = list(values)
                if trial.status == "finished":
                    marker, marked = (
                        "o",
                        [epochs.index(trial.kept_epoch)] if trial.kept_epoch in values else [],
                    )
                else:
                    marker, marked = "x", [len(epochs) - 1]
                pen: dict[str, Any] = {
                    "linewidth": 1,
                    "markersize": 3.5,
                    "marker": marker,
                    "markevery": marked,
                }
                panel.plot(epochs, list(values.values()), **pen, **pen_of[setting])
            panel.set(title=drawable(title), xlabel="epoch")
            panel.locator_params(axis="x", integer=True, min_n_ticks=1)
            panel.grid(axis="y")
        figure = sheet.finish(comparison.run, "Learning curves", caption)
    yield figure


def _series(comparison: Comparison, setting: Row, trial: TrialResult) -> list[str]:
    """With panels for each generator, there is room for the main losses only."""
    recorded = dict.fromkeys(key for row in trial.history for key in row)
    main = ["val/loss", f"val/{comparison.run.select}", "train/tree" if setting.tree_only else "train/text"]
    others = [] if setting.group else [key for key in recorded if key.startswith("train/")]
    return [key for key in dict.fromkeys([*main, *others]) if key in recorded]


def _pens(comparison: Comparison) -> dict[Row, dict[str, Any]]:
    """A colour for each setting or, when there are too many, one for the best alone."""
    by_label = pens(setting.label for setting in comparison.settings)
    if len(by_label) <= len(COLOURS):
        return {
            each: {"color": by_label[each.label]["color"], "alpha": 0.85, "label": legend_label(each.label)}
            for each in comparison.settings
        }
    return {
        each: {"color": COLOURS[1], "zorder": 3, "label": legend_label(f"best: {each.name}")}
        if each.best
        else {"color": GREY, "alpha": 0.35, "label": "other settings"}
        for each in comparison.settings
    }
