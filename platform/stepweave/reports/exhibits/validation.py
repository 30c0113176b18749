"""What validation showed: learning curves, the grid of loss weights, and the course of a sampled search."""

import math
import warnings
from collections.abc import Iterator
from itertools import accumulate, product
from typing import Any

import optuna
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from stepweave.reports.comparison import Comparison
from stepweave.reports.document import BEST, DASH, Block, Cell, Figure, Line, Remark, Table
from stepweave.reports.exhibits.score_tables import objective_cell
from stepweave.reports.labels import LAMBDAS, count, key_name, listing, on_corpus, params_name, value_name
from stepweave.reports.plotting import COLOURS, GREY, canvas, drawable, legend_label, pens
from stepweave.reports.rows import Row, has_range
from stepweave.runs.records import TrialResult
from stepweave.settings.values import Value

_MOST_CURVES, _MOST_GRIDS = 12, 18  # panels
_DOWN, _ACROSS, _PANEL = LAMBDAS
_FEWEST_SETTINGS = 10
_TOP = 0.25  # the share of the settings that count as the best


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
    caption += _if_cut(len(panels), _MOST_CURVES)
    pen_of = _pens(comparison)
    columns = 2 if len(panels) == 4 else 4 if comparison.settings[0].group else 3
    with canvas("curves", min(len(panels), _MOST_CURVES), columns, height=2.1) as sheet:
        for panel, (title, lines) in zip(sheet.panels, panels.items(), strict=False):
            for setting, trial, series in lines:
                values = {row["epoch"]: row[series] for row in trial.history if series in row}
                epochs = list(values)
                if trial.status == "finished":
                    marker, marked = "o", [epoch == trial.kept_epoch for epoch in epochs]
                else:
                    marker, marked = "x", [epoch == epochs[-1] for epoch in epochs]
                pen: dict[str, Any] = pen_of[setting] | {"linewidth": 1, "markersize": 3.5, "marker": marker}
                panel.plot(epochs, list(values.values()), markevery=marked, **pen)
            panel.set(title=drawable(title), xlabel="epoch")
            panel.locator_params(axis="x", integer=True, min_n_ticks=1)
            panel.grid(axis="y")
        figure = sheet.finish(comparison.run, "Learning curves", caption)
    yield figure


def _if_cut(panels: int, most: int) -> str:
    return f" Only the first {most} of {panels} panels are drawn." if panels > most else ""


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


def lambda_grid(comparison: Comparison) -> Iterator[Block]:
    """Table 7 of Nishimura et al., and the validation figure of every cell."""
    run = comparison.run
    # With folds, a pick over all of them would have seen every test split.
    if run.folds or has_range(run) or not run.space.keys() >= LAMBDAS.keys():
        return
    grids: dict[str, list[Row]] = {}
    for setting in comparison.settings:
        if any(setting.params.get(key) is not None for key in LAMBDAS):
            others = {key: value for key, value in setting.params.items() if key not in LAMBDAS}
            name = params_name({"model": setting.effective.get("model")} | others)
            grids.setdefault(name, []).append(setting)
    if grids:
        yield _best_weights(comparison, grids)
    whole = {name: grid for name, grid in grids.items() if all(None not in _weights(each) for each in grid)}
    if whole:
        yield _grid_figure(comparison, whole)


def _weights(setting: Row) -> tuple[Value, ...]:
    return tuple(setting.params.get(key) for key in LAMBDAS)


def _pick(comparison: Comparison, grid: list[Row]) -> Row | None:
    return next((row for row in comparison.ranked if row in grid), None)


def _best_weights(comparison: Comparison, grids: dict[str, list[Row]]) -> Table:
    rows = []
    for name, grid in grids.items():
        finished = Cell(f"{sum(bool(each.having('finished')) for each in grid)} of {len(grid)}")
        if pick := _pick(comparison, grid):
            cells = [Cell(DASH if weight is None else value_name("", weight)) for weight in _weights(pick)]
            rows.append(Line(name, [*cells, objective_cell(comparison, pick), Cell(pick.seeds), finished]))
        else:
            rows.append(Line(name, [*[Cell(DASH, style="hole")] * 5, finished]))
    caption = (
        f"The loss weights with the best mean validation {comparison.objective_name} among the settings that "
        f"finished, on {on_corpus(comparison.run)}. After Table 7 of Nishimura et al."
    )
    header = [*LAMBDAS.values(), f"Val. {comparison.objective_name}", "Seeds", "Settings finished"]
    return Table("lambdas", "Best loss weights", caption, "Generator", header, rows)


