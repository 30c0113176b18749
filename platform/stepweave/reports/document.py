"""The parts of a report, as plain text and numbers. Each format escapes and lays them out in its own way."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, zip_longest
from operator import itemgetter
from typing import ClassVar

HIGHER, LOWER, UNDER_FLOOR, BEST, DASH = "▲", "▼", "†", "★", "—"
_COLUMNS_ON_PAPER = 9


@dataclass(frozen=True)
class Cell:
    text: str
    margin: str = ""  # half the width of the 95% interval
    marks: str = ""
    style: str = ""  # under-floor, hole, absent, id, ahead or behind
    detail: str = ""  # shown on hovering
    interval: str = ""  # in place of a margin, where the interval is not symmetric
    difference: str = ""  # from the reference, which the page has room for


@dataclass(frozen=True)
class Line:
    """One row of a table, as it is shown."""

    label: str
    cells: Sequence[Cell]
    group: str = ""
    style: str = ""  # best or floor

    @property
    def heading(self) -> str:
        """A group that is a single setting needs none."""
        return "" if self.group == self.label else self.group


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    name: str
    title: str
    caption: str
    corner: str
    header: Sequence[str]
    rows: Sequence[Line]
    notes: Sequence[str] = ()
    spans: Sequence[str] = ()  # if given, a heading above each of `header`; equal neighbours join

    @property
    def latex_widths(self) -> list[int]:
        """Margins and marks get a column of their own, so that the means line up."""
        columns = zip(*(row.cells for row in self.rows), strict=True)
        widths = [2 if any(cell.margin or cell.marks for cell in cells) else 1 for cells in columns]
        return widths or [1] * len(self.header)

    def on_paper(self) -> list["Table"]:
        """Its columns in parts that each fit the width of a page."""
        size = math.ceil(len(self.header) / math.ceil(len(self.header) / _COLUMNS_ON_PAPER))
        return [
            replace(
                self,
                header=self.header[part],
                spans=self.spans[part],
                rows=[replace(row, cells=row.cells[part]) for row in self.rows],
            )
            for part in (slice(start, start + size) for start in range(0, len(self.header), size))
        ]

    def joined_spans(self, widths: Sequence[int] = ()) -> list[tuple[str, int]]:
        """Each heading with the number of columns under it."""
        runs = groupby(zip_longest(self.spans, widths), key=itemgetter(0)) if any(self.spans) else ()
        return [(text, sum(width or 1 for _, width in run)) for text, run in runs]


@dataclass(frozen=True)
class Figure:
    kind: ClassVar[str] = "figure"
    name: str
    title: str
    caption: str
    svg: str = field(repr=False)
    narrow_svg: str = field(repr=False)  # empty if `svg` is narrow already
    pdf: bytes = field(repr=False)


@dataclass(frozen=True)
class Remark:
    """Stands where a table or a figure would, and says why there is none."""

    kind: ClassVar[str] = "remark"
    text: str


@dataclass(frozen=True)
class Facts:
    kind: ClassVar[str] = "facts"
    title: str
    values: Mapping[str, str]


Block = Table | Figure | Remark | Facts
