"""What a disk and S3 have in common."""

import json
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from stepweave.errors import InputError

A = TypeVar("A")
B = TypeVar("B")
UNFINISHED = ".unfinished-"  # starts the name of a file that is being written
RECORDS = ".checksums"  # the folder in which integrity.py describes the files beside it


class StorageError(OSError):
    """The storage failed, through no fault of the file that was asked for."""


class DamagedFile(InputError, ValueError):
    """A stored file has changed, or cannot be read in its format."""

    def __str__(self) -> str:
        return f"{self.args[0]} is damaged. Restore it, or run the job that made it again."


@dataclass(frozen=True)
class StoredFile:
    location: "Location"
    parts: tuple[str, ...]  # its path, below the folder that was walked
    size: int
    modified: float
    names: int = 1  # its hard links

    @property
    def is_unfinished(self) -> bool:
        return any(part.startswith(UNFINISHED) for part in self.parts)


class Location(ABC):
    """A file or folder. It is absolute, so that it means the same in a Ray worker as in the driver."""

    @abstractmethod
    def __truediv__(self, name: str) -> "Location": ...

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def parent(self) -> "Location": ...

    @property
    @abstractmethod
    def uri(self) -> str: ...

    def check_reachable(self) -> None:  # noqa: B027  (a disk always is)
        """Refuses a wrong address at once."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def is_folder(self) -> bool: ...

    @abstractmethod
    def children(self, prefix: str = "") -> list["Location"]:
        """What a folder holds, by name, without the checksums. A folder that does not exist holds nothing."""

    @abstractmethod
    def walk(self) -> Iterator[StoredFile]:
        """Every file below this folder. It follows no symbolic link."""

    @abstractmethod
    def stamp(self) -> str:
        """A text that changes when this file does, without reading it."""

    @abstractmethod
    def stamps(self) -> Callable[[str], str | None]:
        """The stamp for each path below this folder, at a cost that suits a million files."""

    @abstractmethod
    def open(self) -> BinaryIO: ...

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    @abstractmethod
    def write_bytes(self, data: bytes) -> None: ...

    @abstractmethod
    def create(self, data: bytes) -> None:
        """Write a new file for good. Of several writers one succeeds, and the others get FileExistsError."""

    @abstractmethod
    def remove(self) -> None:
        """Of a file, if it is there."""

    def remove_empty_folders(self) -> None:  # noqa: B027  (S3 has none)
        """This one, and those below it."""

    def read_json(self) -> Any:
        try:
            return json.loads(self.read_bytes())
        except ValueError:
            raise DamagedFile(self) from None

    def write_json(self, value: Any) -> None:
        self.write_bytes(json_bytes(value))

    def size(self) -> int:
        with self.open() as stream:
            return stream.seek(0, os.SEEK_END)

    def map(self, work: Callable[[A], B], items: Iterable[A]) -> list[B]:
        """For work that waits on many small files here: as many at once as suits this storage."""
        return list(map(work, items))

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """For libraries that take only a path."""
        with tempfile.TemporaryDirectory() as scratch:
            with self.open() as source, (file := Path(scratch) / self.name).open("wb") as copy:
                shutil.copyfileobj(source, copy, 2**26)
            yield file


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