def _grid_figure(comparison: Comparison, grids: dict[str, list[Row]]) -> Figure:
    downs, acrosses, layers = (comparison.run.space[key] for key in LAMBDAS)
    panels = list(product(grids, layers))
    caption = (
        f"The mean validation {comparison.objective_name} of each setting. Within a generator, darker is "
        f"better and {BEST} is the best. A hatched cell was pruned after the epoch shown."
    )
    caption += _if_cut(len(panels), _MOST_GRIDS)
    with canvas("lambdas", min(len(panels), _MOST_GRIDS), height=0.9 + 0.42 * len(downs)) as sheet:
        for panel, (name, layer) in zip(sheet.panels, panels, strict=False):
            grid = grids[name]
            at = {_weights(each): each for each in grid}
            figures = [comparison.badness(each.objective) for each in grid if each.objective is not None]
            scale = Normalize(min(figures, default=0), max(figures, default=1))
            pick = _pick(comparison, grid)
            for (y, down), (x, across) in product(enumerate(downs), enumerate(acrosses)):
                if setting := at.get((down, across, layer)):
                    _draw_cell(panel, (x, y), comparison, setting, scale, setting is pick)
            panel.set(xlim=(-0.5, len(acrosses) - 0.5), ylim=(len(downs) - 0.5, -0.5))
            panel.set(xlabel=LAMBDAS[_ACROSS], ylabel=LAMBDAS[_DOWN], frame_on=False)
            panel.set_title(drawable(f"{name}, {params_name({_PANEL: layer})}"))
            panel.set_xticks(range(len(acrosses)), [value_name(_ACROSS, each) for each in acrosses])
            panel.set_yticks(range(len(downs)), [value_name(_DOWN, each) for each in downs])
            panel.tick_params(length=0)
        return sheet.finish(comparison.run, "The grid of loss weights", caption)


def _draw_cell(
    panel: Axes, at: tuple[int, int], comparison: Comparison, setting: Row, scale: Normalize, picked: bool
) -> None:
    box = Rectangle((at[0] - 0.48, at[1] - 0.47), 0.96, 0.94, linewidth=0)
    if setting.objective is not None:
        darkness = 0.85 - 0.7 * float(scale(comparison.badness(setting.objective)))
        box.set_facecolor(colormaps["Blues"](darkness))
        mark = f"{BEST} " if picked else ""
        text, ink = f"{mark}{setting.objective:.3f}", "white" if darkness > 0.55 else "black"
    elif pruned := setting.having("pruned"):
        box.set(facecolor="#f7f8f9", edgecolor="#dfe2e6", hatch="////")
        text, ink = f"pruned\nepoch {len(pruned[0].history)}", GREY
    else:
        box.set_facecolor("#fbe3e0")
        text, ink = "failed", "#a3261a"
    panel.add_patch(box)
    panel.text(*at, text, ha="center", va="center", color=ink, size=8.5)


def sampled_search(comparison: Comparison) -> Iterator[Block]:
    """The objective by trial, and how much each key mattered."""
    if not (comparison.run.sampled or has_range(comparison.run)):
        return
    if comparison.run.folds:
        yield Remark("Each fold had a search of its own. The file optuna.db holds them all.")
        return
    # The sampler saw only the first seed of each setting.
    firsts = [each for each in comparison.run.trials if each.seed == comparison.run.seeds[0]]
    firsts = [each for each in firsts if not each.baseline and each.params.get("model") != "tree_only"]
    measured = [trial for trial in firsts if _objective(trial) is not None]
    if measured:
        yield _progress(comparison, firsts)
    yield _importance(comparison, measured)


def _objective(trial: TrialResult) -> float | None:
    usable = trial.status != "failed" and trial.objective is not None and math.isfinite(trial.objective)
    return trial.objective if usable else None


