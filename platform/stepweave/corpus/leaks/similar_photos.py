"""Resized and re-encoded copies of a photo. A perceptual hash proposes them, and the pixels decide."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stepweave.corpus.leaks.kinds import Leak
from stepweave.corpus.leaks.sketches import Sketches
from stepweave.corpus.photos import BadFile, decode_photo, read_file
from stepweave.storage import Location

_SIDE = 32
_FREQUENCIES = 16  # each way, so a hash has 256 bits
_MOST_BITS = 32  # that may differ
# Two photos of one bench, a screw apart, have much the same hash. They differ in some cell, by over this.
_MOST_LEVELS = 20
_COSINES_FS = np.cos(np.pi / _SIDE * np.outer(np.arange(1, _FREQUENCIES + 1), np.arange(_SIDE) + 0.5))


def perceptual_hash(photo: Image.Image) -> bytes:
    """The signs of the low frequencies of its brightness (a discrete cosine transform)."""
    grey_SS = np.asarray(_shrunk(photo.convert("L")), float)
    return np.packbits(_COSINES_FS @ grey_SS @ _COSINES_FS.T > 0).tobytes()


class SimilarPhotos:
    def __init__(self, corpus: Location) -> None:
        self._corpus = corpus
        self._sketches = Sketches("similar_photo", np.uint32, _unequal_bits, _MOST_BITS)
        self._paths: list[str] = []

    def add(self, sketch: bytes, path: str, split: str, line: int, step: int) -> None:
        self._sketches.add(sketch, split, line, step)
        self._paths.append(path)

    def leaks(self, settled: set[int]) -> Iterator[Leak]:
        """At most one a procedure, and none for the `settled` lines, so that few photos are read again."""
        done = set(settled)
        for row, source in self._sketches.pairs():
            leak = self._sketches.leak(row, source)
            if leak.line not in done and self._look_alike(self._paths[row], self._paths[source]):
                done.add(leak.line)
                yield leak

    def _look_alike(self, *paths: str) -> bool:
        with suppress(BadFile):  # It has changed since it was hashed.
            one, other = (np.asarray(_shrunk(decode_photo(read_file(self._corpus, p))), int) for p in paths)
            return bool(np.abs(one - other).max() <= _MOST_LEVELS)
        return False


def _shrunk(photo: Image.Image) -> Image.Image:
    return photo.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)


def _unequal_bits(rows: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
    counts: NDArray[Any] = np.bitwise_count(rows ^ others).sum(axis=1)
    return counts
