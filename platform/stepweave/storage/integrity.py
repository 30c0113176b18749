"""Checksums of stored files, which also record that a file is Stepweave's own.

Every write is atomic, but a copy, a disk or a person can still cut or change a file later. So each file has a
*record*: an empty file `.checksums/NAME.CRC32` in its folder. The record is written first, and a file may
have several. Neither a kill between the two writes nor two jobs that write at once can therefore make a good
file look damaged. A file with no record at all, as in an old export, is checked by its format alone.

Reading a file always checks its bytes. Asking whether a large file `is_whole` must stay cheap, so that a job
which reuses a model does not read it. Such a file gets a second record, `NAME.STAMP`, for the size and dates
at which it was last found whole.
"""

import io
import json
import logging
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

from stepweave.digests import digest, digest_bytes
from stepweave.errors import InputError
from stepweave.storage.location import RECORDS, DamagedFile, Location, StoredFile, json_bytes

if TYPE_CHECKING:
    import pyarrow as pa

_LARGE = 2**19  # bytes, above which a file has a stamp
_CHUNK = 2**24  # bytes that are hashed at a time
_PAGE_BYTES = 2**30  # half of what a page of Parquet can hold

log = logging.getLogger("stepweave")


def write_checked(file: Location, data: bytes) -> None:
    _record(file, _checksum(data)).write_bytes(b"")
    file.write_bytes(data)
    if len(data) > _LARGE:
        with suppress(FileNotFoundError):  # a second job may have removed it
            _stamp_record(file).write_bytes(b"")


def create_checked(file: Location, data: bytes) -> None:
    """As `Location.create`: of several writers one succeeds."""
    _record(file, _checksum(data)).write_bytes(b"")
    file.create(data)


def write_checked_json(file: Location, value: Any) -> None:
    write_checked(file, json_bytes(value))


def write_checked_table(file: Location, table: "pa.Table") -> None:
    import pyarrow.parquet as pq

    # Nearly all bytes are floats, which do not compress.
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    if table.nbytes > _PAGE_BYTES:  # a page holds whole batches of rows
        options["write_batch_size"] = 1
    pq.write_table(table, sink := io.BytesIO(), **options)
    write_checked(file, sink.getvalue())


def read_checked(file: Location) -> bytes:
    """Raises `DamagedFile`, an `InputError` that names the file, or `FileNotFoundError`."""
    data = file.read_bytes()
    if not _is_recorded_as(file, _checksum(data)):
        with suppress(OSError):  # a failing disk changes bytes and no date, and the next job must know
            _stamp_record(file).remove()
        raise DamagedFile(file)
    return data


def read_checked_json(file: Location) -> Any:
    try:
        return json.loads(read_checked(file))
    except ValueError:
        raise DamagedFile(file) from None


