"""The formats, which of them a source has, and the reading of all its files."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from stepweave.corpus.records import PROCEDURES_FILE
from stepweave.errors import InputError
from stepweave.importers.archives import is_archive
from stepweave.importers.formats import folders, markdown, own_format, published, schema_org, sheets, table
from stepweave.importers.source import RawProcedure, Source, Unreadable

_FILES_LOOKED_AT = 2_000


class Format(NamedTuple):
    claims: Callable[[Source, Path], bool]
    read: Callable[[Source, Path], Iterator[RawProcedure]]
    suffixes: tuple[str, ...]
    is_data_set: bool = True  # a file holds many procedures, so a broken one stops the import


_JSON = (".json", ".jsonl", ".ndjson")
# A file belongs to the first that claims it.
FORMATS = {
    "vist": Format(published.is_vist, published.read_vist, (".json",)),
    "recipeqa": Format(published.is_recipeqa, published.read_recipeqa, (".json",)),
    "myfixit": Format(published.is_myfixit, published.read_myfixit, (".json", ".jsonl")),
    "schema-org": Format(
        schema_org.claims, schema_org.read, (*_JSON, ".jsonld", *schema_org.PAGES), is_data_set=False
    ),
    "corpus": Format(own_format.claims, own_format.read, _JSON),
    "table": Format(sheets.has_header, table.read, sheets.SUFFIXES),
    "folders": Format(folders.claims, folders.read, (".txt",), is_data_set=False),
    "markdown": Format(
        markdown.claims, markdown.read, (".md", ".markdown", ".mdx", ".qmd"), is_data_set=False
    ),
}
CHOICES = ", ".join(FORMATS)


def detect_format(source: Source) -> str:
    if source.file:
        return _format_of_one(source, source.file)
    if (source.folder.root / PROCEDURES_FILE).is_file():
        return "corpus"
    files = list(islice(filter(_by_suffix, source.folder.walk()), _FILES_LOOKED_AT))
    found: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        is_known = all(
            name in found and found[name][-1].stem.lower() != "readme" for name in _by_suffix(file)
        )
        if not is_known and (name := _claimant(source, file)):
            found[name].append(file)
    if len(found) > 1 and all(file.stem.lower() == "readme" for file in found.get("markdown", ())):
        found.pop("markdown", None)
    if len(found) > 1:
        seen = ", ".join(f"{name} ({source.name(claimed[0])})" for name, claimed in found.items())
        raise Unreadable(f"it holds files of several formats: {seen}. Choose one with --format.")
    if not found:
        inner = next((source.name(file) for file in source.folder.walk() if is_archive(file)), None)
        way = f"Import the archive {inner} in it" if inner else "To learn why, import one file alone"
        raise Unreadable(f"it holds no file in a known format ({CHOICES}). {way}.")
    return next(iter(found))


def read_source(source: Source, name: str) -> Iterator[RawProcedure]:
    reader = FORMATS[name]
    for file in _files(source, name):
        try:
            if first := next(procedures := reader.read(source, file), None):
                yield from chain([first], procedures)
            elif reader.is_data_set:
                source.log.skip("file", f"it has no procedure in the format {name}", source.name(file))
        except (Unreadable, PermissionError) as error:
            if reader.is_data_set:
                raise InputError(f"{source.name(file)}: {error}") from None
            source.log.skip("file", "it cannot be read", source.name(file), error)


def _files(source: Source, name: str) -> Iterator[Path]:
    reader, own_file = FORMATS[name], source.folder.root / PROCEDURES_FILE
    if source.file:
        yield source.file
    elif name == "corpus" and own_file.is_file() and source.folder.holds(own_file):
        yield own_file
    else:
        for file in source.folder.walk(source.log):
            if file.suffix.lower() not in reader.suffixes:
                continue
            if not reader.is_data_set or reader.claims(source, file):
                yield file
            else:
                source.log.skip("file", f"it is not in the format {name}", source.name(file))


def _claimant(source: Source, file: Path) -> str | None:
    return next((name for name in _by_suffix(file) if FORMATS[name].claims(source, file)), None)


def _by_suffix(file: Path) -> list[str]:
    return [name for name, each in FORMATS.items() if file.suffix.lower() in each.suffixes]


def _format_of_one(source: Source, file: Path) -> str:
    if not file.stat().st_size:
        raise Unreadable("the file is empty. Save or fetch it again.")
    if name := _claimant(source, file):
        return name
    # Where the suffix leaves one format, its reader can say best what the file lacks.
    if len(candidates := _by_suffix(file)) == 1:
        return candidates[0]
    raise Unreadable(f"its format is not recognised. Name it with --format: {CHOICES}.")
