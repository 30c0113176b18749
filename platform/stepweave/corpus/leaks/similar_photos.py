"""Resized and re-encoded copies of a photo. A perceptual hash proposes them, and the pixels decide."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stepweave.corpus.leaks.boilerplate import Counts
from stepweave.corpus.photos import BadFile, decode_photo

_SIDE = 32
_DECODED_SIDE = 256  # A JPEG is reduced towards this as it is decoded. At 128, more copies are missed.
_FREQUENCIES = 16  # each way, so a hash has 256 bits
_MOST_BITS = 32  # that may differ
_CANDIDATES = 4  # for each band. Without a limit, a corpus of lookalikes would take quadratic time.
# Two photos of one bench, a screw apart, have much the same hash. They differ in some cell, by over this.
_MOST_LEVELS = 20
_REMEMBERED = 4096
_COSINES_FS = np.cos(np.pi / _SIDE * np.outer(np.arange(1, _FREQUENCIES + 1), np.arange(_SIDE) + 0.5))


class PhotoFile(NamedTuple):
    name: str  # the digest of its content
    path: str
    sketch: bytes | None  # A ready vector has none.
    read: Callable[[str, str], bytes]  # by path and name


def perceptual_hash(data: bytes) -> bytes:
    """The signs of the low frequencies of a photo's brightness (a discrete cosine transform)."""
    grey_SS = np.asarray(_shrunk(data, "L"), float)
    return np.packbits(_COSINES_FS @ grey_SS @ _COSINES_FS.T > 0).tobytes()


def similar_photos(files: Sequence[PhotoFile], owners_F: Counts) -> Iterator[tuple[int, int]]:
    """Pairs of places in `files`. Those of one owner are not compared, so that few are read again."""

    @lru_cache(_REMEMBERED)
    def pixels(place: int) -> NDArray[np.int16] | None:
        file = files[place]
        try:
            return np.asarray(_shrunk(file.read(file.path, file.name), "RGB"), np.int16)
        except BadFile:  # It has changed since it was hashed.
            return None

    places_N = np.flatnonzero([file.sketch is not None for file in files])
    if not len(places_N):
        return
    sketches = b"".join(file.sketch or b"" for file in files)
    bands_NB = np.frombuffer(sketches, np.uint32).reshape(len(places_N), -1)
    for first, second in places_N[_closest(bands_NB, owners_F[places_N])].tolist():
        one, other = pixels(first), pixels(second)
        if one is not None and other is not None and np.abs(one - other).max() <= _MOST_LEVELS:
            yield first, second


def _closest(bands_NB: NDArray[np.uint32], owners_N: Counts) -> Counts:
    """Locality-sensitive hashing: pairs each hash with the closest of those that share a band with it."""
    least_N, partner_N = np.full(len(bands_NB), _MOST_BITS + 1), np.zeros(len(bands_NB), int)
    by_content_N = np.lexsort(bands_NB.T)  # so that the order of the corpus has no say
    for band_N in bands_NB.T:
        order_N = by_content_N[np.argsort(band_N[by_content_N], kind="stable")]
        for offset in range(1, _CANDIDATES + 1):
            one, other = order_N[:-offset], order_N[offset:]
            hits = (band_N[one] == band_N[other]) & (owners_N[one] != owners_N[other])
            one, other = one[hits], other[hits]
            bits = np.bitwise_count(bands_NB[one] ^ bands_NB[other]).sum(axis=1)
            for own, partner in ((one, other), (other, one)):
                closer = bits < least_N[own]
                least_N[own[closer]], partner_N[own[closer]] = bits[closer], partner[closer]
    found = np.flatnonzero(least_N <= _MOST_BITS)
    return np.unique(np.sort(np.column_stack([found, partner_N[found]]), axis=1), axis=0)


def _shrunk(data: bytes, mode: str) -> Image.Image:
    return decode_photo(data, _DECODED_SIDE).convert(mode).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
