"""A folder that a user named. Whatever its files say and its links point to, nothing else is read."""

import os
import posixpath
import unicodedata
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from natsort import natsort_keygen, ns

from stepweave.importers.import_log import ImportLog

PHOTO_SUFFIXES = frozenset(
    (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".heic", ".heif", ".ppm")
)
_LITTER = (".", "~$", "__MACOSX", "node_modules")
_LISTINGS_KEPT = 64
_is_file = os.path.isfile  # Path's raises on a name that is too long.
_by_number = natsort_keygen(alg=ns.IGNORECASE)  # 9.jpg before 10.jpg


class Outside(Exception):
    """A path that leads out of its folder."""


class SourceFolder:
    def __init__(self, root: Path, without: Path | None = None) -> None:
        self.root = root.resolve()
        self._without = without
        self._listing = lru_cache(_LISTINGS_KEPT)(_listing)

    def holds(self, path: Path) -> bool:
        return self._is_below(os.path.realpath(path))

    def _is_below(self, path: str) -> bool:
        """Of a normalised path. pathlib would take longer over this than a small photo takes to read."""
        return f"{path}/".startswith(f"{str(self.root).rstrip('/')}/")

    def walk(self, log: ImportLog | None = None) -> Iterator[Path]:
        waiting = [self.root]
        while waiting:
            files, folders = self.contents(waiting.pop(), log)
            yield from files
            waiting += reversed(folders)

    def contents(self, folder: Path, log: ImportLog | None = None) -> tuple[list[Path], list[Path]]:
        """Its regular files and its folders, in the order that a person would count them."""
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: (_by_number(entry.name), entry.name))
        except PermissionError:
            entries = []
            if log:
                log.skip("file", "a folder that you may not read", str(folder.relative_to(self.root)))
        files, folders = [], []
        for entry in entries:
            path = folder / entry.name
            if entry.name.startswith(_LITTER) or path == self._without:
                continue
            if entry.is_symlink() and not self.holds(path):
                if log:
                    log.skip("file", "a link that leads out of SOURCE", str(path.relative_to(self.root)))
            elif entry.is_dir(follow_symlinks=False):
                folders.append(path)
            elif _is_file(path):
                files.append(path)
        return files, folders

    def find(self, start: Path, written: str) -> Path | None:
        """The file at a path as someone on Windows or a Mac wrote it, where case and accents are loose."""
        joined = posixpath.normpath(posixpath.join(start, written.replace("\\", "/")))
        if not self._is_below(joined):
            raise Outside
        if not _is_file(path := Path(joined)):
            parts, path = path.relative_to(self.root).parts, self.root
            for part in parts:
                if (name := self._listing(path).get(_loose(part))) is None:
                    return None
                path /= name
        if not self.holds(path):
            raise Outside
        return path if _is_file(path) else None

    def named(self, stem: str, suffix: str | None = None) -> Path | None:
        """The photo, or the file with that suffix, that has this name in any folder."""
        found = self._names.get(stem + (suffix or ""))
        return None if found is None else self.root / found

    @cached_property
    def _names(self) -> dict[str, str]:
        names: dict[str, str] = {}
        for file in self.walk():
            if (suffix := file.suffix.lower()) in PHOTO_SUFFIXES or suffix == ".npy":
                key = file.stem + suffix if suffix == ".npy" else file.stem
                names.setdefault(key, str(file.relative_to(self.root)))
        return names


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _listing(folder: Path) -> dict[str, str]:
    try:
        return {_loose(child.name): child.name for child in sorted(folder.iterdir())}
    except OSError:
        return {}
