"""Opens every photo and vector that a corpus names, a batch at a time, so that memory stays flat."""

import hashlib
import os
import warnings
from array import array
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

from stepweave.corpus import limits
from stepweave.corpus.leaks import Leaks
from stepweave.corpus.leaks.similar_photos import SimilarPhotos, perceptual_hash
from stepweave.corpus.photos import BadFile, decode_features, decode_photo, read_file
from stepweave.corpus.problems import Problem, quote
from stepweave.corpus.records import Procedure
from stepweave.storage.location import A, B, Location

_MOST_THREADS = 8  # Each holds one decoded photo.
_FILES_AT_ONCE, _CHUNK = 1024, 16
_FILES_REMEMBERED = 50_000  # An album's stories, or a product's guides, use the same photos.


class _Use(NamedTuple):
    line: int
    step: int
    split: str
    key: str  # image or features
    path: str


class _Inspection(NamedTuple):
    digest: bytes = b""
    sketch: bytes | None = None  # of a photo
    width: int | None = None  # of a vector
    fault: str | None = None


def map_in_chunks(pool: Executor, work: Callable[[A], B], items: Sequence[A]) -> Iterator[B]:
    """Handing a small photo to a thread takes longer than reading it."""
    chunks = (items[start : start + _CHUNK] for start in range(0, len(items), _CHUNK))
    return chain.from_iterable(pool.map(lambda chunk: list(map(work, chunk)), chunks))


class PhotoChecks:
    def __init__(self, corpus: Location, leaks: Leaks) -> None:
        self.similar = SimilarPhotos(corpus)
        self._leaks = leaks
        self._inspect = lru_cache(_FILES_REMEMBERED)(partial(_inspect, corpus))
        self._waiting: list[_Use] = []
        self._problems: list[Problem] = []
        self._vectors: dict[int, array[int]] = {}  # their places, by width

    def add(self, procedure: Procedure) -> None:
        for index, step in enumerate(procedure.steps):
            if path := step.features or step.image:
                key = "features" if step.features else "image"
                self._waiting.append(_Use(procedure.line, index, procedure.split, key, path))
        if len(self._waiting) >= _FILES_AT_ONCE:
            self._open_waiting()

    def finish(self) -> tuple[int | None, list[Problem]]:
        """The width of most vectors (so the odd one is blamed even if it comes first), and all faults."""
        self._open_waiting()
        usual = max(self._vectors, key=lambda width: len(self._vectors[width]), default=None)
        return usual, [*self._problems, *self._odd_vectors(usual)]

    def _open_waiting(self) -> None:
        files = [(use.key, use.path) for use in self._waiting]
        # Decoding changes the warning filters, which threads share. The outer block puts them back.
        with (
            warnings.catch_warnings(action="ignore"),
            ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool,
        ):
            inspections = list(map_in_chunks(pool, lambda file: self._inspect(*file), files))
        for use, inspection in zip(self._waiting, inspections, strict=True):
            self._note(use, inspection)
        self._waiting.clear()

    def _note(self, use: _Use, inspection: _Inspection) -> None:
        if inspection.fault:
            place = f"steps[{use.step}].{use.key} {quote(use.path)}"
            self._problems.append(Problem(use.line, f"{place}: {inspection.fault}"))
            return
        self._leaks.add_photo(inspection.digest, use.split, use.line, use.step)
        if inspection.sketch:
            self.similar.add(inspection.sketch, use.path, use.split, use.line, use.step)
        if inspection.width:
            self._vectors.setdefault(inspection.width, array("q")).append(use.line * limits.STEPS + use.step)

    def _odd_vectors(self, usual: int | None) -> Iterator[Problem]:
        for width in self._vectors.keys() - {usual}:
            for place in self._vectors[width]:
                line, step = divmod(place, limits.STEPS)
                yield Problem(
                    line,
                    f"steps[{step}].features: the vector has {width} numbers, and others have {usual}. "
                    "Make them all with one encoder.",
                )


def _inspect(corpus: Location, key: str, path: str) -> _Inspection:
    try:
        data = read_file(corpus, path)
        digest = hashlib.sha256(data).digest()
        if key == "features":
            return _Inspection(digest, width=len(decode_features(data)))
        return _Inspection(digest, sketch=perceptual_hash(decode_photo(data)))
    except BadFile as reason:
        return _Inspection(fault=str(reason))
