"""Whether a model has beaten the floors, in words: for the top of a report, and for the terminal."""

from collections.abc import Iterator, Sequence

from stepweave.reports.labels import count, metric_name
from stepweave.reports.results import CONSTANT, Column, Result, Results
from stepweave.reports.study import Setting, Study

EXPLAINED = ("bleu4", "rouge_l", "meaning", "grounding", "tree_steps")
_MOST_ROWS = 6


def verdict(study: Study, tables: Sequence[Results], noun: str = "test score") -> Iterator[str]:
    rows = [study.headline] if study.headline else study.rows if study.record.kind == "several" else []
    for row in rows[:_MOST_ROWS]:
        cells = {
            column.metric: cell
            for results in tables
            for (its, column), cell in results.cells.items()
            if its is row and cell.beats_floors is not None
        }
        yield from _about_row(_subject(study, row), cells, noun, explained=len(rows) == 1)
    if empty := [column for results in tables for column in results.won_by_constant]:
        yield tells_nothing(empty)
    floors = study.floors("test")
    if "random_text" in floors and not any(name.startswith(CONSTANT) for name in floors):
        yield (
            f"This run lacks the floor {CONSTANT}. Run its command again, which trains nothing, before you "
            "trust it."
        )


def tells_nothing(columns: Sequence[Column]) -> str:
    names = list(dict.fromkeys(metric_name(column.metric) for column in columns))
    return (
        f"The score{'s' * (len(names) > 1)} {_all_of([f'“{name}”' for name in names])} "
        f"{'tells' if len(names) == 1 else 'tell'} nothing here, because writing the same paragraph for "
        f"every photo ({CONSTANT}) scores as high as any model or other floor."
    )


def _all_of(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _subject(study: Study, row: Setting) -> str:
    if row is study.chosen:
        return "The best setting of each fold"
    if row is study.best:
        return "The best setting"
    return row.name if study.record.kind in ("system", "several") else "The model"


def _about_row(subject: str, cells: dict[str, Result], noun: str, explained: bool) -> Iterator[str]:
    beaten = [metric_name(metric) for metric, cell in cells.items() if cell.beats_floors]
    scores = count(len(cells), noun)
    if not beaten and cells:
        yield f"{subject} has not beaten the floors on any of the {scores}."
    elif len(beaten) < len(cells):
        yield (
            f"{subject} beats the floors significantly on {_all_of(beaten)}. It has not beaten the floors on "
            f"the other {len(cells) - len(beaten)} of the {scores}."
        )
    elif cells:
        yield f"{subject} beats every floor significantly, on {len(cells)} of {scores}."
    for metric in EXPLAINED if explained else ():
        if (cell := cells.get(metric)) and not cell.beats_floors and cell.floor:
            yield f"{metric_name(metric)}: {_why(cell)}"


def _why(cell: Result) -> str:
    assert cell.floor
    figures = f"{cell.mean:.1f}, against {cell.floor.value:.1f} for {cell.floor.name}."
    if cell.floor.p is None:
        return figures
    return f"{figures} That lead is not significant (paired test, p = {cell.floor.p:.2g})."
