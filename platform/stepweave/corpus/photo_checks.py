"""Opens every photo and vector that a corpus names, a batch at a time, so that memory stays flat."""

import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import chain

from stepweave.corpus.inspection import FileProblems, Inspection, file_of, inspect_file
from stepweave.corpus.leaks.finder import OverlapFinder
from stepweave.corpus.leaks.similar_photos import PhotoFile, perceptual_hash
from stepweave.corpus.photos import read_file
from stepweave.corpus.problems import Problem
from stepweave.corpus.records import Procedure
from stepweave.storage.location import A, B, Location

_MOST_THREADS = 8  # Each holds one decoded photo.
_PROCEDURES_AT_ONCE, _CHUNK = 256, 16
_FILES_REMEMBERED = 50_000  # An album's stories, or a product's guides, use the same photos.


def in_threads(decode: Callable[[A], B], items: Sequence[A], waiting: int | None = None) -> list[B]:
    """Handing a small photo to a thread takes longer than reading it, unless `waiting` threads fetch them."""
    size, threads = (1, waiting) if waiting else (_CHUNK, min(_MOST_THREADS, os.cpu_count() or 1))
    chunks = (items[start : start + size] for start in range(0, len(items), size))
    # Decoding changes the warning filters, which threads share. The outer block puts them back.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(threads) as pool:
        return list(chain.from_iterable(pool.map(lambda chunk: list(map(decode, chunk)), chunks)))


class PhotoChecks:
    """Hands each procedure on to the finder, with its photos."""

    def __init__(self, corpus: Location, finder: OverlapFinder) -> None:
        self._finder, self._problems = finder, FileProblems()
        self._inspect = lru_cache(_FILES_REMEMBERED)(partial(inspect_file, corpus, look=perceptual_hash))
        self._read: Callable[[str, str], bytes] = lambda path, _: read_file(corpus, path)
        self._waiting: list[Procedure] = []

    def add(self, procedure: Procedure) -> None:
        self._waiting.append(procedure)
        if len(self._waiting) >= _PROCEDURES_AT_ONCE:
            self._open_waiting()

    def finish(self) -> tuple[int | None, list[Problem]]:
        """The width of most vectors, and all faults."""
        self._open_waiting()
        return self._problems.feature_width, self._problems.found()

    def _open_waiting(self) -> None:
        steps = [step for procedure in self._waiting for step in procedure.steps if file_of(step)]
        inspections = iter(in_threads(lambda step: self._inspect(file_of(step), bool(step.features)), steps))
        for procedure in self._waiting:
            photos = []
            for index, step in enumerate(procedure.steps):
                found = next(inspections) if file_of(step) else Inspection()
                self._problems.add(found, step, procedure.line, index)
                photos.append(
                    PhotoFile(found.name, file_of(step), found.sketch, self._read) if found.name else None
                )
            self._finder.add(procedure, photos)
        self._waiting.clear()
