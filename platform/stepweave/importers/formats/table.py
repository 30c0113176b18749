"""A table with a row for each step."""

import ast
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from stepweave.corpus import limits
from stepweave.corpus.problems import quote
from stepweave.corpus.records import SPLIT_NAMES
from stepweave.importers.formats import hugging_face, sheets
from stepweave.importers.formats.packed_text import materials_in_line
from stepweave.importers.plain_text import position, tidy
from stepweave.importers.source import RawProcedure, Source, Unreadable, gathered

_OF_THE_PROCEDURE = ("title", "split", "group", "language", "domain")
_NO_VALUE = ("na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", r"\n")
_DIGITS_SHOWN = 11  # A spreadsheet writes longer numbers as 7.21576E+16, and the rest is lost.
_FLOAT = re.compile(r"\d+\.0+|\d(?:[.,]\d+)?(?:E\+\d\d?|e\+\d\d)")


def read(source: Source, file: Path) -> Iterator[RawProcedure]:
    if file != hugging_face.shards_with(source, file)[0]:  # The first speaks for them all.
        return
    for name, rows in gathered(_rows_by_procedure(source, file), source.scratch):
        place = rows[0]["place"]
        try:
            record: dict[str, Any] = {"id": name, **{key: _one_value(rows, key) for key in _OF_THE_PROCEDURE}}
            rows = _in_order(rows)
        except Unreadable as fault:
            source.log.skip("procedure", "its rows do not fit together", place, fault)
            continue
        cells = dict.fromkeys(row.get("materials", "") for row in rows)
        record["materials"] = list(dict.fromkeys(material for cell in cells for material in _materials(cell)))
        steps = [row for row in rows if row["text"]]
        record["steps"] = [
            {
                "text": row["text"],
                "image": Path(row["embedded"]) if "embedded" in row else row.get("image"),
                "features": row.get("features"),
            }
            for row in steps
        ]
        numbers = [position(row.get("step")) or 0 for row in steps]
        has_gap = any(numbers) and (numbers[0] > 1 or numbers[-1] - numbers[0] >= len(numbers))
        if has_gap and numbers[-1] < 2 * len(numbers) + 9:
            source.log.doubt("a procedure's steps skip a number", place, f"{quote(name)} has steps {numbers}")
        # A lone test.csv is more often a first try than a test split.
        is_lone = (
            source.file and not hugging_face.SHARD.fullmatch(file.stem) and file.suffix.lower() != ".parquet"
        )
        record["split"] = record["split"] or (None if is_lone else source.split_of(file))
        record["split"] = record["split"] or hugging_face.split_named_by(source, file, steps)
        yield RawProcedure(record, file, place)


def _rows_by_procedure(source: Source, file: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """A row's `run` is the place of the first row in its unbroken run of one id on one sheet."""
    name = sheet = run = ""
    for place, cells in sheets.rows(source, file):
        row = {key: _value(key, cell) for key, cell in cells.items()}
        written = row.get("id", row.get("title", ""))
        if sheet != (sheet := place.rpartition(":")[0]) and not hugging_face.SHARD.fullmatch(file.stem):
            name = ""
        if written and written != name:  # An id that is written once, as in merged cells, holds below.
            name, run = written, place
        is_heading = (written or row.get("materials")) and not (row.get("image") or row.get("features"))
        if not row["text"] and not is_heading:
            source.log.skip("step", "it has no text", place)
        if name:
            if not written:
                source.log.note("rows with a blank id continue the procedure above them.", place)
            yield name, {**row, "place": place, "run": run}
        elif row["text"] or is_heading:
            source.log.skip("step", "neither its row nor one above has an id", place)


def _value(column: str, cell: str) -> str:
    text = tidy(cell)
    if column != "id" and text.lower() in _NO_VALUE:
        return ""
    if column == "split":
        return SPLIT_NAMES.get(unicodedata.normalize("NFKC", text).lower().rstrip("."), text)
    if column in ("id", "group", "step") and _FLOAT.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        if number.adjusted() >= max(len(number.as_tuple().digits), _DIGITS_SHOWN):
            raise Unreadable(f"a spreadsheet has rounded the {column} {text}. Format the column as text.")
        return f"{number:.0f}" if number == int(number) else text
    return cell.strip() if column in ("materials", "image", "features", "embedded") else text


def _one_value(rows: list[dict[str, str]], key: str) -> str | None:
    found = list(dict.fromkeys(filter(None, (row.get(key) for row in rows))))
    if len(found) > 1 and key != "title":  # Titles that differ are the steps' own, and no model reads them.
        raise Unreadable(f"{key} is {quote(found[0])} in one and {quote(found[1])} in another. Keep one.")
    return found[0] if len(found) == 1 else None


def _in_order(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    if not any(row.get("step") for row in rows):
        if len(runs := list(dict.fromkeys(row["run"] for row in rows if row["text"]))) > 1:
            raise Unreadable(
                f"its id comes again at {runs[1]}. Give each procedure an id of its own, or number the steps."
            )
        return rows
    numbered: dict[int, dict[str, str]] = {}
    for row in filter(lambda row: row["text"], rows):
        if (number := position(row["step"])) is None or number in numbered:
            is_prose = number is None and " " in row["step"]
            way = 'Head the steps\' texts "text".' if is_prose else "Give each a whole number of its own."
            raise Unreadable(f"step is {quote(row['step'])} at {row['place']}. {way}")
        numbered[number] = row
    return [*(row for row in rows if not row["text"]), *(numbered[number] for number in sorted(numbered))]


def _materials(cell: str) -> list[str]:
    if cell.startswith("[") and cell.count("[") < limits.NESTING and len(cell) < limits.TEXT_CHARACTERS:
        # As pandas writes a list.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return list(filter(None, map(tidy, ast.literal_eval(cell))))
    return materials_in_line(cell)
