"""Files on a disk, which several machines may share."""

import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from stepweave.errors import InputError
from stepweave.storage.location import RECORDS, UNFINISHED, Location, StorageError, StoredFile

_NO_ROOM = 2**20  # bytes


@dataclass(frozen=True)
class DiskLocation(Location):
    path: Path

    @staticmethod
    def resolve(text: str | os.PathLike[str]) -> "DiskLocation":
        return DiskLocation(Path(os.path.expanduser(text)).resolve())  # noqa: PTH111  (Path's raises on ~nobody)

    def __truediv__(self, name: str) -> "DiskLocation":
        return DiskLocation(self.path / name)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> "DiskLocation":
        return DiskLocation(self.path.parent)

    @property
    def uri(self) -> str:
        return self.path.as_uri()

    def exists(self) -> bool:
        """NFS remembers for up to a minute that a name was absent, unless its folder is opened again."""
        if self.path.exists():
            return True
        for folder in reversed(self.path.parents):
            with suppress(OSError):
                os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        return self.path.exists()

    def is_folder(self) -> bool:
        return self.exists() and self.path.is_dir()

    def children(self, prefix: str = "") -> list[Location]:
        names = sorted(os.listdir(self.path)) if self.is_folder() else []  # noqa: PTH208  (few become a Path)
        shown = (name for name in names if name != RECORDS and not name.startswith(UNFINISHED))
        return [self / name for name in shown if name.startswith(prefix)]

    def walk(self) -> Iterator[StoredFile]:
        for folder, _, names in os.walk(self.path):
            above = Path(folder).relative_to(self.path).parts
            for name in names:
                with suppress(FileNotFoundError):  # a running job has moved it
                    status = (path := Path(folder, name)).lstat()
                    facts = status.st_size, status.st_mtime, status.st_nlink
                    yield StoredFile(DiskLocation(path), (*above, name), *facts)

    def stamp(self) -> str:
        return _stamp(str(self.path))

    def stamps(self) -> Callable[[str], str | None]:
        def stamp(name: str) -> str | None:
            with suppress(OSError, ValueError):
                return _stamp(f"{self.path}/{name}")
            return None

        return stamp

    def open(self) -> BinaryIO:
        self.exists()  # another machine may just have written it
        return self.path.open("rb")

    def write_bytes(self, data: bytes) -> None:
        self._write(data, Path.replace)

    def create(self, data: bytes) -> None:
        new_folders = list(takewhile(lambda folder: not folder.exists(), self.path.parents))
        self._write(data, os.link)  # unlike a rename, a link fails if the name is taken
        for entry in (self.path, *new_folders):  # else a power cut may lose the name
            descriptor = os.open(entry.parent, os.O_RDONLY)
            with suppress(OSError):  # some network file systems cannot sync a folder
                os.fsync(descriptor)
            os.close(descriptor)

    def _write(self, data: bytes, put_in_place: Callable[[Path, Path], object]) -> None:
        """Write beside the target first: neither a reader nor a second writer sees half a file."""
        unfinished = self.path.with_name(f"{UNFINISHED}{uuid.uuid4().hex}")
        try:
            with self.named_if_full():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with unfinished.open("wb") as stream:
                    stream.write(data)
                    stream.flush()
                    if data:
                        os.fsync(stream.fileno())  # else a power cut may leave the new name on an empty file
                put_in_place(unfinished, self.path)
        finally:
            with suppress(OSError):
                unfinished.unlink()

    @contextmanager
    def named_if_full(self) -> Iterator[None]:
        """A write that fails for want of room does not say where."""
        try:
            yield
        except OSError as error:
            if error.errno == errno.EFBIG:
                raise StorageError(
                    f"{self} needs a larger file than its disk or `ulimit -f` allows. Write to another disk."
                ) from None
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise self.out_of_room() from None
            raise

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def remove_empty_folders(self) -> None:
        for folder, _, _ in os.walk(self.path, topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        yield self.path

    def is_full(self) -> bool:
        return self.exists() and shutil.disk_usage(self.path).free < _NO_ROOM

    def out_of_room(self) -> StorageError:
        return StorageError(
            f"The disk that holds {self} is full. Make room, and the same command goes on from here."
        )


def _stamp(path: str) -> str:
    # No program can set the time of change back, as `cp -p` does that of modification.
    status = os.stat(path)  # noqa: PTH116  (a Path for each of a million costs)
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


@contextmanager
def new_folder(destination: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a draft to fill, so that an export appears whole or not at all."""
    if "://" in str(destination):
        raise InputError(f"{destination}: an export is written to a disk. Give a folder, and upload that.")
    folder = DiskLocation.resolve(destination)
    if folder.exists() and not (folder.is_folder() and not folder.children()):
        raise InputError(f"{folder} exists already. Name a new folder, or remove that one.")
    try:
        folder.path.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=folder.path.parent, prefix=UNFINISHED)
    except OSError as error:
        raise InputError(f"{folder}: cannot write there ({error.strerror}). Name another folder.") from None
    with scratch, folder.named_if_full():
        (draft := Path(scratch.name) / "export").mkdir()
        yield draft
        draft.replace(folder.path)