def _progress(comparison: Comparison, trials: list[TrialResult]) -> Figure:
    points: dict[str, dict[int, float]] = {"finished": {}, "pruned": {}}
    for number, trial in enumerate(trials, start=1):
        if (objective := _objective(trial)) is not None:
            points[trial.status][number] = objective
    with canvas("search", 1, height=2.8) as sheet:
        (panel,) = sheet.panels
        if finished := points["finished"]:
            best = list(accumulate(finished.values(), min if comparison.run.minimises else max))
            edges = [*finished, len(trials)]
            panel.step(edges, [*best, best[-1]], where="post", color=COLOURS[1], label="best so far")
            panel.plot(list(finished), list(finished.values()), "o", color=COLOURS[0], label="finished")
        if pruned := points["pruned"]:
            panel.plot(list(pruned), list(pruned.values()), "o", color=GREY, fillstyle="none", label="pruned")
        for number, trial in enumerate(trials, start=1):
            if trial.status == "failed":
                panel.axvline(number, color="#a3261a", linestyle=":", linewidth=1, label="failed")
        panel.set(xlabel="setting, in the order tried", ylabel=f"validation {comparison.objective_name}")
        panel.locator_params(axis="x", integer=True, nbins=10)
        panel.grid(axis="y")
        caption = "The first seed of each setting. A pruned trial shows the best that it had reached."
        return sheet.finish(comparison.run, "The objective by trial", caption)


def _importance(comparison: Comparison, trials: list[TrialResult]) -> Block:
    space = comparison.run.space
    varied = [key for key in space if len({trial.params.get(key) for trial in trials} - {None}) > 1]
    keys = [key for key in varied if all(trial.params.get(key) is not None for trial in trials)]
    omitted = "Parameter importance is omitted:"
    if len(trials) < _FEWEST_SETTINGS:
        return Remark(
            f"{omitted} it needs {_FEWEST_SETTINGS} settings with a validation figure, not {len(trials)}."
        )
    if len(keys) < 2:
        return Remark(f"{omitted} it needs two keys that vary and that affect every trial.")
    if len({trial.objective for trial in trials}) == 1:
        return Remark(f"{omitted} every setting has the same validation figure.")

    shares = importances(comparison, trials, keys)
    caption = (
        f"Each key's share in what sets the best {_TOP:.0%} of {count(len(trials), 'setting')} apart, by "
        f"validation {comparison.objective_name} on the first seed (Optuna's PED-ANOVA). A pruned trial "
        "counts with the best that it had reached. Few trials give only a rough guide."
    )
    if left_out := [key_name(key) for key in space if key not in keys]:
        caption += f" Left out, as they do not vary or do not affect every trial: {listing(left_out)}."
    with canvas("importance", 1, height=0.4 + 0.3 * len(shares)) as sheet:
        (panel,) = sheet.panels
        bars = panel.barh(range(len(shares)), list(shares.values()), height=0.6, color=COLOURS[0])
        panel.bar_label(bars, fmt="%.2f", padding=3)
        panel.set_yticks(range(len(shares)), [drawable(key_name(key)) for key in shares])
        panel.set(xlim=(0, 1.08), xlabel="importance")
        panel.invert_yaxis()
        return sheet.finish(comparison.run, "Parameter importance", caption)


def importances(comparison: Comparison, trials: list[TrialResult], keys: list[str]) -> dict[str, float]:
    """Shares that sum to 1, the largest first."""
    distributions = {key: _distribution(comparison.run.space[key]) for key in keys}
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)  # it would announce the study
    replay = optuna.create_study(direction="minimize" if comparison.run.minimises else "maximize")
    optuna.logging.set_verbosity(verbosity)
    for each in trials:
        params = {key: each.params[key] for key in keys}
        replay.add_trial(
            optuna.create_trial(params=params, distributions=distributions, value=each.objective)
        )
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=_TOP)
        return optuna.importance.get_param_importances(replay, evaluator=evaluator)


def _distribution(values: Any) -> BaseDistribution:
    if isinstance(values, dict):
        return FloatDistribution(values["low"], values["high"], log=values.get("log", False))
    return CategoricalDistribution(values)
