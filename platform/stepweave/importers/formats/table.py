"""A table with a row for each step, or for each procedure."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

from stepweave.corpus import limits
from stepweave.corpus.problems import quote
from stepweave.corpus.records import SPLIT_NAMES
from stepweave.importers.formats import hugging_face, sheets
from stepweave.importers.formats.packed_text import materials_in_line, steps_in
from stepweave.importers.plain_text import position, tidy
from stepweave.importers.source import RawProcedure, Source, Unreadable, gathered

_OF_THE_PROCEDURE = ("title", "split", "group", "language", "domain")
_NO_VALUE = ("na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", r"\n")
# What a spreadsheet shows in place of a value, in any language.
_ERROR = re.compile(r"#[^\sa-z#]{2,20}[!?]|#(?:N/[ADB]|NV|Н/Д|GETTING_DATA|##+)|Err:\d{3}")
_DIGITS_SHOWN = 11  # A spreadsheet writes longer numbers as 7.21576E+16, and the rest is lost.
_MOST_ROWS = limits.STEPS + limits.MATERIALS  # of one procedure
_FLOAT = re.compile(r"\d+\.0+|\d(?:[.,]\d+)?(?:E\+\d\d?|e\+\d\d)")

Cells = dict[str, Any]


def read(source: Source, file: Path) -> Iterator[RawProcedure]:
    if file != hugging_face.shards_with(source, file)[0]:  # The first speaks for them all.
        return
    sizes = Counter[str]()  # of rows, and complete once the first procedure is gathered
    is_whole = cache(lambda: 2 * list(sizes.values()).count(1) > len(sizes))
    for name, rows in gathered(_rows_by_procedure(source, file, sizes), source.scratch):
        place = rows[0]["place"]
        if sizes[name] > _MOST_ROWS:
            source.log.skip("procedure", f"it has more than {_MOST_ROWS:,} rows", place, quote(name))
            continue
        rows = rows if any(row.get("step") for row in rows) else _unnumbered(source, rows, is_whole())
        try:
            record: dict[str, Any] = {"id": name, **{key: _one_value(rows, key) for key in _OF_THE_PROCEDURE}}
            rows = _in_order(rows)
        except Unreadable as fault:
            source.log.skip("procedure", "its rows do not fit together", place, fault)
            continue
        record["materials"] = list(dict.fromkeys(each for row in rows for each in row.get("materials", ())))
        steps = [row for row in rows if row["text"]]
        photos = (Path(row["embedded"]) if row.get("embedded") else row.get("image") for row in steps)
        record["steps"] = [
            {"text": tidy(row["text"]), "image": photo, "features": row.get("features")}
            for row, photo in zip(steps, photos, strict=True)
        ]
        numbers = [position(row.get("step")) or 0 for row in steps]
        has_gap = any(numbers) and (numbers[0] > 1 or numbers[-1] - numbers[0] >= len(numbers))
        if has_gap and numbers[-1] < 2 * len(numbers) + 9:
            source.log.doubt("a procedure's steps skip a number", place, f"{quote(name)} has steps {numbers}")
        record["split"] = record["split"] or hugging_face.split_named_by(source, file, steps)
        yield RawProcedure(record, file, place)


def _unnumbered(source: Source, rows: list[Cells], is_whole: bool) -> list[Cells]:
    """A row `is_whole` if most procedures have one. After a row with several steps, its id is another's."""
    first, *others = own = [row for row in rows if row["place"] == rows[0]["place"]]
    if is_whole and not others and (texts := steps_in(first["text"], is_all=True))[1:]:
        source.log.unused_photos(filter(None, [first.get("image") or first.get("embedded")]), first["place"])
        own = [first | {"text": text, "image": None, "features": None, "embedded": None} for text in texts]
    for place in dict.fromkeys(row["place"] for row in rows[len(others) + 1 :] if own[1:]):
        source.log.skip("procedure", "an earlier one has its id", place)
    return own if own[1:] else rows


