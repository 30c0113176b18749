"""The Markdown that MLflow shows at the top of a run."""

from collections.abc import Mapping
from typing import Any

from stepweave.evaluation.main_scores import main_scores
from stepweave.reports.comparison import Comparison
from stepweave.reports.document import Table
from stepweave.reports.escaping import markdown
from stepweave.reports.exhibits.score_tables import explain_floors, opening_table, span
from stepweave.reports.labels import leak_caption, metric_name
from stepweave.reports.terminal import Grid, settings_grid

_LONGEST = 4700  # characters, of the 5,000 that a tag holds
_WHERE = "Artifacts has the whole report, as report/report.html."


def describe(comparison: Comparison) -> str:
    # MLflow folds away all but four lines, so the first paragraph has the whole answer.
    sentences = []
    if comparison.headline and (means := comparison.headline.means("test")):
        sentences.append(f"Test: {_in_words(means)}.")
    for rival in (each for each in comparison.rivals[:1] if each.role != "floor"):
        leads = ((metric_name(metric), lead) for metric, lead in comparison.only_main(rival.leads).items())
        if figures := ", ".join(f"{name} {lead.delta:+z.1f} {span(lead.interval)}" for name, lead in leads):
            sentences.append(f"Over {rival.title}: {figures}.")
    leaks = leak_caption(comparison.run.corpus)
    opening = [f"**{markdown(each)}**" for each in comparison.choice[:1]]
    parts = [" ".join([*opening, *map(markdown, sentences + comparison.verdict[:1] + leaks)])]
    if table := opening_table(comparison):
        parts.append(" ".join([describe_table(table), *map(markdown, [*explain_floors(comparison), *leaks])]))
    if comparison.run.kind == "study":
        parts.append(_table(settings_grid(comparison), _LONGEST - sum(map(len, parts))))
    return "\n\n".join([*parts, _WHERE])


def describe_table(table: Table) -> str:
    rows = [[row.label, *(f"{cell.text} {cell.interval}" for cell in row.cells)] for row in table.rows]
    return f"{_table([[table.corner, *table.header], *rows])}\n\n{markdown(table.caption)}"


def describe_scores(columns: Mapping[str, Mapping[str, float]], corpus: Mapping[str, Any]) -> str:
    """A trial's main scores, by split or floor."""
    metrics = main_scores(columns["test"])
    rows = [
        [name, *(f"{scores[metric]:.1f}" if metric in scores else "" for metric in metrics)]
        for name, scores in columns.items()
        if scores.keys() & metrics
    ]
    table = _table([["Scores", *map(metric_name, metrics)], *rows])
    opening = f"**Test{', on a synthetic corpus' * corpus['synthetic']}: {_in_words(columns['test'])}.**"
    return f"{' '.join([opening, *map(markdown, leak_caption(corpus))])}\n\n{table}"


def describe_figures(figures: Mapping[str, float]) -> str:
    return _table([["Figure", "Value"], *([name, f"{value:,.6g}"] for name, value in figures.items())])


def _in_words(values: Mapping[str, float]) -> str:
    return ", ".join(f"{metric_name(metric)} {values[metric]:.1f}" for metric in main_scores(values))


def _table(grid: Grid, room: int = _LONGEST) -> str:
    # MLflow's cells have no padding.
    header, *rows = (f"| {'&emsp; | '.join(map(markdown, cells))} |" for cells in grid)
    lines = [header, "|:--|" + "--:|" * len(grid[0][1:])]
    for number, row in enumerate(rows):
        if sum(len(each) + 1 for each in [*lines, row]) > room:
            return "\n".join([*lines, "", f"The report has {len(rows) - number} more rows."])
        lines.append(row)
    return "\n".join(lines)
