"""The rows of a CSV, TSV or xlsx file, below the header wherever that is, as cells by column."""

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
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from stepweave.corpus import limits
from stepweave.corpus.problems import quote
from stepweave.digests import digest_bytes
from stepweave.importers.archives import refuse_if_too_large
from stepweave.importers.formats import hugging_face
from stepweave.importers.plain_text import tidy
from stepweave.importers.source import Source, Unreadable

SUFFIXES = (".csv", ".tsv", ".xlsx", *hugging_face.SUFFIXES)

_OWNER = "procedure|recipe|guide|story"
# Each column's headers, without case, spaces or punctuation. Of several in one table, the earliest here wins.
COLUMNS = {
    "id": (f"({_OWNER})id", "id", _OWNER),
    "step": ("step(number|no|num|nr|index|order)", "step", "order|position", "stepid"),
    "text": ("steptext", "text", "texts", "instructions?|directions?", "(step)?description", "captions?"),
    "image": (
        "step(image|photo)s",
        "(step)?(image|photo|img|picture)s?(path|file|filename|name|url)?s?",
        "file(name|path)?s?",
    ),
    "features": ("features?(path|file)?",),
    "title": (f"({_OWNER})(title|name)", "title"),
    "materials": ("materials?|ingredients?",),
    "split": ("split|subset|partition",),
    "group": ("group(id)?",),
    "language": ("language|lang",),
    "domain": ("domain",),
}
_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 50

Row = tuple[str, dict[str, str]]  # its place, and its cells


def has_header(source: Source, file: Path) -> bool:
    if file.suffix.lower() == ".jsonl":
        objects = re.findall(r"\{[^\n]+|\{[^{}]+", source.head(file))[:_ROWS_ABOVE_HEADER]
        objects = [re.sub(r'"steps"(?=\s*:\s*\[\s*")', '"texts"', each) for each in objects]
        return any(_columns(re.findall(r'"([^"]{1,100})"\s*:', each)) for each in objects)
    if file.suffix.lower() in hugging_face.SUFFIXES:
        with suppress(Unreadable, StopIteration):
            _, first = next(hugging_face.records(source, file))
            return bool(_columns(["texts" if key == "steps" else key for key in first]))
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
    faults, sheets = [], 0
    with _damage_named(), zipfile.ZipFile(file) as packed:
        if any(member.startswith("xl/media/") for member in packed.namelist()):
            source.log.note("pictures inside a workbook are not read. Give each photo's path.", name)
    for sheets, (title, sheet) in enumerate(_sheets(file), start=1):  # noqa: B007
        try:
            yield from _below_header(source, f"{name}[{title}]", enumerate(sheet, start=1))
        except _NoHeader as fault:
            faults.append(fault)
            source.log.skip("file", "a sheet with no row of known headers", f"{name}[{title}]")
    if faults and len(faults) == sheets:
        raise faults[0]


def _rows_of_record(source: Source, place: str, record: dict[str, Any]) -> Iterator[Row]:
    """A record is one step or, with lists of texts and photos, a whole procedure."""
    steps = record.get("steps")
    if isinstance(steps, dict) and all(isinstance(each, list) for each in steps.values()):
        # Hugging Face keeps a sequence of objects as an object of lists.
        record = record | {
            "steps": [dict(zip(steps, row, strict=True)) for row in zip_longest(*steps.values())]
        }
    record = {
        "texts" if key == "steps" and isinstance(each, list) else key: each for key, each in record.items()
    }
    if record.get("texts") and all(isinstance(step, dict) for step in record["texts"]):
        of_a_step = "|".join(COLUMNS["text"] + COLUMNS["image"])  # Beside steps, these describe the whole.
        shared = {key: each for key, each in record.items() if not re.fullmatch(of_a_step, _key(key))}
        covers = (each for key, each in record.items() if re.fullmatch("|".join(COLUMNS["image"]), _key(key)))
        source.log.unused_photos(map(_name_of, filter(None, covers)), place)
        for step in record["texts"]:
            yield from _rows_of_record(source, place, step | {"id": record.get("title")} | shared)
        return
    if not (columns := _columns_of_keys(source, tuple(record))):
        raise Unreadable(
            f'a row needs the key "text", and "id" or "title". The one at {place} has {quote(list(record))}. '
            f"Name the columns from these: {', '.join(COLUMNS)}."
        )
    cells = list(record.values())
    own = {key: cells[at] for key, at in columns.items()}
    covers = (at for at, key in enumerate(record) if _key(key) == "image" and at != columns.get("image"))
    source.log.unused_photos((_name_of(cells[at]) for at in covers if cells[at]), place)
    if isinstance(own["text"], str) and own["text"].startswith('["'):  # a list, written as text
        with suppress(ValueError, RecursionError):
            own["text"] = json.loads(own["text"])
    texts = own["text"] if isinstance(own["text"], list) else [own["text"]]
    if texts[1:] and own.get("image") and not isinstance(own["image"], list):  # of the whole, and of no step
        source.log.unused_photos([_name_of(own.pop("image"))], place)
    lists = {key: own[key] for key in ("text", "step", "image", "features") if isinstance(own.get(key), list)}
    if isinstance(own["text"], list) and any(len(each) != len(texts) for each in lists.values()):
        source.log.skip("procedure", "its lists of texts and photos differ in length", place)
        return
    source.log.unused_photos((_name_of(each) for each in lists.get("image", [])[len(texts) :]), place)
    for at in range(len(texts)):
        step = own | {key: each[at] if each else None for key, each in lists.items()}
        row = {key: _cell(each) for key, each in step.items()}
        photo = step.get("image")
        if isinstance(data := photo.get("bytes") if isinstance(photo, dict) else photo, bytes):
            (folder := source.scratch / "embedded" / digest_bytes(data)).mkdir(parents=True, exist_ok=True)
            name = (
                re.sub(r"[^\w. -]", "_", _name_of(photo).rpartition("/")[2][-50:]).lstrip(".") or "photo.jpg"
            )
            (folder / name).write_bytes(data)
            row["embedded"] = str(folder / name)
        yield place, row


