"""Brings together rows that belong to one procedure, in whatever order they come, on disk."""

import json
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any


def gathered(rows: Iterable[tuple[str, Any]], scratch: Path) -> Iterator[tuple[str, list[Any]]]:
    """Each key with its values, both in the order of their first appearance."""
    ranks: dict[str, int] = {}
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        closing(sqlite3.connect(Path(folder) / "rows")) as database,
    ):
        database.executescript("PRAGMA journal_mode = OFF; CREATE TABLE rows (rank, value)")
        database.execute("CREATE INDEX by_rank ON rows (rank)")
        ranked = ((ranks.setdefault(key, len(ranks)), json.dumps(value)) for key, value in rows)
        database.executemany("INSERT INTO rows VALUES (?, ?)", ranked)
        ordered = groupby(database.execute("SELECT * FROM rows ORDER BY rank, rowid"), itemgetter(0))
        for key, (_, found) in zip(ranks, ordered, strict=True):
            yield key, [json.loads(value) for _, value in found]
