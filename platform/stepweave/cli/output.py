"""What commands print. Users' text is never read as markup, and cannot steer the terminal."""

import json
import logging
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from rich.cells import cell_len

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: object) -> str:
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], str(text))


class Notes(logging.StreamHandler[TextIO]):
    """Writes to stderr as it is now: while Ray runs, `sys.stderr` is its log file."""

    def format(self, record: logging.LogRecord) -> str:
        return f"note: {plain(record.getMessage())}"


def say(line: str) -> None:
    print(plain(line), flush=True)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 1) -> None:
    """Aligned columns that never wrap: the first `labels` to the left, the figures to the right."""
    lines = [[plain(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [
            cell + gap if column < labels else gap + cell
            for column, (cell, gap) in enumerate(zip(line, gaps, strict=True))
        ]
        print("  ".join(cells).rstrip())
