"""Opens every photo and vector that a corpus names, a batch at a time, so that memory stays flat."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

from stepweave.corpus.inspection import FileProblems, file_of, inspect_file
from stepweave.corpus.leaks import Leaks
from stepweave.corpus.leaks.similar_photos import SimilarPhotos, perceptual_hash
from stepweave.corpus.photos import decode_photo
from stepweave.corpus.problems import Problem
from stepweave.corpus.records import Procedure, Step
from stepweave.storage.location import A, B, Location

_MOST_THREADS = 8  # Each holds one decoded photo.
_FILES_AT_ONCE, _CHUNK = 1024, 16
_FILES_REMEMBERED = 50_000  # An album's stories, or a product's guides, use the same photos.


class _Use(NamedTuple):
    step: Step
    position: int
    line: int
    split: str


def map_in_chunks(pool: Executor, work: Callable[[A], B], items: Sequence[A]) -> Iterator[B]:
    """Handing a small photo to a thread takes longer than reading it."""
    chunks = (items[start : start + _CHUNK] for start in range(0, len(items), _CHUNK))
    return chain.from_iterable(pool.map(lambda chunk: list(map(work, chunk)), chunks))


class PhotoChecks:
    def __init__(self, corpus: Location, leaks: Leaks) -> None:
        self.similar = SimilarPhotos(corpus)
        self._leaks, self._problems = leaks, FileProblems()
        self._inspect = lru_cache(_FILES_REMEMBERED)(partial(inspect_file, corpus, look=_sketch))
        self._waiting: list[_Use] = []

    def add(self, procedure: Procedure) -> None:
        for position, step in enumerate(procedure.steps):
            if file_of(step):
                self._waiting.append(_Use(step, position, procedure.line, procedure.split))
        if len(self._waiting) >= _FILES_AT_ONCE:
            self._open_waiting()

    def finish(self) -> tuple[int | None, list[Problem]]:
        """The width of most vectors, and all faults."""
        self._open_waiting()
        return self._problems.feature_width, self._problems.found()

    def _open_waiting(self) -> None:
        files = [(file_of(use.step), bool(use.step.features)) for use in self._waiting]
        # Decoding changes the warning filters, which threads share. The outer block puts them back.
        with (
            warnings.catch_warnings(action="ignore"),
            ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool,
        ):
            inspections = list(map_in_chunks(pool, lambda file: self._inspect(*file), files))
        for (step, position, line, split), found in zip(self._waiting, inspections, strict=True):
            self._problems.add(found, step, line, position)
            if found.name:
                self._leaks.add_photo(bytes.fromhex(found.name), split, line, position)
            if found.sketch:
                self.similar.add(found.sketch, file_of(step), split, line, position)
        self._waiting.clear()


def _sketch(data: bytes) -> bytes | None:
    return perceptual_hash(decode_photo(data))
