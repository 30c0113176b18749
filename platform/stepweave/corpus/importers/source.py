"""The files to import as the readers take them: bytes as text, and scattered rows by procedure."""

import io
import json
import re
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO, cast

from w3lib.encoding import html_body_declared_encoding

from stepweave.corpus.importers import limits
from stepweave.corpus.importers.draft import Unreadable
from stepweave.corpus.importers.folder import Folder
from stepweave.corpus.importers.report import Report
from stepweave.corpus.records import SPLIT_NAMES
from stepweave.storage.text import COMMON, UNICODE, encoding_of

PAGES = (".html", ".htm", ".xhtml")

_HEAD_BYTES = 2**18
_SAMPLE_BYTES = 2**24  # from which the encoding is told


@dataclass(frozen=True)
class Source:
    folder: Folder
    file: Path | None  # if the user named one file and not a folder
    encoding: str | None  # of the files that are not Unicode
    report: Report
    scratch: Path

    def name(self, file: Path) -> str:
        """Its path in the source, with any bytes that are no text made visible."""
        relative = file.relative_to(self.folder.root).as_posix()
        return relative.encode(errors="surrogateescape").decode(errors="backslashreplace")

    def id_of(self, file: Path) -> str:
        return self.name(file.with_suffix(""))

    def split_of(self, path: Path) -> str | None:
        """The split that a path names, as in `train/tea` or `test-00000-of-00002.parquet`."""
        words = (
            re.sub(r"[-_]\d{1,5}(-of-[\w-]+)?\.", ".", self.name(path).lower()).replace(".", "/").split("/")
        )
        return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)

    def head(self, file: Path) -> str:
        """Enough of its start to tell the format by."""
        with file.open("rb") as stream:
            data = stream.read(_HEAD_BYTES)
        return data.decode(encoding_of(data), errors="replace")

    def text(self, file: Path) -> str:
        if file.stat().st_size > limits.DOCUMENT_BYTES:
            raise Unreadable(f"the file has more than {limits.DOCUMENT_BYTES:,} bytes. Divide it.")
        with self.open(file) as stream:
            return io.TextIOWrapper(stream, "utf-8").read()

    @contextmanager
    def open(self, file: Path) -> Iterator[BinaryIO]:
        """Its text as UTF-8, with no byte-order mark."""
        with file.open("rb") as stream:
            sample = stream.read(_SAMPLE_BYTES)
        encoding = encoding_of(sample, COMMON)
        stated = self.encoding or (
            html_body_declared_encoding(sample) if file.suffix.lower() in PAGES else None
        )
        if stated and encoding not in UNICODE and (self.encoding or not stated.startswith("utf")):
            encoding = stated
        if self.encoding and encoding == "utf-8" and sample.isascii():  # its first odd byte may come later
            encoding = self.encoding
        if encoding not in UNICODE and not self.encoding:
            self.report.note(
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
    ranks: dict[str, int] = {}
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        closing(sqlite3.connect(Path(folder) / "rows")) as database,
    ):
        database.executescript("PRAGMA journal_mode = OFF; CREATE TABLE rows (rank, value)")
        database.execute("CREATE INDEX by_rank ON rows (rank)")
        ranked = ((ranks.setdefault(key, len(ranks)), json.dumps(value)) for key, value in rows)
        database.executemany("INSERT INTO rows VALUES (?, ?)", ranked)
        ordered = groupby(database.execute("SELECT * FROM rows ORDER BY rank, rowid"), itemgetter(0))
        for key, (_, found) in zip(ranks, ordered, strict=True):
            yield key, [json.loads(value) for _, value in found]
