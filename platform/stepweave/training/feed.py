"""A worker's share of a split, streamed in an order that the seed alone decides."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from stepweave.features.parquet import read_table
from stepweave.features.prepared import Prepared
from stepweave.features.shards import Row
from stepweave.features.snapshot import PART_SIZE
from stepweave.storage import Location

WINDOW = 4096  # rows that the next one is drawn from, and so about the most that a worker holds at once


@dataclass(frozen=True)
class Piece:
    """A run of rows in one shard."""

    shard: Location
    start: int
    size: int

    def read(self) -> pa.Table:
        return read_table(self.shard).slice(self.start, self.size)


Stream = Callable[[Sequence[Piece]], Iterable[pa.Table]]  # the pieces' rows, in their order


def deal(prepared: Prepared, split: str, rank: int, workers: int) -> list[Piece]:
    """A worker's run of the split's rows. The runs are disjoint and complete.

    Train's own splitter drops the rows that do not divide evenly, and its order depends on timing.
    """
    rows = prepared.snapshot.splits[split].size
    first = sum(share_size(rows, earlier, workers) for earlier in range(rank))
    last = first + share_size(rows, rank, workers)
    pieces = []
    for number, shard in enumerate(prepared.shards(split)):
        start, stop = max(first - number * PART_SIZE, 0), min(last - number * PART_SIZE, PART_SIZE)
        if start < stop:
            pieces.append(Piece(shard, start, stop - start))
    return pieces


class Share:
    def __init__(self, pieces: Sequence[Piece], stream: Stream) -> None:
        self._pieces, self._stream = pieces, stream
        self._held: dict[Piece, list[Row]] | None = None
        if (
            sum(piece.size for piece in pieces) <= WINDOW
        ):  # read once, in less time than a stream takes to start
            self._held = {piece: piece.read().to_pylist() for piece in pieces}

    def in_order(self, batch_size: int) -> Iterator[list[Row]]:
        rows = self._rows(self._pieces)
        while batch := list(islice(rows, batch_size)):
            yield batch

    def shuffled(self, sizes: Sequence[int], rng: np.random.Generator) -> Iterator[list[Row]]:
        """Every row once, in batches of the given sizes."""
        rows = self._shuffled_rows(rng)
        for size in sizes:
            batch = list(islice(rows, size))
            assert len(batch) == size, "the share has fewer rows than its batches need"
            yield batch
        assert next(rows, None) is None, "the batches leave out rows of the share"

    def _shuffled_rows(self, rng: np.random.Generator) -> Iterator[Row]:
        rows = self._rows([self._pieces[index] for index in rng.permutation(len(self._pieces))])
        window = list(islice(rows, WINDOW))
        for row in rows:  # one comes in for each that goes out, so that reading goes on beside training
            place = rng.integers(WINDOW)
            yield window[place]
            window[place] = row
        yield from (window[index] for index in rng.permutation(len(window)))

    def _rows(self, pieces: Sequence[Piece]) -> Iterator[Row]:
        if self._held is not None:
            return (row for piece in pieces for row in self._held[piece])
        return (row for table in self._stream(pieces) for row in table.to_pylist())


def share_size(rows: int, rank: int, workers: int) -> int:
    """As if rows were dealt like cards: shares differ by one at most, and none is left over."""
    return len(range(rank, rows, workers))


def batch_sizes(rows: int, batch_size: int, rank: int, workers: int) -> list[int]:
    """This worker's part of each global batch. In the last one it may be 0."""
    ends = [min(end, rows) for end in range(0, rows + batch_size, batch_size)]
    return [int(size) for size in np.diff([share_size(end, rank, workers) for end in ends])]
