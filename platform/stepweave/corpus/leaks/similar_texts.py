"""Procedures with nearly the same text, by MinHash (Broder 1997) over runs of three words."""

import re
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepweave.corpus.leaks.kinds import Leak
from stepweave.corpus.leaks.sketches import Sketches
from stepweave.corpus.records import Procedure
from stepweave.corpus.tokenizers import fold

_HASHES = 128  # of 16 bits each, so four to a band
_OVERLAP = 0.5  # runs in both texts, as a share of those in either (Jaccard)
_RUN = 3
_FEWEST_WORDS = 10  # A text shorter than this overlaps others by chance.
_RUNS_AT_ONCE = 4096
# From Thai on, the scripts are mostly written without spaces, and a character counts as a word.
_WORD = re.compile(r"[^\W\u0e00-\U0010ffff]+|\w")
# x → ax + b modulo 2³², with a odd, puts the runs in a random order of its own.
_FACTORS_H, _SHIFTS_H = np.random.default_rng(0).integers(2**32, size=(2, _HASHES), dtype=np.uint32) | 1


class SimilarTexts:
    def __init__(self) -> None:
        limit = int(_HASHES * (1 - _OVERLAP))
        self._sketches = Sketches("similar_text", np.uint64, _unequal_hashes, limit)

    def add(self, procedure: Procedure) -> None:
        words = _WORD.findall(fold(" ".join(step.text for step in procedure.steps)))
        if len(words) >= _FEWEST_WORDS:
            self._sketches.add(_min_hashes(words), procedure.split, procedure.line)

    def leaks(self) -> Iterator[Leak]:
        return self._sketches.leaks()


def _min_hashes(words: list[str]) -> bytes:
    """Two texts agree in one of these with a probability equal to their overlap."""
    runs = map(" ".join, zip(*(words[start:] for start in range(_RUN)), strict=False))
    runs_R = np.fromiter(map(zlib.crc32, map(str.encode, runs)), np.uint32)
    least_H = [
        (runs_R[start : start + _RUNS_AT_ONCE, None] * _FACTORS_H + _SHIFTS_H).min(axis=0)
        for start in range(0, len(runs_R), _RUNS_AT_ONCE)
    ]
    return bytes(np.min(least_H, axis=0).astype(np.uint16))


def _unequal_hashes(rows: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
    counts: NDArray[Any] = (rows.view(np.uint16) != others.view(np.uint16)).sum(axis=1)
    return counts
