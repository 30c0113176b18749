"""The rows of a CSV, TSV or xlsx file, below the header wherever that is, as cells by column."""

import ast
import csv
import io
import json
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from stepweave.corpus import limits
from stepweave.corpus.problems import quote
from stepweave.importers.archives import refuse_if_too_large
from stepweave.importers.formats import hugging_face
from stepweave.importers.json_files import objects
from stepweave.importers.plain_text import position, tidy
from stepweave.importers.source import Source, Unreadable

SUFFIXES = (".csv", ".tsv", ".xlsx", *hugging_face.SUFFIXES)

_OWNER = "procedure|recipe|guide|story"
# Each column's headers, without case, spaces or punctuation. Of several in one table, the earliest here wins.
COLUMNS = {
    "id": f"({_OWNER})id id {_OWNER}",
    "step": "step(number|no|num|nr|index|order) step order|position stepid seq(uence)?|sortorder",
    "text": r"steptext text texts (recipe)?(instruction|direction)s? steps "
    r"\w*(instruction|direction)s(list)? (step)?description captions?",
    "image": "step(image|photo)s (step)?(image|photo|img|picture)s?(path|file|filename|name|url)?s? "
    "file(name|path)?s?",
    "features": "features?(path|file)?",
    "title": f"({_OWNER})(title|name) title name",
    "materials": "materials?|(recipe)?ingredient(s|parts)?",
    "split": "split|subset|partition",
    "group": "group(id)?",
    "language": "language|lang",
    "domain": "domain",
}
_WHOLE_TEXT = ("method", "preparation")  # Beside numbered steps, these would be a way of cooking.
_OF_A_STEP = ("text", "step", "image", "features")
_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER, _WIDEST = 50, 1_000

# A list as JSON, Python, NumPy, R and PostgreSQL write one into a cell.
_LIST = re.compile(r"""\s*+(?:\[(?=\s*[\]{])|(?:[\[{]|c?\()\s*+(?=["']))(.*)[\]})]\s*+""", re.DOTALL)
_STRING = re.compile(r"""((["'])(?:\\.|(?!\2)[^\\])*+\2?)(\s+(?=["']))?""", re.DOTALL)

Row = tuple[str, dict[str, Any]]  # its place, and its cells: texts, or a list of materials


def has_header(source: Source, file: Path) -> bool:
    if file.suffix.lower() == ".jsonl":
        objects = re.findall(r"\{[^\n]+|\{[^{}]+", source.head(file))[:_ROWS_ABOVE_HEADER]
        return any(_columns(re.findall(r'"([^"]{1,100})"\s*:', each)) for each in objects)
    if file.suffix.lower() in hugging_face.SUFFIXES:
        with suppress(Unreadable, StopIteration):
            return bool(_columns(list(next(hugging_face.records(source, file))[1])))
        return False
    if file.suffix.lower() != ".xlsx":
        return _delimiter(source.head(file)) is not None
    try:
        return any(any(map(_columns, islice(sheet, _ROWS_ABOVE_HEADER))) for _, sheet in _sheets(file))
    except Unreadable:
        return False


def rows(source: Source, file: Path) -> Iterator[Row]:
    name = source.name(file)
    if file.suffix.lower() in hugging_face.SUFFIXES:
        for shard in hugging_face.shards_with(source, file):
            for place, record in hugging_face.records(source, shard):
                yield from _rows_of_record(source, place, record)
        return
    if file.suffix.lower() != ".xlsx":
        yield from _below_header(source, name, _csv_rows(source, file), is_csv=True)
        return
    faults, is_read = [], False
    with _damage_named(), zipfile.ZipFile(file) as packed:
        if any(member.startswith("xl/media/") for member in packed.namelist()):
            source.log.note("pictures inside a workbook are not read. Give each photo's path.", name)
    for title, sheet in _sheets(file):
        try:
            yield from _below_header(source, f"{name}[{title}]", enumerate(sheet, start=1))
            is_read = True
        except _NoHeader as fault:
            faults.append(fault)
            source.log.skip("file", "a sheet with no row of known headers", f"{name}[{title}]")
    if faults and not is_read:
        raise faults[0]


