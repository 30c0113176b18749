"""The grid of loss weights: Table 7 of Nishimura et al., and the validation figure of every cell."""

from collections.abc import Iterator
from itertools import product

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle

from stepweave.reports.comparison import Comparison
from stepweave.reports.document import BEST, DASH, Block, Cell, Figure, Line, Table
from stepweave.reports.exhibits.score_tables import objective_cell
from stepweave.reports.labels import LAMBDAS, on_corpus, params_name, value_name
from stepweave.reports.plotting import GREY, canvas, drawable
from stepweave.reports.rows import Row, has_range
from stepweave.settings.values import Value

_DOWN, _ACROSS, _PANEL = LAMBDAS
_MOST_PANELS = 18


def lambda_grid(comparison: Comparison) -> Iterator[Block]:
    if not all(isinstance(comparison.run.space.get(key), list) for key in LAMBDAS) or has_range(
        comparison.run
    ):
        return
    if comparison.run.folds:  # a pick over all folds would have seen every test split
        return
    grids: dict[str, list[Row]] = {}
    for setting in comparison.settings:
        if any(setting.params.get(key) is not None for key in LAMBDAS):
            others = {key: value for key, value in setting.params.items() if key not in LAMBDAS}
            name = params_name({"model": setting.effective.get("model")} | others)
            grids.setdefault(name, []).append(setting)
    if grids:
        yield _table(comparison, grids)
    whole = {name: grid for name, grid in grids.items() if all(None not in _weights(each) for each in grid)}
    if whole:
        yield _figure(comparison, whole)


def _weights(setting: Row) -> tuple[Value, ...]:
    return tuple(setting.params.get(key) for key in LAMBDAS)


def _pick(comparison: Comparison, grid: list[Row]) -> Row | None:
    return next((row for row in comparison.ranked if row in grid), None)


def _table(comparison: Comparison, grids: dict[str, list[Row]]) -> Table:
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


def _figure(comparison: Comparison, grids: dict[str, list[Row]]) -> Figure:
    downs, acrosses, layers = (comparison.run.space[key] for key in LAMBDAS)
    panels = list(product(grids, layers))
    caption = (
        f"The mean validation {comparison.objective_name} of each setting. Within a generator, darker is "
        f"better and {BEST} is the best. A hatched cell was pruned after the epoch shown."
    )
    if len(panels) > _MOST_PANELS:
        caption += f" Only the first {_MOST_PANELS} of {len(panels)} panels are drawn."
    with canvas("lambdas", min(len(panels), _MOST_PANELS), height=0.9 + 0.42 * len(downs)) as sheet:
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
