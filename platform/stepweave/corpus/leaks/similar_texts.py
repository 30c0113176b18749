"""Procedures that share much of their text, by their runs of eight words (8-grams)."""

import re
import zlib
from array import array
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from stepweave.corpus.leaks.boilerplate import Counts, in_procedures_and_groups, is_boilerplate

_RUN = 8
# Of the shorter text's runs. A few runs recur by chance, so a short text needs the greater share.
_MUCH, _MANY_RUNS = 0.25, 25
_MOST, _FEWEST_RUNS = 0.5, 3
_MOST_PROCEDURES = 100  # that are paired by one run. Without a limit, that would take quadratic time.
_ROWS_AT_ONCE = 4096
_ROW_BITS = 24  # A use of a run is one number, to save memory: the run's hash, and then its procedure's row.
# From Thai on, the scripts are mostly written without spaces, and a character counts as a word.
_WORD = re.compile(r"[^\W\u0e00-\U0010ffff]+|\w")
_FACTORS = np.random.RandomState(0).randint(2**64, size=_RUN, dtype=np.uint64) | np.uint64(1)


class SimilarTexts:
    def __init__(self) -> None:
        self._uses = bytearray()
        self._sizes = array("q")  # each row's number of different runs

    def add(self, text: str) -> None:
        """The next row's, in lower case."""
        words = np.fromiter((zlib.crc32(word.encode()) for word in _WORD.findall(text)), np.uint64)
        hashes = np.convolve(words, _FACTORS, "valid") if len(words) >= _RUN else words[:0]
        uses = np.unique(hashes >> _ROW_BITS << _ROW_BITS | len(self._sizes))
        self._uses += uses.tobytes()
        self._sizes.append(len(uses))

    def pairs(self, groups_N: Counts) -> Iterator[tuple[int, int]]:
        """Rows of different groups."""
        runs_NR, sizes_N = self._telling_runs(groups_N), np.array(self._sizes)
        runs_RN = runs_NR.T.tocsr()
        for start in range(0, len(sizes_N), _ROWS_AT_ONCE):
            common = (runs_NR[start : start + _ROWS_AT_ONCE] @ runs_RN).tocoo()
            one, other, runs = common.row + start, common.col, common.data
            share = runs / np.minimum(sizes_N[one], sizes_N[other])
            is_copy = (share >= _MUCH) & (runs >= _MANY_RUNS) | (share >= _MOST) & (runs >= _FEWEST_RUNS)
            found = is_copy & (groups_N[one] < groups_N[other])
            yield from zip(one[found].tolist(), other[found].tolist(), strict=True)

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