def _rows_by_procedure(source: Source, file: Path, sizes: Counter[str]) -> Iterator[tuple[str, Cells]]:
    """A row's `run` is the place of the first row in its unbroken run of one id on one sheet."""
    name = sheet = run = ""
    for place, cells in sheets.rows(source, file):
        errors = [key for key, cell in cells.items() if isinstance(cell, str) and _ERROR.fullmatch(cell)]
        for key in errors:
            reason = "its cell holds an error" + ". Pictures in cells are not read" * (key == "image")
            source.log.skip("photo" if key == "image" else "text", reason, place, f"{key} is {cells[key]}")
        if "id" in errors:
            name = ""
            continue
        row = {key: _value(key, "" if key in errors else cell) for key, cell in cells.items()}
        written = row.get("id", row.get("title", ""))
        if sheet != (sheet := place.rpartition(":")[0]) and not hugging_face.SHARD.fullmatch(file.stem):
            name = ""
        if written and written != name:  # An id that is written once, as in merged cells, holds below.
            name, run = written, place
        is_heading = (written or row.get("materials")) and not (row.get("image") or row.get("features"))
        if not (row["text"] or "text" in errors) and (row.get("step") or not is_heading):
            source.log.skip("step", "it has no text", place)
        if name:
            if not written:
                source.log.note("rows with a blank id continue the procedure above them.", place)
            sizes[name] += 1
            if sizes[name] <= _MOST_ROWS:
                yield name, {**row, "place": place, "run": run}
        elif row["text"] or is_heading:
            source.log.skip("step", "neither its row nor one above has an id", place)


def _value(column: str, cell: Any) -> Any:
    if not cell:
        return [] if column == "materials" else ""
    text = tidy(" ".join(cell) if isinstance(cell, list) else cell)
    if text.lower() in _NO_VALUE and column != "id":
        return ""
    if column == "materials":
        return list(filter(None, cell)) if isinstance(cell, list) else materials_in_line(cell.strip())
    if column == "split":
        return SPLIT_NAMES.get(unicodedata.normalize("NFKC", text).lower().rstrip("."), text)
    if column in ("id", "group", "step") and _FLOAT.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        if number.adjusted() >= max(len(number.as_tuple().digits), _DIGITS_SHOWN):
            raise Unreadable(f"a spreadsheet has rounded the {column} {text}. Format the column as text.")
        return f"{number:.0f}" if number == int(number) else text
    is_exact = text and isinstance(cell, str) and column in ("text", "image", "features", "embedded")
    return cell.strip() if is_exact else text


def _one_value(rows: list[Cells], key: str) -> str | None:
    found = list(dict.fromkeys(filter(None, (row.get(key) for row in rows))))
    if len(found) > 1 and key != "title":  # Titles that differ are the steps' own, and no model reads them.
        raise Unreadable(f"{key} is {quote(found[0])} in one and {quote(found[1])} in another. Keep one.")
    return found[0] if len(found) == 1 else None


def _in_order(rows: list[Cells]) -> list[Cells]:
    if not any(row.get("step") for row in rows):
        if len(runs := list(dict.fromkeys(row["run"] for row in rows if row["text"]))) > 1:
            raise Unreadable(
                f"its id comes again at {runs[1]}. Give each procedure an id of its own, or number the steps."
            )
        return rows
    numbered: dict[int, Cells] = {}
    for row in filter(lambda row: row["text"], rows):
        if (number := position(step := row.get("step", ""))) is None or number in numbered:
            is_prose = number is None and " " in step
            way = 'Head the steps\' texts "text".' if is_prose else "Give each a whole number of its own."
            raise Unreadable(f"step is {quote(step)} at {row['place']}. {way}")
        numbered[number] = row
    return [*(row for row in rows if not row["text"]), *(numbered[number] for number in sorted(numbered))]
