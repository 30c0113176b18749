"""From shards to batches: which rows are a worker's own, and in which order it reads them.

Both follow from the seed, the epoch and the worker's rank, so a resumed run sees the same batches.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stepweave.features.rows import Row
from stepweave.features.snapshot import PART_SIZE
from stepweave.storage import Location
from stepweave.storage.integrity import read_checked_table
from stepweave.training.trial import Trial

WINDOW = 4096  # rows that the next one is drawn from, and so about the most that a worker holds at once
_WINDOW_BYTES = 2**31  # of photos' tokens, which may fill a smaller window


class EpochSeeds(NamedTuple):
    """Three streams, so that trials which differ only in what they hide see the same batches."""

    order: int
    noise: int
    hiding: int

    @staticmethod
    def of(seed: int, epoch: int, rank: int) -> "EpochSeeds":
        return EpochSeeds(*np.random.SeedSequence([seed, epoch, rank]).generate_state(3).tolist())


@dataclass(frozen=True)
class Slice:
    """Consecutive rows of one shard."""

    shard: int  # its number in the split
    start: int
    size: int

    def read(self, shards: Sequence[Location]) -> pa.Table:
        return read_checked_table(shards[self.shard]).slice(self.start, self.size)


class WorkerRows:
    """One worker's share of a split. The shares of all workers are disjoint and complete."""

    def __init__(self, trial: Trial, split: str, rank: int = 0, workers: int = 1) -> None:
        self._seed, self._rank = trial.settings.seed, rank
        rows = trial.prepared.snapshot.splits[split].size
        self.size = share_size(rows, rank, workers)
        first = sum(share_size(rows, earlier, workers) for earlier in range(rank))
        self._window = _window(trial)
        self._shards, self.slices = trial.prepared.shards(split), []
        for number in range(len(self._shards)):
            start = max(first - number * PART_SIZE, 0)
            stop = min(first + self.size - number * PART_SIZE, PART_SIZE)
            if start < stop:
                self.slices.append(Slice(number, start, stop - start))

    @property
    def is_streamed(self) -> bool:
        """A smaller share is read once, and kept."""
        return self.size > self._window

    def in_order(self, batch_size: int) -> Iterator[list[Row]]:
        rows = self._rows(None)
        while batch := list(islice(rows, batch_size)):
            yield batch

    def shuffled(self, sizes: Sequence[int], epoch: int) -> Iterator[list[Row]]:
        """Every row once, in batches of the given sizes."""
        rows = self._shuffled_rows(epoch)
        for size in sizes:
            batch = list(islice(rows, size))
            assert len(batch) == size, "the share has fewer rows than its batches need"
            yield batch
        assert next(rows, None) is None, "the batches leave out rows of the share"

    def order(self, epoch: int | None) -> list[Slice]:
        """In which an epoch reads the slices. With None, that of the corpus."""
        if epoch is None:
            return self.slices
        return [self.slices[index] for index in self._random(epoch).permutation(len(self.slices))]

    def read(self, epoch: int | None) -> Iterator[Row]:
        """The rows of the slices in that order. On Ray Train, Ray Data reads those that are streamed."""
        return (row for each in self.order(epoch) for row in each.read(self._shards).to_pylist())

    def _random(self, epoch: int) -> np.random.Generator:
        return np.random.default_rng(EpochSeeds.of(self._seed, epoch, self._rank).order)

    def _shuffled_rows(self, epoch: int) -> Iterator[Row]:
        rows, random = self._rows(epoch), self._random(epoch)
        random.permutation(len(self.slices))  # these draws have ordered the slices
        window = list(islice(rows, self._window))
        for row in rows:  # one comes in for each that goes out, so that reading goes on beside training
            place = random.integers(self._window)
            yield window[place]
            window[place] = row
        yield from (window[index] for index in random.permutation(len(window)))

    def _rows(self, epoch: int | None) -> Iterator[Row]:
        if self.is_streamed:
            return self.read(epoch)
        return (row for each in self.order(epoch) for row in self._kept[each])

    @cached_property
    def _kept(self) -> dict[Slice, list[Row]]:
        rows = iter(list(self.read(None)) if self.slices else [])
        return {each: list(islice(rows, each.size)) for each in self.slices}


def _window(trial: Trial) -> int:
    if not trial.prepared.tower:
        return WINDOW
    train = trial.prepared.snapshot.splits["train"]
    steps = train.steps / train.size
    return min(WINDOW, math.ceil(_WINDOW_BYTES / (4 * trial.prepared.chat_format()["numbers"] * steps)))


def share_size(rows: int, rank: int, workers: int) -> int:
    """Shares differ by one row at most, and none is left over."""
    return len(range(rank, rows, workers))


def batch_sizes(rows: int, batch_size: int, rank: int, workers: int) -> list[int]:
    """This worker's part of each global batch. In the last one it may be 0."""
    ends = [min(end, rows) for end in range(0, rows + batch_size, batch_size)]
    return [int(size) for size in np.diff([share_size(end, rank, workers) for end in ends])]


def labeled_sources(trial: Trial) -> set[int]:
    """The start of one seeded order, so that a smaller ratio's procedures are among a larger one's."""
    if not trial.labels:
        return set()
    tables = (read_checked_table(shard, ["source", "tree_kind"]) for shard in trial.prepared.shards("train"))
    rows = (row for table in tables for row in table.to_pylist())
    sources = [row["source"] for row in rows if row["tree_kind"] in trial.tree_kinds["train"]]
    return set(np.random.default_rng(trial.settings.seed).permutation(sources)[: trial.labels].tolist())
