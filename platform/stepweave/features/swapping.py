"""`swap_photos`: a procedure keeps its materials and its number of steps, and gets the photos of others."""

from itertools import chain, cycle, islice

import numpy as np

from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.features.shards import PHOTO_COLUMNS, Prepared, Row, photos_of
from stepweave.storage.integrity import read_checked_table

_SHARDS = 4  # that a worker holds to draw from


class Donors:
    """Procedures of the split that have photos. What a row gets depends on its id, and not on its worker."""

    def __init__(self, prepared: Prepared, split: str) -> None:
        self._photos: dict[str, Row] = {}
        self._columns = list(PHOTO_COLUMNS if prepared.tower else PHOTO_COLUMNS[:1])
        shards = prepared.shards(split)
        for read, number in enumerate(sorted(range(len(shards)), key=digest)):
            if read >= _SHARDS and len(self._photos) > 1:
                break
            for row in read_checked_table(shards[number], ["id", "has_photo", *self._columns]).to_pylist():
                if any(row["has_photo"]):
                    self._photos[row["id"]] = row
        self._ids = sorted(self._photos, key=digest)

    def swap(self, row: Row) -> Row:
        """One donor's photos in their order, and then the next one's. A missing photo stays missing."""
        return row | {column: self._swapped(row, column).tobytes() for column in self._columns}

    def _swapped(self, row: Row, column: str) -> np.ndarray:
        start = int(digest("swap", row["id"]), 16) % len(self._ids)
        others = (each for each in self._ids[start:] + self._ids[:start] if each != row["id"])
        vectors = photos_of(row, column).copy()
        places = np.flatnonzero(row["has_photo"])
        donors = (self._photos[each] for each in cycle(others))
        given = chain.from_iterable(photos_of(each, column)[each["has_photo"]] for each in donors)
        for place, vector in zip(places, islice(given, len(places)), strict=True):
            vectors[place] = vector
        return vectors


def require_donors(prepared: Prepared) -> None:
    test = prepared.snapshot.splits["test"]
    if test.size - test.without_photos < 2:
        raise InputError(
            f"swap_photos needs two test procedures with photos, and {prepared.snapshot.corpus} has fewer in "
            "a test split. Leave swap_photos out."
        )
