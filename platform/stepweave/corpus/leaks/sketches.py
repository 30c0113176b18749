"""Finds things that are alike across splits from a few bytes each, without comparing all pairs."""

from array import array
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepweave.corpus.leaks.kinds import Leak
from stepweave.corpus.records import SPLITS

Distance = Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]  # row by row

_CANDIDATES = 4  # for each band. Without a limit, a corpus of lookalikes would take quadratic time.


def _no_distance(rows: NDArray[Any], _: NDArray[Any]) -> NDArray[Any]:
    return np.zeros(len(rows), int)


class Sketches:
    """Locality-sensitive hashing: a sketch is cut into bands, and compared only with those that share one."""

    def __init__(
        self, kind: str, band: type = np.uint64, distance: Distance = _no_distance, limit: int = 0
    ) -> None:
        self._kind, self._band, self._distance, self._limit = kind, band, distance, limit
        self._data = bytearray()
        self._splits, self._lines, self._steps = array("b"), array("q"), array("h")

    def add(self, sketch: bytes, split: str, line: int, step: int | None = None) -> None:
        self._data += sketch
        self._splits.append(SPLITS.index(split))
        self._lines.append(line)
        self._steps.append(-1 if step is None else step)

    def leaks(self) -> Iterator[Leak]:
        return (self.leak(row, source) for row, source in self.pairs())

    def leak(self, row: int, source: int) -> Leak:
        step, source_step = (None if self._steps[each] < 0 else self._steps[each] for each in (row, source))
        split = SPLITS[self._splits[source]]
        return Leak(self._kind, self._lines[row], step, split, self._lines[source], source_step)

    def pairs(self) -> Iterator[tuple[int, int]]:
        """Sketches by the order of adding, each with the closest one within the limit in an earlier split."""
        splits = np.array(self._splits)
        for source in range(len(SPLITS) - 1):
            known, asked = np.flatnonzero(splits == source), np.flatnonzero(splits > source)
            if len(known) and len(asked):
                yield from self._closest(asked, known)

    def _closest(self, asked_A: NDArray[np.intp], known_K: NDArray[np.intp]) -> Iterator[tuple[int, int]]:
        # N sketches, A of later splits, K of the source split, B bands
        bands_NB: NDArray[Any] = np.frombuffer(self._data, self._band).reshape(len(self._splits), -1)
        least_A, partner_A = np.full(len(asked_A), self._limit + 1), np.zeros_like(asked_A)
        for band_N in bands_NB.T:
            order_K = known_K[np.argsort(band_N[known_K], kind="stable")]
            first_A = np.searchsorted(band_N[order_K], band_N[asked_A])
            for offset in range(_CANDIDATES):
                other_A = order_K[np.minimum(first_A + offset, len(order_K) - 1)]
                hits = np.flatnonzero((band_N[other_A] == band_N[asked_A]) & (least_A > 0))
                distances = self._distance(bands_NB[asked_A[hits]], bands_NB[other_A[hits]])
                is_closer = distances < least_A[hits]
                closer = hits[is_closer]
                least_A[closer], partner_A[closer] = distances[is_closer], other_A[closer]
        found = least_A <= self._limit
        return zip(asked_A[found].tolist(), partner_A[found].tolist(), strict=True)
