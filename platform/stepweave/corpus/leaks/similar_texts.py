"""Procedures that share much of their text, by their runs of eight words (8-grams)."""

import re
import zlib
from array import array
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from stepweave.corpus.leaks.boilerplate import Counts, in_procedures_and_groups, is_boilerplate

_RUN = 8
_MUCH, _MANY_RUNS = 0.25, 25  # of the shorter text's runs. A few recur by chance.
# A short text has few runs left after a few edits. With some left, its runs of three words decide.
_SOME, _SHORT_RUN, _FEWEST_RUNS = 0.1, 3, 3
_OVERLAP = 0.5  # short runs in both texts, as a share of those in either (Jaccard)
_MOST_PROCEDURES = 100  # that are paired by one run. Without a limit, that would take quadratic time.
_ROWS_AT_ONCE = 4096
_ROW_BITS = 24  # A use of a run is one number, to save memory: the run's hash, and then its procedure's row.
# From Thai on, the scripts are mostly written without spaces, and a character counts as a word.
_WORD = re.compile(r"[^\W\u0e00-\U0010ffff]+|\w")
_FACTORS = np.random.RandomState(0).randint(2**64, size=_RUN, dtype=np.uint64) | np.uint64(1)


class SimilarTexts:
    def __init__(self) -> None:
        self._uses = bytearray()
        self._words: list[bytes] = []  # each row's, as hashes
        self._sizes = array("q")  # each row's number of different runs

    def add(self, text: str) -> None:
        """The next row's, in lower case."""
        words = array("I", [zlib.crc32(word.encode()) for word in _WORD.findall(text)]).tobytes()
        uses = np.unique(_runs(words, _RUN) >> _ROW_BITS << _ROW_BITS | len(self._sizes))
        self._uses += uses.tobytes()
        self._words.append(words)
        self._sizes.append(len(uses))

    def pairs(self, groups_N: Counts) -> Iterator[tuple[int, int]]:
        """Rows of different groups."""
        runs_NR, sizes_N = self._telling_runs(groups_N), np.array(self._sizes)
        runs_RN = runs_NR.T.tocsr()
        for start in range(0, len(sizes_N), _ROWS_AT_ONCE):
            common = (runs_NR[start : start + _ROWS_AT_ONCE] @ runs_RN).tocoo()
            one, other, runs = common.row + start, common.col, common.data
            shorter, longer = np.sort([sizes_N[one], sizes_N[other]], axis=0)
            is_much = (runs >= _MUCH * shorter) & (runs >= _MANY_RUNS)
            is_some = (runs >= _SOME * longer) & (shorter >= _FEWEST_RUNS)
            for at in np.flatnonzero((is_much | is_some) & (groups_N[one] < groups_N[other])):
                if is_much[at] or self._overlap(one[at], other[at]) >= _OVERLAP:
                    yield int(one[at]), int(other[at])

    def _overlap(self, *rows: int) -> float:
        one, other = (set(_runs(self._words[row], _SHORT_RUN).tolist()) for row in rows)
        return len(one & other) / len(one | other)

    def _telling_runs(self, groups_N: Counts) -> csr_array:
        """Which rows have each run that is in several groups, and is no boilerplate."""
        (uses := np.frombuffer(self._uses, np.uint64)).sort()
        is_as_next = uses[1:] ^ uses[:-1] < 1 << _ROW_BITS
        recurs = np.zeros(len(uses), bool)
        recurs[1:] |= is_as_next
        recurs[:-1] |= is_as_next
        hashes_U, rows_U = np.divmod(uses[recurs], 1 << _ROW_BITS)
        runs_U, rows_U = np.unique(hashes_U, return_inverse=True)[1], rows_U.astype(np.int64)
        procedures_R, groups_R = in_procedures_and_groups(runs_U, rows_U, groups_N)
        is_common_R = is_boilerplate(procedures_R, groups_R, groups_N) | (procedures_R > _MOST_PROCEDURES)
        kept = ((groups_R > 1) & ~is_common_R)[runs_U]
        ones = np.ones(kept.sum(), np.int32)
        return csr_array((ones, (rows_U[kept], runs_U[kept])), shape=(len(groups_N), len(groups_R)))


def _runs(words: bytes, length: int) -> NDArray[np.uint64]:
    """A hash of each run of that many words."""
    words_W = np.frombuffer(words, np.uint32).astype(np.uint64)
    return np.convolve(words_W, _FACTORS[:length], "valid") if len(words_W) >= length else words_W[:0]
