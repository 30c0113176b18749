"""Finds each step's photo or vector, proves that it can be used, and keeps one copy of it."""

import posixpath
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

from stepweave.corpus.photos import BadFile, decode_features, decode_photo, read_file
from stepweave.corpus.problems import quote
from stepweave.digests import digest, digest_bytes
from stepweave.importers.downloads import Downloader
from stepweave.importers.source import PhotoName
from stepweave.importers.source_folder import PHOTO_SUFFIXES, Outside, SourceFolder
from stepweave.storage import DiskLocation, Location

FOLDERS = ("images", "features")
NOT_DOWNLOADED = "it is a URL, and counts as missing without --download"
_SERVED = ("", "static/", "public/")  # the folders that site generators put at the root
_URL = re.compile(r"https?://|//", re.IGNORECASE)


@dataclass(frozen=True)
class PhotoReference:
    """A step's file as the source gives it."""

    written: str | PhotoName | Path
    is_vector: bool
    beside: Path  # the file that names it

    @property
    def url(self) -> str | None:
        text = self.written.url if isinstance(self.written, PhotoName) else self.written
        if not isinstance(text, str) or not _URL.match(text):
            return None
        return f"https:{text}" if text.startswith("//") else text


@dataclass(frozen=True)
class MissingPhoto:
    reason: str
    detail: str


@dataclass(frozen=True)
class PhotoStore:
    source: SourceFolder
    elsewhere: SourceFolder | None  # --photos
    vectors: SourceFolder | None  # --features
    downloader: Downloader | None
    store: Path  # holds only files that were proved, under their paths in the corpus
    earlier: Location  # DEST, which may have downloads of an earlier import

    def fetch(self, wanted: PhotoReference) -> str | MissingPhoto:
        """Its path in the corpus."""
        written = wanted.written
        name = written.name if isinstance(written, Path) else written
        shown = wanted.url or quote(name.stems[0] if isinstance(name, PhotoName) else name)
        try:
            if self.vectors and not wanted.is_vector:
                if file := self._vector(self.vectors, wanted):
                    return self._keep_file(file, is_vector=True)
                return MissingPhoto("--features has no .npy file of its name", shown)
            if file := self._local(wanted):
                return self._keep_file(file, wanted.is_vector)
        except Outside:
            return MissingPhoto(
                "its path leads out of SOURCE: give a folder that holds both, or --photos", shown
            )
        except BadFile as fault:
            return MissingPhoto("it is broken, and counts as missing", f"{shown}: {fault}")
        if wanted.url is None or wanted.is_vector:
            return MissingPhoto("there is no such file, so it counts as missing", shown)
        return self._download(wanted.url)

    def _local(self, wanted: PhotoReference) -> Path | None:
        folders = [*filter(None, [self.elsewhere]), self.source]
        if isinstance(written := wanted.written, Path):
            return written
        if isinstance(written, PhotoName):
            return next(filter(None, (each.named(stem) for each in folders for stem in written.stems)), None)
        if wanted.url:
            return None
        tries = [(self.source, wanted.beside.parent, written)]
        if written.startswith(("/", "\\")):  # from the root of a site or a repository, some folder above
            above = (folder for folder in wanted.beside.parents if folder.is_relative_to(self.source.root))
            tries += [(self.source, folder, served + written[1:]) for folder in above for served in _SERVED]
        else:
            tries.append((self.source, self.source.root, written))
        if self.elsewhere:
            tries += [(self.elsewhere, self.elsewhere.root, path) for path in self._mirrored(wanted, written)]
        return _first(tries)

    def _vector(self, vectors: SourceFolder, wanted: PhotoReference) -> Path | None:
        if isinstance(written := wanted.written, PhotoName):
            return next(filter(None, (vectors.named(stem, ".npy") for stem in written.stems)), None)
        if wanted.url or isinstance(written, Path):
            return vectors.named(Path(re.split("[?#]", str(written))[0]).stem, ".npy")
        paths = self._mirrored(wanted, written)
        return _first([(vectors, vectors.root, f"{posixpath.splitext(path)[0]}.npy") for path in paths])

    def _mirrored(self, wanted: PhotoReference, written: str) -> list[str]:
        """Its path in the source, and that without its first folder, for which another folder may stand."""
        start = wanted.beside.parent.relative_to(self.source.root)
        path = posixpath.normpath(posixpath.join(start, written.replace("\\", "/")))
        return [path, re.sub(r"^(\.\./|/)*[^/]*/", "", path)]

    def _keep_file(self, file: Path, is_vector: bool) -> str:
        data = read_file(DiskLocation(file.parent), file.name)
        return self._keep(_path(digest_bytes(data), ".npy" if is_vector else _photo_suffix(file.name)), data)

    def _download(self, url: str) -> str | MissingPhoto:
        if self.downloader is None:
            return MissingPhoto(NOT_DOWNLOADED, url)
        # Named by its URL, so that a later import knows it without asking the server.
        path = _path(digest(url), _photo_suffix(re.split("[?#]", url)[0]))
        if (self.store / path).exists():
            return path
        earlier = self.earlier / path
        try:
            return self._keep(path, earlier.read_bytes() if earlier.exists() else self.downloader.fetch(url))
        except BadFile as fault:
            reason = "its download failed: the same command with --overwrite tries again"
            return MissingPhoto(reason, f"{url}: {fault}")

    def _keep(self, path: str, data: bytes) -> str:
        if not (target := self.store / path).exists():
            (decode_features if is_vector(path) else decode_photo)(data)
            target.parent.mkdir(parents=True, exist_ok=True)
            # Not Location.write_bytes: it waits for the disk, which would take hours for a million files.
            (unfinished := self.store / uuid.uuid4().hex).write_bytes(data)
            unfinished.replace(target)
        return path


def is_vector(path: str) -> bool:
    return path.endswith(".npy")


def _path(name: str, suffix: str) -> str:
    return f"{FOLDERS[is_vector(suffix)]}/{name[:2]}/{name}{suffix}"


def _photo_suffix(name: str) -> str:
    suffix = posixpath.splitext(name)[1].lower()
    return suffix if suffix in PHOTO_SUFFIXES else ".jpg"


def _first(tries: list[tuple[SourceFolder, Path, str]]) -> Path | None:
    outside = 0
    for folder, start, path in tries:
        try:
            if file := folder.find(start, path):
                return file
        except Outside:
            outside += 1
    if outside == len(tries):
        raise Outside
    return None
