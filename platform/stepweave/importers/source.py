"""What a format's reader is given, with bytes as text, and what it hands on."""

import io
import pickle
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

from stepweave.corpus.records import SPLIT_NAMES
from stepweave.digests import digest_bytes
from stepweave.importers.import_log import ImportLog
from stepweave.importers.source_folder import SourceFolder
from stepweave.storage.text import encoding_of

DOCUMENT_BYTES = 50_000_000  # of a file that is parsed whole: a page, a guide, JSON-LD that is not in lines
_HEAD_BYTES = 2**18
_SAMPLE_BYTES = 2**24  # from which the encoding is told


@dataclass(frozen=True)
class PhotoName:
    """A photo that a data set knows by its file name alone, in whichever folder it lies."""

    stems: tuple[str, ...]  # the first that exists is taken
    url: str | None = None  # for when none does


@dataclass(frozen=True)
class RawProcedure:
    """A line of the corpus, unchecked. A step's `image` is still the source's path, URL or PhotoName.

    A Path is a photo that the reader has taken out of the source's own file.
    """

    record: dict[str, Any]
    file: Path  # paths start from its folder
    place: str  # where a person finds it in the source
    parts: Sequence[str] = ()  # procedures that have a part in common get one group


class Unreadable(Exception):
    """A file or procedure that cannot be used. The message is the cause and the way out."""


@dataclass(frozen=True)
class Source:
    folder: SourceFolder
    file: Path | None  # if the user named one file and not a folder
    encoding: str | None  # of the files that are not Unicode
    log: ImportLog
    scratch: Path

    def name(self, file: Path) -> str:
        """Its path in the source, with any bytes that are no text made visible."""
        relative = file.relative_to(self.folder.root).as_posix()
        return relative.encode(errors="surrogateescape").decode(errors="backslashreplace")

    def id_of(self, file: Path) -> str:
        return self.name(file.with_suffix(""))

    def split_of(self, path: Path) -> str | None:
        """The split that a path names, as in `train/tea` or `test-00000-of-00002.parquet`."""
        name = re.sub(r"[-_]\d{1,5}(-of-[\w-]+)?\.", ".", self.name(path).lower())
        return next((SPLIT_NAMES[word] for word in re.split("[./]", name) if word in SPLIT_NAMES), None)

    def embedded(self, data: bytes, name: str) -> Path:
        """A file for a photo that lies within another file."""
        (folder := self.scratch / "embedded" / digest_bytes(data)).mkdir(parents=True, exist_ok=True)
        file = folder / (re.sub(r"[^\w. -]", "_", name.rpartition("/")[2][-50:]).lstrip(".") or "photo.jpg")
        file.write_bytes(data)
        return file

    def head(self, file: Path) -> str:
        """Enough of its start to tell the format by."""
        with file.open("rb") as stream:
            data = stream.read(_HEAD_BYTES)
        return data.decode(encoding_of(data), errors="replace")

    def text(self, file: Path) -> str:
        if file.stat().st_size > DOCUMENT_BYTES:
            raise Unreadable(f"the file has more than {DOCUMENT_BYTES:,} bytes. Divide it.")
        with self.open(file) as stream:
            return io.TextIOWrapper(stream, "utf-8").read()

    @contextmanager
    def open(self, file: Path) -> Iterator[BinaryIO]:
        """Its text as UTF-8, with no byte-order mark."""
        with file.open("rb") as stream:
            encoding = encoding_of(stream.read(_SAMPLE_BYTES), self.encoding)
        if not self.encoding and not encoding.startswith("utf"):
            self.log.note(
                f"text that is not UTF-8 was read as {encoding}. If it looks wrong, give --encoding.",
                self.name(file),
            )
        with tempfile.SpooledTemporaryFile(_HEAD_BYTES, dir=str(self.scratch)) as copy:
            try:
                with file.open(encoding=encoding, newline="") as original:
                    for chunk in iter(partial(original.read, _HEAD_BYTES), ""):
                        copy.write(chunk.encode())
            except UnicodeError:
                raise Unreadable(
                    f"the text is not all {encoding}. Save it as UTF-8, or give --encoding."
                ) from None
            copy.seek(0)
            yield cast(BinaryIO, copy)


def gathered(rows: Iterable[tuple[str, Any]], scratch: Path) -> Iterator[tuple[str, list[Any]]]:
    """Each key with its values, both in the order of their first appearance. The rows wait on disk."""
    starts: dict[str, list[int]] = {}
    with tempfile.TemporaryFile(dir=scratch) as file:
        for key, value in rows:
            starts.setdefault(key, []).append(file.tell())
            pickle.dump(value, file)
        for key, own in starts.items():
            yield key, [pickle.load(file) for _ in map(file.seek, own)]
