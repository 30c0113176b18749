"""The figures of `check` as the page's tables."""

from collections.abc import Iterator, Mapping
from typing import Any

from stepweave.corpus.figures import TABLES, table_cells
from stepweave.reports.document import Cell, Row, Table

_CAPTIONS = {
    "Size": "Photos are steps with an image or a ready vector. Trees are those in the file.",
    "Text": "“Each” is a mean over procedures. Tokens include punctuation, and rare ones count in the "
    "vocabulary. “Unique to a step” is the share of a step's different tokens that no other step of its "
    "procedure has, as a mean over steps.",
    "Tree shapes": "In a chain every step feeds the next, and a link skips if it does not. Depth is the "
    "number of steps on the longest path. A branch starts at each step that takes no product.",
}


def figure_tables(result: Mapping[str, Any]) -> Iterator[Table]:
    parts = [(name, figures, "", "") for name, figures in result["by_split"].items()]
    parts.append(("all", result, "", "total"))
    if len(result["by_domain"]) > 1:
        parts += [(name, figures, "By domain", "") for name, figures in result["by_domain"].items()]
    for title, columns in TABLES.items():
        if any(result[key] is not None for key in columns):
            rows = [
                Row(name, list(map(Cell, table_cells(figures, title))), group, style)
                for name, figures, group, style in parts
            ]
            header = [heading for heading, _ in columns.values()]
            yield Table(title.split()[0].lower(), title, _CAPTIONS[title], "split", header, rows)
