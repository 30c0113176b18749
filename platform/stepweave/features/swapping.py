"""`swap_photos`: a procedure keeps its materials and its number of steps, and gets the photos of others."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, cycle, islice
from typing import TypeVar

import numpy as np

from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.evaluation.ranks import Photo
from stepweave.features.rows import PHOTO_COLUMNS, Row, photos_of
from stepweave.features.shards import Prepared
from stepweave.features.snapshot import Snapshot, read_part
from stepweave.storage.integrity import read_checked_table
from stepweave.workspace import Workspace

T = TypeVar("T")
Photos = Sequence[Photo | None]

_SHARDS = 4  # that a worker holds to draw from


class Donors:
    """Procedures of the split that have photos. What a row gets depends on its id, and not on its worker."""

    def __init__(self, prepared: Prepared, split: str) -> None:
        self._columns = list(PHOTO_COLUMNS if prepared.tower else PHOTO_COLUMNS[:1])
        shards = prepared.shards(split)

        def read(number: int) -> dict[str, Row]:
            rows = read_checked_table(shards[number], ["id", "has_photo", *self._columns]).to_pylist()
            return {row["id"]: row for row in rows if any(row["has_photo"])}

        self._pool = _pool(len(shards), read)

    def swap(self, row: Row) -> Row:
        """One donor's photos in their order, and then the next one's. A missing photo stays missing."""
        return row | {column: self._swapped(row, column).tobytes() for column in self._columns}

    def _swapped(self, row: Row, column: str) -> np.ndarray:
        vectors = photos_of(row, column).copy()
        places = np.flatnonzero(row["has_photo"])
        donors = _donors(self._pool, row["id"])
        given = chain.from_iterable(photos_of(each, column)[each["has_photo"]] for each in donors)
        for place, vector in zip(places, islice(given, len(places)), strict=True):
            vectors[place] = vector
        return vectors


def swapper(snapshot: Snapshot, workspace: Workspace, split: str) -> Callable[[str, Photos], Photos]:
    """The same swap for a model that reads the files. It takes a procedure's id and its photos."""
    parts = snapshot.splits[split].parts

    def read(number: int) -> dict[str, Photos]:
        entries = read_part(workspace, parts[number])
        return {each.procedure.id: snapshot.photos_of(each) for each in entries if any(each.photos)}

    pool = _pool(len(parts), read)

    def swap(name: str, photos: Photos) -> Photos:
        given = filter(None, chain.from_iterable(_donors(pool, name)))
        return [photo and next(given) for photo in photos]

    return swap


def _pool(shards: int, read: Callable[[int], Mapping[str, T]]) -> list[tuple[str, T]]:
    found: dict[str, T] = {}
    for done, number in enumerate(sorted(range(shards), key=digest)):
        if done >= _SHARDS and len(found) > 1:
            break
        found |= read(number)
    return [(name, found[name]) for name in sorted(found, key=digest)]


def _donors(pool: list[tuple[str, T]], taker: str) -> Iterator[T]:
    start = int(digest("swap", taker), 16) % len(pool)
    return cycle(each for name, each in pool[start:] + pool[:start] if name != taker)


def require_donors(prepared: Prepared) -> None:
    test = prepared.snapshot.splits["test"]
    if test.size - test.without_photos < 2:
        raise InputError(
            f"swap_photos needs two test procedures with photos, and {prepared.snapshot.corpus} has fewer in "
            "a test split. Leave swap_photos out."
        )