@lru_cache(8)
def _columns_of_keys(source: Source, keys: tuple[str, ...]) -> dict[str, int]:
    _note_unread(source, keys, columns := _columns(keys))
    return columns


def _note_unread(source: Source, header: Sequence[str], columns: dict[str, int]) -> None:
    if unread := [tidy(cell) for at, cell in enumerate(header) if _key(cell) and at not in columns.values()]:
        source.log.note(f"the columns {quote(unread)} were not read. Known headers: {', '.join(COLUMNS)}.")


def _name_of(photo: Any) -> str:
    return (
        str(photo.get("path") or "") if isinstance(photo, dict) else photo if isinstance(photo, str) else ""
    )


def _cell(value: Any) -> str:
    if isinstance(value, list):
        names = (
            each.get("name") or each.get("text") or str(each) if isinstance(each, dict) else each
            for each in value
        )
        return json.dumps(list(map(tidy, names)), ensure_ascii=False)
    if isinstance(value, dict | bytes | str) or value is None:
        return _name_of(value)
    return tidy(value) or str(value)


class _NoHeader(Unreadable):
    """One such sheet is skipped, if the workbook has others."""


def _below_header(
    source: Source, name: str, lines: Iterator[tuple[int, Sequence[str]]], is_csv: bool = False
) -> Iterator[Row]:
    first: Sequence[str] = ()
    for _, header in islice(lines, _ROWS_ABOVE_HEADER):
        if columns := _columns(header):
            break
        first = max(first, [cell for cell in header if cell], key=len)
    else:
        raise _NoHeader(
            f'no row has the headers "id" (or "title") and "text"; the widest is {quote(first)}. '
            f"Name the columns from these: {', '.join(COLUMNS)}."
        )
    keys = list(map(_key, header))
    if repeated := [header[index] for index in columns.values() if keys.count(keys[index]) > 1]:
        raise Unreadable(f"two columns have the header {quote(repeated[0])}. Rename or remove one.")
    _note_unread(source, header, columns)
    for number, cells in lines:
        if is_csv and any(map(str.strip, cells[len(header) :])):
            raise Unreadable(f"line {number} has more cells than the header. Put each text in quotes.")
        if any(map(str.strip, cells)) and not (_key(cells[0]) == keys[0] and list(map(_key, cells)) == keys):
            row = {key: cells[at] if at < len(cells) else "" for key, at in columns.items()}
            yield f"{name}:{number}", row


def _key(header: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", unicodedata.normalize("NFKC", header[:100]).lower())


def _columns(header: Sequence[str]) -> dict[str, int]:
    """The place of each known column, or nothing if this row is no header."""
    keys, columns = list(map(_key, header)), {}
    for column, patterns in COLUMNS.items():
        if places := [at for each in patterns for at, key in enumerate(keys) if re.fullmatch(each, key)]:
            columns[column] = places[0]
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
            raise Unreadable(
                f"a line has more than {limits.LINE_CHARACTERS:,} characters. Write a step a row."
            )
        yield line


def _sheets(file: Path) -> Iterator[tuple[str, Iterator[list[str]]]]:
    from openpyxl import load_workbook

    with _damage_named():
        with zipfile.ZipFile(file) as packed:
            members = packed.infolist()
        refuse_if_too_large(file, sum(each.file_size for each in members), len(members))
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which hold no cells
            book = load_workbook(file, read_only=True, data_only=True)
    with closing(book):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state a size that cuts rows off.
            yield sheet.title, _cells(sheet.iter_rows(values_only=True))


def _cells(sheet: Iterable[Sequence[object]]) -> Iterator[list[str]]:
    with _damage_named():
        for row in sheet:
            yield list(map(_cell, row))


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
