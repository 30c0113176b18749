"""The work of one encoding actor: from image files to a pack in the photo cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from stepweave.corpus.photos import BadFile
from stepweave.corpus.problems import Problem, quote
from stepweave.corpus.records import SPLITS
from stepweave.features.encoders import Array, PhotoEncoder, build_encoder
from stepweave.features.photo_cache import PhotoCache
from stepweave.features.prepared import Prepared

_BATCH_SIZE = 16


@dataclass(frozen=True, slots=True)
class ImageFile:
    photo: str  # the digest of its content
    path: str
    line: int


def image_files(prepared: Prepared) -> Iterator[ImageFile]:
    for entry in prepared.snapshot.entries(prepared.workspace, *SPLITS):
        for step, photo in zip(entry.procedure.steps, entry.photos, strict=True):
            if step.image and photo:
                yield ImageFile(photo, step.image, entry.procedure.line)


class PackEncoder:
    def __init__(self, prepared: Prepared, weights: bytes | None) -> None:
        assert prepared.encoder is not None
        self._snapshot = prepared.snapshot
        self._cache = PhotoCache(prepared.workspace.photo_features(prepared.encoder.key))
        self._chosen, self._weights = prepared.encoder, weights

    @cached_property
    def _encoder(self) -> PhotoEncoder:
        # Not built in __init__: Ray answers an error there by starting the actor again and again.
        return build_encoder(self._chosen.name, self._weights, self._chosen.precision)

    def __call__(self, files: Sequence[ImageFile]) -> list[Problem]:
        """Stores the good photos, so that mending a bad one costs only that one, and returns the bad."""
        problems: list[Problem] = []
        vectors: dict[str, Array] = {}
        for start in range(0, len(files), _BATCH_SIZE):
            batch, shrunk = files[start : start + _BATCH_SIZE], {}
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