def read_checked_table(file: Location, columns: list[str] | None = None) -> "pa.Table":
    """A few columns do not cost the whole of a large file: they are checked by its stamp."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    if columns is None:
        return pq.ParquetFile(pa.BufferReader(read_checked(file))).read(use_threads=False)
    with file.open() as stream:
        if not _is_sound(file, stream):
            raise DamagedFile(file)
        return pq.ParquetFile(stream, metadata=_parquet_footer(stream)).read(columns, use_threads=False)


def is_whole(
    file: Location, *, rows: int | None = None, content: str | None = None, expected: bool = False
) -> bool:
    """For a file that can be made again. A damaged one gets a note, as does a lost one that was `expected`.

    `rows` are those that it must have. `content` is the digest of a file that is named by its content.
    """
    try:
        with file.open() as stream:
            if digest_bytes(stream.read()) == content if content else _is_sound(file, stream, rows):
                return True
        log.warning("%s is damaged, so it is made again.", file)
    except (FileNotFoundError, NotADirectoryError):
        if expected:
            log.warning("%s is missing, so it is made again.", file)
    return False


def require_whole(file: Location) -> None:
    """For a file that a library will read by its path."""
    with file.open() as stream:
        if not _is_sound(file, stream):
            raise DamagedFile(file)


def require_content(file: Location, content: str, way_out: str) -> bytes:
    """Reads a file that is named by its content, and that this job cannot make again."""
    try:
        data = file.read_bytes()
    except FileNotFoundError:
        raise InputError(f"{file} is missing. {way_out}") from None
    if digest_bytes(data) != content:
        raise InputError(f"{file} is damaged. {way_out}")
    return data


def remove_checked(file: Location) -> None:
    """With its records."""
    for each in (file, *_records(file)):
        each.remove()


@dataclass(frozen=True)
class OwnFile:
    """A name that Stepweave has written to. Remove the file before its records."""

    parts: tuple[str, ...]  # its path, below the folder that was walked
    file: StoredFile | None  # None where only the records are left
    records: list[StoredFile]


def own_files(folder: Location) -> list[OwnFile]:
    """Those below this folder that have a record, in one walk. No file is read."""
    files = {file.parts: file for file in folder.walk()}
    return [OwnFile(parts, files.get(parts), records) for parts, records in _by_file(files).items()]


def add_checksums(root: Location, is_own: Callable[[tuple[str, ...]], bool]) -> None:
    """Records the files of an earlier release, chosen by their paths below `root`. It can be repeated."""
    files = {file.parts: file for file in root.walk()}
    recorded = _by_file(files)
    old = [file for file in files.values() if file.parts not in recorded and is_own(file.parts)]
    root.map(_add_checksum, (file.location for file in old))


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


def _checksum(data: bytes) -> str:
    """CRC-32 notices every change of up to four bytes in a row, at over twice the speed of SHA-256."""
    return f"{zlib.crc32(data):08x}"


def _stream_checksum(stream: BinaryIO) -> str:
    stream.seek(0)
    value = 0
    for chunk in iter(partial(stream.read, _CHUNK), b""):
        value = zlib.crc32(chunk, value)
    return f"{value:08x}"


def _record(file: Location, value: str) -> Location:
    return file.parent / RECORDS / f"{file.name}.{value}"


def _stamp_record(file: Location) -> Location:
    return _record(file, digest(file.stamp()))


def _records(file: Location) -> Iterator[Location]:
    listed = (file.parent / RECORDS).children(prefix=f"{file.name}.")
    return (record for record in listed if record.name.rpartition(".")[0] == file.name)


def _by_file(files: dict[tuple[str, ...], StoredFile]) -> dict[tuple[str, ...], list[StoredFile]]:
    """The records among these, by the path of the file that they describe."""
    records: dict[tuple[str, ...], list[StoredFile]] = {}
    for parts, file in files.items():
        if parts[-2:-1] == (RECORDS,) and not file.is_unfinished:
            records.setdefault((*parts[:-2], parts[-1].rpartition(".")[0]), []).append(file)
    return records


def _is_recorded_as(file: Location, checksum: str) -> bool:
    return _record(file, checksum).exists() or not any(_records(file))


def _add_checksum(file: Location) -> None:
    """A file that is cut gets none, so that a good copy can still take its place."""
    with suppress(FileNotFoundError), file.open() as stream:
        if _is_complete(file.name, stream, None):
            _record(file, _stream_checksum(stream)).write_bytes(b"")


def _is_sound(file: Location, stream: BinaryIO, rows: int | None = None) -> bool:
    stamp = _stamp_record(file) if stream.seek(0, os.SEEK_END) > _LARGE else None
    if not (stamp and stamp.exists()):
        if not _record(file, _stream_checksum(stream)).exists():
            return not any(_records(file)) and _is_complete(file.name, stream, rows)
        if stamp:
            with suppress(OSError):  # a workspace may be read-only
                stamp.write_bytes(b"")
    return rows is None or _is_complete(file.name, stream, rows)


def _is_complete(name: str, stream: BinaryIO, rows: int | None) -> bool:
    """Whether its format shows no cut. Of a large file, only the header or the footer is read."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    try:
        match name.rpartition(".")[2]:
            case "json":
                return json.load(stream) is not None
            case "jsonl":
                return rows in (None, len([json.loads(line) for line in stream]))
            case "parquet":
                return rows in (None, _parquet_footer(stream).num_rows)
            case "safetensors":
                start, header = safetensors_header(stream)
                end: int = max(entry.get("data_offsets", [0, 0])[1] for entry in header.values())
                return size == start + end
            case "png":
                stream.seek(max(0, size - 8))
                return stream.read(4) == b"IEND"
    except (ValueError, KeyError, TypeError, IndexError):
        return False
    return size > 0


def _parquet_footer(stream: BinaryIO) -> Any:
    """pyarrow would read the last 64 kB for it, and a photo cache on S3 has thousands of files."""
    import pyarrow.parquet as pq

    size = stream.seek(0, os.SEEK_END)
    stream.seek(max(0, size - 8))
    stream.seek(max(0, size - 8 - int.from_bytes(stream.read(4), "little")))
    footer = io.BytesIO(stream.read())
    try:
        return pq.read_metadata(footer)
    except OSError as error:  # as pyarrow calls a changed byte. Those of the storage came before.
        raise ValueError(error) from None
