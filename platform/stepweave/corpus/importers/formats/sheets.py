"""The rows of a CSV, TSV or xlsx file, below the header wherever that is, as cells by column."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

from stepweave.corpus import limits
from stepweave.corpus.importers.archives import refuse_if_too_large
from stepweave.corpus.importers.draft import Unreadable
from stepweave.corpus.importers.source import Source
from stepweave.corpus.importers.texts import tidy
from stepweave.corpus.problems import quote

_OWNER = "procedure|recipe|guide|story"
# Each column's headers, without case, spaces or punctuation. Of several in one table, the earliest here wins.
COLUMNS = {
    "id": (f"({_OWNER})id", "id", _OWNER),
    "step": ("step(number|no|num|nr|index|order)", "step", "order|position", "stepid"),
    "text": ("steptext", "text", "instructions?|directions?", "(step)?description"),
    "image": ("(step)?(image|photo|img|picture)s?(path|file|filename|name|url)?", "file(name|path)?"),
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
    if file.suffix.lower() != ".xlsx":
        return _delimiter(source.head(file)) is not None
    try:
        return any(any(map(_columns, islice(sheet, _ROWS_ABOVE_HEADER))) for _, sheet in _sheets(file))
    except Unreadable:
        return False


def rows(source: Source, file: Path) -> Iterator[Row]:
    name = source.name(file)
    if file.suffix.lower() != ".xlsx":
        yield from _below_header(source, name, _csv_rows(source, file), is_csv=True)
        return
    faults, sheets = [], 0
    with _damage_named(), zipfile.ZipFile(file) as packed:
        if any(member.startswith("xl/media/") for member in packed.namelist()):
            source.report.note("pictures inside a workbook are not read. Give each photo's path.", name)
    for sheets, (title, sheet) in enumerate(_sheets(file), start=1):  # noqa: B007
        try:
            yield from _below_header(source, f"{name}[{title}]", enumerate(sheet, start=1))
        except _NoHeader as fault:
            faults.append(fault)
            source.report.skip("file", "a sheet with no row of known headers", f"{name}[{title}]")
    if faults and len(faults) == sheets:
        raise faults[0]


class _NoHeader(Unreadable):
    pass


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
    if unread := [
        tidy(cell) for index, cell in enumerate(header) if keys[index] and index not in columns.values()
    ]:
        source.report.note(f"the columns {quote(unread)} were not read. Known headers: {', '.join(COLUMNS)}.")
    for number, cells in lines:
        if is_csv and any(map(str.strip, cells[len(header) :])):
            raise Unreadable(f"line {number} has more cells than the header. Put each text in quotes.")
        if any(map(str.strip, cells)) and not (_key(cells[0]) == keys[0] and list(map(_key, cells)) == keys):
            yield (
                f"{name}:{number}",
                {key: cells[at] if at < len(cells) else "" for key, at in columns.items()},
            )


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
            refuse_if_too_large(
                file, sum(each.file_size for each in packed.infolist()), len(packed.infolist())
            )
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which hold no cells
            book = load_workbook(file, read_only=True, data_only=True)
    with closing(book):
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state a size that cuts rows off.
            yield sheet.title, _cells(sheet.iter_rows(values_only=True))


def _cells(sheet: Iterable[Sequence[object]]) -> Iterator[list[str]]:
    with _damage_named():
        for row in sheet:
            yield [
                "" if cell is None else cell if isinstance(cell, str) else tidy(cell) or str(cell)
                for cell in row
            ]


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
