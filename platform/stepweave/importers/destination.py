"""The corpus is built beside DEST, and moved there only when it is whole and checked."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stepweave.corpus.records import PROCEDURES_FILE
from stepweave.errors import InputError
from stepweave.importers.import_log import LOGS
from stepweave.importers.photo_store import FOLDERS
from stepweave.storage import DiskLocation, Location


@dataclass(frozen=True)
class Staging:
    store: Path  # photos; it outlives a stopped import that downloads
    scratch: Path
    corpus: Path

    def take(self, path: str) -> None:
        """Puts a stored photo into the corpus."""
        if not (target := self.corpus / path).exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(self.store / path, target)
            except OSError:  # Some file systems have no hard links.
                shutil.copyfile(self.store / path, target)


def refuse_if_taken(dest: Location, overwrite: bool) -> None:
    if dest.exists() and not dest.is_folder():
        raise InputError(f"{dest} is a file. Give a new folder as DEST.")
    names = {child.name for child in dest.children() if not child.name.startswith(".")}
    if PROCEDURES_FILE in names and not overwrite:
        raise InputError(f"{dest} already holds a corpus. Give a new folder, or replace it with --overwrite.")
    if names and not overwrite:
        raise InputError(f"{dest} is not empty. Give a new folder, or add the corpus to it with --overwrite.")


@contextmanager
def staging_area(dest: Location, resumable: bool) -> Iterator[Staging]:
    parent = dest.path.parent if isinstance(dest, DiskLocation) else Path.cwd()
    work = parent / f".{dest.name}.importing"
    try:
        (store := work / "store").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{parent} cannot be written to ({error.strerror}). Give another DEST.") from None
    resumable |= any(store.iterdir())  # What an earlier try fetched is not lost to a mistyped second one.
    is_done = False
    try:
        with DiskLocation(work).named_if_full(), tempfile.TemporaryDirectory(dir=work) as scratch:
            (corpus := Path(scratch) / "corpus").mkdir()
            yield Staging(store, Path(scratch), corpus)
        is_done = True
    finally:
        if is_done or not resumable or not any(store.iterdir()):
            shutil.rmtree(work, ignore_errors=True)


def publish(corpus: Path, dest: Location) -> None:
    """No photo is replaced, and the procedures go last. So an old corpus stays whole until the new is."""
    if isinstance(dest, DiskLocation) and not dest.exists():
        corpus.rename(dest.path)
        return

    def send(file: Path) -> None:
        target = dest / file.relative_to(corpus).as_posix()
        if file.parent == corpus or not target.exists():
            target.write_bytes(file.read_bytes())

    for folder in (shard for name in FOLDERS for shard in (corpus / name).glob("*")):
        dest.map(send, folder.iterdir())
    for name in (*LOGS, PROCEDURES_FILE):
        send(corpus / name)
