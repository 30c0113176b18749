"""Whether a stored file can be used: it is whole, and of a format that this release reads.

Every write is atomic, but a copy, a full disk or a person can still cut or delete a file later. So a stage
counts as done only if `is_whole` holds for its files, and else it runs again.
"""

import json
import logging
import os
from contextlib import suppress
from typing import Any, BinaryIO

from stepweave.digests import digest_bytes
from stepweave.errors import InputError
from stepweave.storage.location import Location, parquet_footer


def is_whole(
    file: Location,
    *,
    rows: int | None = None,
    size: int | None = None,
    content: str | None = None,
    expected: bool = False,
) -> bool:
    """For a file that can be made again. A damaged one gets a note, as does a lost one that was `expected`.

    Its format tells whether it was cut. So do its number of `rows`, its `size` and its `content` digest.
    """
    try:
        with file.open() as stream, suppress(ValueError, KeyError, TypeError):
            if size in (None, stream.seek(0, os.SEEK_END)) and _is_complete(file.name, stream, rows, content):
                return True
        logging.getLogger("stepweave").warning("%s is damaged, so it is made again.", file)
    except (FileNotFoundError, NotADirectoryError):
        if expected:
            logging.getLogger("stepweave").warning("%s is missing, so it is made again.", file)
    return False


def require_content(file: Location, content: str, way_out: str) -> bytes:
    """Reads a file that is named by its content, and that this job cannot make again."""
    try:
        data = file.read_bytes()
    except FileNotFoundError:
        raise InputError(f"{file} is missing. {way_out}") from None
    if digest_bytes(data) != content:
        raise InputError(f"{file} is damaged. {way_out}")
    return data


def readable(document: Any, newest: int, origin: object) -> dict[str, Any]:
    """The document without its version. One from a later release is refused, and never misread."""
    if document["version"] > newest:
        raise InputError(f"{origin} was made by a newer Stepweave. Upgrade to read it.")
    return {key: value for key, value in document.items() if key != "version"}


def safetensors_header(stream: BinaryIO) -> tuple[int, dict[str, Any]]:
    """Where the tensors start, and the JSON before them. The library reads that only from a local path."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    length = int.from_bytes(stream.read(8), "little")
    return 8 + length, json.loads(stream.read(min(length, size)))


def _is_complete(name: str, stream: BinaryIO, rows: int | None, content: str | None) -> bool:
    """Of a large file, only the header or the footer is read."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    if content is not None:
        return digest_bytes(stream.read()) == content
    match name.rpartition(".")[2]:
        case "json":
            return json.load(stream) is not None
        case "jsonl":
            return rows == len([json.loads(line) for line in stream])
        case "parquet":
            return rows in (None, parquet_footer(stream).num_rows)
        case "safetensors":
            start, header = safetensors_header(stream)
            end: int = max(entry.get("data_offsets", [0, 0])[1] for entry in header.values())
            return size == start + end
        case "png":
            stream.seek(max(0, size - 8))
            return stream.read(4) == b"IEND"
    return size > 0
