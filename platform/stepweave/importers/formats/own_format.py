"""Stepweave's own format, to filter a corpus, add trees to it, or fetch the photos that it names by URL."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stepweave.corpus.annotations import annotations_of
from stepweave.corpus.reader import read_procedures
from stepweave.corpus.records import PROCEDURES_FILE
from stepweave.corpus.schema import to_record
from stepweave.importers.json_files import objects, values
from stepweave.importers.source import RawProcedure, Source
from stepweave.storage import DiskLocation

_STEPS = re.compile(r'"steps"\s*:\s*\[\s*\{')


def claims(source: Source, file: Path) -> bool:
    return _STEPS.search(source.head(file)) is not None


def read(source: Source, file: Path) -> Iterator[RawProcedure]:
    for place, record in _records(source, file):
        if not isinstance(record, dict):
            source.log.skip("procedure", 'it is no object with "id" and "steps"', place)
            continue
        for step in objects(record.get("steps")):
            if step.get("image_url") and not (step.get("image") or step.get("features")):
                step["image"] = step.pop("image_url")
        yield RawProcedure(record, file, place)


def _records(source: Source, file: Path) -> Iterator[tuple[str, Any]]:
    """Trees that were drawn in `annotate` lie beside the file, and go into the new corpus's lines."""
    corpus = DiskLocation(file.parent)
    if file.name == PROCEDURES_FILE and annotations_of(corpus).newest():
        return ((f"{source.name(file)}:{each.line}", to_record(each)) for each in read_procedures(corpus))
    return values(source, file)