def _rows_of_record(source: Source, place: str, record: dict[str, Any]) -> Iterator[Row]:
    steps = record.get("steps")
    if isinstance(steps, dict) and all(isinstance(each, list) for each in steps.values()):
        # Hugging Face keeps a sequence of objects as an object of lists.
        steps = [dict(zip(steps, row, strict=True)) for row in zip_longest(*steps.values())]
    if isinstance(steps, list):  # They outrank any other text.
        record = {key: each for key, each in record.items() if key != "steps"} | {"texts": steps}
    columns = _known_columns(source, tuple(record))
    cells = list(record.values())
    covers = (at for at, key in enumerate(record) if _key(key) == "image" and at != columns.get("image"))
    source.log.unused_photos((_name_of(cells[at]) for at in covers if cells[at]), place)
    yield from _rows_of_cells(source, place, {key: cells[at] for key, at in columns.items()})


def _rows_of_cells(source: Source, place: str, cells: dict[str, Any]) -> Iterator[Row]:
    """The cells are one step or, with lists, a whole procedure."""
    own = cells | {key: _unpacked(cells[key]) for key in (*_OF_A_STEP, "materials") if key in cells}
    texts = own["text"] if (is_whole := isinstance(own["text"], list)) else [own["text"]]
    lists = {key: own[key] for key in _OF_A_STEP if isinstance(own.get(key), list)}
    if is_whole and "image" not in lists and own.get("image") and (texts[1:] or objects(texts)):
        source.log.unused_photos([_name_of(own.pop("image"))], place)  # of the whole, and of no step
    if is_whole and (len(texts) > limits.STEPS or any(len(each) != len(texts) for each in lists.values())):
        source.log.skip("procedure", "its lists of texts and photos differ in length, or are too long", place)
        return
    source.log.unused_photos(map(_name_of, lists.get("image", [])[len(texts) :]), place)
    for at in range(len(texts)):
        step = own | {key: each[at] if each else None for key, each in lists.items()}
        if isinstance(inner := step["text"], dict):
            found = _columns(["id", *inner])
            step |= {key: [*inner.values()][found[key] - 1] for key in _OF_A_STEP if key in found}
        row = {key: _cell(each) for key, each in step.items() if not at or key != "materials"}
        photo = step.get("image")
        if isinstance(data := photo.get("bytes") if isinstance(photo, dict) else photo, bytes):
            row["embedded"] = str(source.embedded(data, _name_of(photo)))
        yield place, row


def _unpacked(cell: Any) -> Any:
    if isinstance(cell, str) and len(cell) < limits.TEXT_CHARACTERS * 10 and (found := _LIST.fullmatch(cell)):
        # NumPy writes no commas, and Python would join its texts.
        items = _STRING.sub(lambda text: text[1] + "," * bool(text[3]), found[1])
        for parse in json.loads, ast.literal_eval:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return list(parse(f"[{items}]"))
    return cell


@lru_cache(8)
def _known_columns(source: Source, header: tuple[str, ...]) -> dict[str, int]:
    if not (columns := _columns(header)):
        raise _NoHeader(
            f'no row has the headers "id" (or "title") and "text", but one has {quote(header)}. '
            f"Name the columns from these: {', '.join(COLUMNS)}."
        )
    if unread := [tidy(cell) for at, cell in enumerate(header) if _key(cell) and at not in columns.values()]:
        source.log.note(f"the columns {quote(unread)} were not read. Known headers: {', '.join(COLUMNS)}.")
    return columns


def _name_of(photo: Any) -> str:
    name = photo.get("path") if isinstance(photo, dict) else photo
    return name if isinstance(name, str) else ""


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        names = (
            each.get("name") or each.get("text") or each if isinstance(each, dict) else each for each in value
        )
        return [tidy(name) or str(name or "") for name in names]
    if isinstance(value, dict | bytes | str) or value is None:
        return _name_of(value)
    return tidy(value) or str(value)


class _NoHeader(Unreadable):
    """One such sheet is skipped, if the workbook has others."""


