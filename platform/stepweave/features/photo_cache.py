"""Encoded photos, filed by the encoder and by the photo's content, in Parquet packs."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from stepweave.corpus.photos import BadFile
from stepweave.corpus.problems import Problem, quote
from stepweave.corpus.records import SPLITS
from stepweave.digests import digest
from stepweave.features.encoders import PHOTOS_AT_ONCE, Array, PhotoEncoder
from stepweave.features.snapshot import Snapshot
from stepweave.storage import Location
from stepweave.storage.integrity import is_whole, read_checked_table, remove_checked, write_checked_table
from stepweave.workspace import Workspace

_PACK = re.compile(r"[0-9a-f]{24}\.parquet")  # any other file is the user's


class PhotoCache:
    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self._contents: dict[str, list[str]] = {}  # of the packs that were read

    def index(self) -> dict[str, str]:
        """The pack that holds each photo."""
        packs = [each for each in self.folder.children() if _PACK.fullmatch(each.name)]
        new = [pack for pack in packs if not self._contents.get(pack.name)]
        self._contents.update(
            zip((pack.name for pack in new), self.folder.map(self._photos_in, new), strict=True)
        )
        return {photo: pack.name for pack in packs for photo in self._contents[pack.name]}

    def _photos_in(self, pack: Location) -> list[str]:
        if is_whole(pack):
            return list(read_checked_table(pack, ["photo"])["photo"].to_pylist())
        remove_checked(pack)  # its photos may come back in a pack of another name
        return []

    def add(self, photos: Sequence[str], vectors: Sequence[Array]) -> None:
        table = pa.table({"photo": photos, "vector": [vector.tobytes() for vector in vectors]})
        write_checked_table(self.folder / f"{digest(photos)}.parquet", table)

    def read(self, packs: Iterable[str], wanted: set[str]) -> dict[str, Array]:
        rows = (row for pack in packs for row in read_checked_table(self.folder / pack).to_pylist())
        return {
            row["photo"]: np.frombuffer(row["vector"], np.float32) for row in rows if row["photo"] in wanted
        }


@dataclass(frozen=True, slots=True)
class ImageFile:
    photo: str  # the digest of its content
    path: str
    line: int


def image_files(
    snapshot: Snapshot, workspace: Workspace, splits: Sequence[str] = SPLITS
) -> Iterator[ImageFile]:
    for entry in snapshot.entries(workspace, *splits):
        for step, photo in zip(entry.procedure.steps, entry.photos, strict=True):
            if step.image and photo:
                yield ImageFile(photo, step.image, entry.procedure.line)


class PackEncoder:
    """The work of one encoding actor: from image files to a pack in the cache."""

    def __init__(self, snapshot: Snapshot, cache: PhotoCache, build: Callable[[], PhotoEncoder]) -> None:
        self._snapshot, self._cache, self._build = snapshot, cache, build

    @cached_property
    def _encoder(self) -> PhotoEncoder:
        # Not built in __init__: Ray answers an error there by starting the actor again and again.
        return self._build()

    def __call__(self, files: Sequence[ImageFile]) -> list[Problem]:
        """Stores the good photos, so that mending a bad one costs only that one, and returns the bad."""
        problems: list[Problem] = []
        vectors: dict[str, Array] = {}
        for start in range(0, len(files), PHOTOS_AT_ONCE):
            batch, shrunk = files[start : start + PHOTOS_AT_ONCE], {}
            for file, data in zip(batch, self._snapshot.photo_folder.map(self._read, batch), strict=True):
                try:
                    if isinstance(data, BadFile):
                        raise data
                    shrunk[file.photo] = self._encoder.shrink(data)
                except BadFile as reason:
                    problems.append(Problem(file.line, f"{quote(file.path)}: {reason}"))
            if shrunk:
                vectors.update(zip(shrunk, self._encoder.encode(list(shrunk.values())), strict=True))
        if vectors:
            self._cache.add(list(vectors), list(vectors.values()))
        return problems

    def _read(self, file: ImageFile) -> bytes | BadFile:
        try:
            return self._snapshot.read_photo(file.path, file.photo)
        except BadFile as reason:
            return reason
