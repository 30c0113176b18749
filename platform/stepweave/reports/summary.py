"""The table that the terminal shows when a study ends."""

from collections.abc import Mapping, Sequence

from rich.cells import cell_len, set_cell_size

from stepweave.evaluation.scores import Scores
from stepweave.reports.escaping import printable
from stepweave.reports.labels import params_as_typed
from stepweave.reports.study import Setting, Study, mean_of, seeds_of
from stepweave.runs.records import Run

_WIDTH = 99
_GAP = 2
_FEWEST_SCORES = 2
# In the order shown, each with its rank when there is no room for all.
_HEADLINES = {
    "bleu1": 5,
    "bleu4": 0,
    "rouge_l": 1,
    "cider": 6,
    "meaning": 2,
    "grounding": 3,
    "tree_steps": 4,
    "tree_total": 7,
}


def summary(record: Run) -> tuple[list[str], list[list[str]]]:
    """The header and the rows: a few test scores with their intervals, and the floors below."""
    study = Study(record)
    wanted = sorted(study.scored(_HEADLINES), key=_HEADLINES.__getitem__)
    cells = {row: _cells(row.runs("test"), wanted) for row in study.table_rows}
    while True:
        lines = _lines(study, [metric for metric in _HEADLINES if metric in wanted], cells)
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        room = _WIDTH - sum(width + _GAP for width in widths[1:])
        if widths[0] <= room or len(wanted) <= _FEWEST_SCORES:
            header, *rows = ([_cut(label, room), *cells] for label, *cells in lines)
            return header, rows
        wanted.pop()


def short_verdict(record: Run) -> list[str]:
    """On the few scores that a terminal has room for. The report has all."""
    from stepweave.reports.exhibits.swapped import (
        gain_from_looking,
        swapped_results,
    )  # scipy would slow a dry run
    from stepweave.reports.results import Column, work_out
    from stepweave.reports.verdict import EXPLAINED, verdict

    study = Study(record)
    if not (row := study.headline):
        return []
    results = work_out(study, "", [row], [Column("test", metric) for metric in study.scored(EXPLAINED)])
    swapped = swapped_results(study)
    return [*verdict(study, [results], "main score"), *(gain_from_looking(swapped, row) if swapped else ())]


def _lines(study: Study, metrics: list[str], cells: Mapping[Setting, Mapping[str, str]]) -> list[list[str]]:
    corner = "setting (synthetic corpus)" if study.record.corpus["synthetic"] else "setting"
    lines = [[corner, "seeds", f"val {study.record.select}", *metrics]]
    for row in study.table_rows:
        if row.having("finished"):
            figures = [_objective(row, study), *(cells[row][metric] for metric in metrics)]
        else:
            figures = ["failed"] * (1 + len(metrics))
        lines.append([_label(row, study), seeds_of(row), *figures])
    for name, scores in study.floors("test").items():
        if scores.values.keys() & metrics:
            lines.append([f"  floor: {name}", "", "", *_cells([scores], metrics).values()])
    return lines


def _label(row: Setting, study: Study) -> str:
    mark, standing = " ", ""
    if row.best:
        mark, standing = "*", "" if row is study.chosen else "best"
    elif row in study.tied_with_best:
        mark, standing = "=", "tied"
    aside = ", ".join(filter(None, (row.aside, standing)))
    name = printable(params_as_typed(row.params) or row.label)
    return f"{mark} {name}{f' ({aside})' if aside else ''}"


def _objective(row: Setting, study: Study) -> str:
    if row.objective is None:
        return "-"
    is_tree_loss = row.tree_only and study.record.select == "loss"
    return f"{'tree ' if is_tree_loss else ''}{row.objective:.3f}"


def _cells(runs: Sequence[Scores], metrics: list[str]) -> dict[str, str]:
    """Each mean and, with several seeds, half of its 95% interval."""
    from stepweave.evaluation.significance import estimate  # scipy would slow a dry run

    means = {metric: mean for metric in metrics if (mean := mean_of(runs, metric)) is not None}
    cells = dict.fromkeys(metrics, "-") | {metric: f"{mean:.2f}" for metric, mean in means.items()}
    if means and len(runs) > 1:
        for metric, each in estimate(runs, means).items():
            cells[metric] += f" ±{each.interval[1] - each.mean:.1f}"
    return cells


def _cut(label: str, width: int) -> str:
    return label if cell_len(label) <= width else f"{set_cell_size(label, width - 1)}…"