def _below_header(
    source: Source, name: str, lines: Iterator[tuple[int, Sequence[str]]], is_csv: bool = False
) -> Iterator[Row]:
    top = list(islice(lines, _ROWS_ABOVE_HEADER + 1))
    start = next((at for at, (_, cells) in enumerate(top) if _columns(cells)), None)
    header = max((cells for _, cells in top), key=len, default=()) if start is None else top[start][1]
    below, keys = top[(start or 0) + 1 :], list(map(_key, header))
    if "steps" in keys and below and position("".join(below[0][1][(at := keys.index("steps")) : at + 1])):
        header = [*header[:at], "step" * ("step" not in keys), *header[at + 1 :]]  # It numbers them.
    columns = _known_columns(source, tuple(header))
    if repeated := [header[index] for index in columns.values() if keys.count(keys[index]) > 1]:
        raise Unreadable(f"two columns have the header {quote(repeated[0])}. Rename or remove one.")
    for number, cells in chain(below, lines):
        if is_csv and any(map(str.strip, cells[len(header) :])):
            raise Unreadable(f"line {number} has more cells than the header. Put each text in quotes.")
        if any(map(str.strip, cells)) and not (_key(cells[0]) == keys[0] and list(map(_key, cells)) == keys):
            row = {key: cells[at] if at < len(cells) else "" for key, at in columns.items()}
            if any(map(_LIST.match, row.values())):
                yield from _rows_of_cells(source, f"{name}:{number}", row)
            else:
                yield f"{name}:{number}", row


@lru_cache(1024)
def _key(header: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", unicodedata.normalize("NFKC", header[:100]).lower())


def _columns(header: Sequence[str]) -> dict[str, int]:
    """The place of each known column, or nothing if this row is no header."""
    keys, columns = list(map(_key, header[:_WIDEST])), {}
    for column, patterns in COLUMNS.items():
        if places := [at for x in patterns.split() for at, key in enumerate(keys) if re.fullmatch(x, key)]:
            columns[column] = places[0]
    if "step" not in columns and (own := next((key for key in _WHOLE_TEXT if key in keys), None)):
        is_blurb = "text" not in columns or keys[columns["text"]] in ("description", "caption")
        columns["text"] = keys.index(own) if is_blurb else columns["text"]
    if "step2" in keys:  # With a column for each step, any text would be a blurb.
        return {}
    return columns if "text" in columns and columns.keys() & {"id", "title"} else {}


def _delimiter(head: str) -> str | None:
    """The one that gives a header. csv.Sniffer goes by counts, which the commas of prose mislead."""
    for line in head.splitlines()[:_ROWS_ABOVE_HEADER]:
        if _columns(line.split(best := max(_DELIMITERS, key=lambda each: len(_columns(line.split(each)))))):
            return best
    return None


def _csv_rows(source: Source, file: Path) -> Iterator[tuple[int, Sequence[str]]]:
    delimiter = _delimiter(head := source.head(file)) or max(_DELIMITERS, key=head.count)
    with source.open(file) as stream:
        text = io.TextIOWrapper(stream, "utf-8", newline="")
        reader = csv.reader(_short_lines(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        start = 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            raise Unreadable(
                f"the row at line {start} has a quote that is not closed, or a huge cell ({error}). "
                'Put the whole cell in quotes, and write a quote inside it as "".'
            ) from None


def _short_lines(text: io.TextIOBase) -> Iterable[str]:
    while line := text.readline(limits.LINE_CHARACTERS + 1):
        if len(line) > limits.LINE_CHARACTERS:
            raise csv.Error(f"a line has more than {limits.LINE_CHARACTERS:,} characters")
        yield line


def _sheets(file: Path) -> Iterator[tuple[str, Iterator[list[str]]]]:
    from openpyxl import load_workbook

    with _damage_named():
        with zipfile.ZipFile(file) as packed:
            members = packed.infolist()
        refuse_if_too_large(file, sum(each.file_size for each in members), len(members))
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which hold no cells
            book = load_workbook(file, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state a size that cuts rows off.
    with closing(book):
        yield from ((sheet.title, _cells(sheet.iter_rows(values_only=True))) for sheet in book.worksheets)


def _cells(sheet: Iterable[Sequence[object]]) -> Iterator[list[str]]:
    with _damage_named():
        yield from ([_cell(value).replace("_x000D_", "") for value in row] for row in sheet)  # an escaped CR


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    except Unreadable:
        raise
    except Exception as error:  # On a damaged workbook, openpyxl raises errors of many kinds.
        raise Unreadable(
            f"it is no xlsx workbook, or a damaged one ({error}). Save it as xlsx or CSV."
        ) from None
