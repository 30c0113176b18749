"""The Markdown that MLflow shows at the top of a run."""

from collections.abc import Iterable, Mapping, Sequence

from stepweave.reports.document import Row, Table
from stepweave.reports.escaping import markdown
from stepweave.reports.labels import metric_name
from stepweave.reports.study import Study
from stepweave.reports.summary import short_verdict, summary
from stepweave.runs.records import Run

_LONGEST = 4700  # characters, of the 5,000 that a tag holds
_MAIN = ("bleu1", "bleu4", "rouge_l", "cider", "meaning", "grounding", "tree_steps")
_WHERE = "Artifacts has the whole report, as report/report.html."


def describe_study(record: Run) -> str:
    """Also of a single run or another system."""
    from stepweave.reports.contents import choice  # scipy and matplotlib would slow a dry run
    from stepweave.reports.exhibits.answer import answer

    study = Study(record)
    # MLflow folds away all but four lines, so the first paragraph has the whole answer.
    opening = [f"**{markdown(sentence)}**" for sentence in list(choice(study))[:1]]
    if lead := answer(study):
        own, *others = lead.rows
        opening.append(markdown(f"Test: {_in_words(lead, own, intervals=False)}."))
        for rival in (row for row in others[:1] if not row.label.startswith("lead over the floor")):
            opening.append(
                markdown(f"Over {rival.label.removeprefix('lead over ')}: {_in_words(lead, rival)}.")
            )
    parts = [" ".join([*opening, *map(markdown, short_verdict(record)[:1])])]
    parts += [describe_table(lead)] if lead else []
    if record.kind == "study":
        header, rows = summary(record)
        parts.append(_table(header, rows, _LONGEST - sum(map(len, parts))))
    return "\n\n".join([*parts, _WHERE])


def describe_table(table: Table) -> str:
    rows = [[row.label, *(f"{cell.text} {cell.interval}" for cell in row.cells)] for row in table.rows]
    return f"{_table([table.corner, *table.header], rows)}\n\n{markdown(table.caption)}"


def describe_scores(columns: Mapping[str, Mapping[str, float]], synthetic: bool) -> str:
    """A trial's main scores, by split or floor."""
    metrics = [metric for metric in _MAIN if metric in columns["test"]]
    rows = [
        [name, *(f"{scores[metric]:.1f}" if metric in scores else "" for metric in metrics)]
        for name, scores in columns.items()
        if scores.keys() & metrics
    ]
    tested = ", ".join(f"{metric_name(metric)} {columns['test'][metric]:.1f}" for metric in metrics)
    table = _table(["Scores", *map(metric_name, metrics)], rows)
    return f"**Test{', on a synthetic corpus' * synthetic}: {tested}.**\n\n{table}"


def describe_figures(figures: Mapping[str, float]) -> str:
    return _table(["Figure", "Value"], [[name, f"{value:,.6g}"] for name, value in figures.items()])


def _in_words(table: Table, row: Row, intervals: bool = True) -> str:
    cells = zip(table.header, row.cells, strict=True)
    return ", ".join(
        f"{name} {cell.text} {cell.interval * intervals}".strip() for name, cell in cells if cell.text
    )


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], room: int = _LONGEST) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(markdown, cells))} |"

    lines = [line(header), "|:--|" + "--:|" * len(header[1:])]
    for number, row in enumerate(rows):
        if sum(len(each) + 1 for each in [*lines, line(row)]) > room:
            return "\n".join([*lines, "", f"The report has {len(rows) - number} more rows."])
        lines.append(line(row))
    return "\n".join(lines)
