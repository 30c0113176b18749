"""Learning curves."""

from collections.abc import Iterator
from typing import Any

from stepweave.reports.document import Block
from stepweave.reports.plotting import COLOURS, GREY, canvas, drawable, legend_label, pens
from stepweave.reports.study import Setting, Study
from stepweave.runs.records import TrialResult

_MOST_PANELS = 12


def learning_curves(study: Study) -> Iterator[Block]:
    panels: dict[str, list[tuple[Setting, TrialResult, str]]] = {}
    for setting in study.settings:
        for trial in setting.trained:
            for series in _series(study, setting, trial):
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
    pen_of = _pens(study)
    columns = 2 if len(panels) == 4 else 4 if study.settings[0].group else 3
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
        figure = sheet.finish(study, "Learning curves", caption)
    yield figure


def _series(study: Study, setting: Setting, trial: TrialResult) -> list[str]:
    """With panels for each generator, there is room for the main losses only."""
    recorded = dict.fromkeys(key for row in trial.history for key in row)
    main = ["val/loss", f"val/{study.record.select}", "train/tree" if setting.tree_only else "train/text"]
    others = [] if setting.group else [key for key in recorded if key.startswith("train/")]
    return [key for key in dict.fromkeys([*main, *others]) if key in recorded]


def _pens(study: Study) -> dict[Setting, dict[str, Any]]:
    """A colour for each setting or, when there are too many, one for the best alone."""
    by_label = pens(setting.label for setting in study.settings)
    if len(by_label) <= len(COLOURS):
        return {
            each: {"color": by_label[each.label]["color"], "alpha": 0.85, "label": legend_label(each.label)}
            for each in study.settings
        }
    return {
        each: {"color": COLOURS[1], "zorder": 3, "label": legend_label(f"best: {each.name}")}
        if each.best
        else {"color": GREY, "alpha": 0.35, "label": "other settings"}
        for each in study.settings
    }
