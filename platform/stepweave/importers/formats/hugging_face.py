"""Hugging Face's tables: an image folder's JSON lines, and Parquet or Arrow files that hold their photos."""

import re
from collections.abc import Iterator
from glob import escape
from pathlib import Path
from typing import Any

from stepweave.corpus.records import SPLIT_NAMES
from stepweave.importers.json_files import values
from stepweave.importers.source import Source, Unreadable

SUFFIXES = (".jsonl", ".parquet", ".arrow")
SHARD = re.compile(r"(.+)-\d{5}-of-(\d{5})(?:-\w+)?")
_ROWS_AT_ONCE = 64


def shards_with(source: Source, file: Path) -> list[Path]:
    """A procedure's rows may run on into the next shard."""
    if source.file or not (shard := SHARD.fullmatch(file.stem)):
        return [file]
    alike = file.parent.glob(f"{escape(shard[1])}-?????-of-{shard[2]}*{file.suffix}")
    return sorted(filter(source.folder.holds, alike))


def split_named_by(source: Source, file: Path, steps: list[dict[str, Any]]) -> str | None:
    """As Hugging Face finds it: a word in a shard's path, or the folder of an image folder's photos."""
    # A lone test.csv is more often a first try than a test split.
    is_lone = source.file and not SHARD.fullmatch(file.stem) and file.suffix.lower() != ".parquet"
    if not is_lone and (split := source.split_of(file)):
        return split
    if file.stem.lower() == "metadata":
        words = [re.split(r"[/\\]", step.get("image") or "")[0] for step in steps[:1]]
    else:
        words = re.split(r"[\W\d_]+", source.name(file)) if file.suffix.lower() in SUFFIXES[1:] else []
    named = {SPLIT_NAMES[word] for word in map(str.lower, words) if word in SPLIT_NAMES}
    return named.pop() if len(named) == 1 else None


def records(source: Source, file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row with its place."""
    if file.suffix.lower() == ".jsonl":
        for place, record in values(source, file, "step"):
            if isinstance(record, dict):
                yield place, record
            else:
                source.log.skip("step", "its line is no JSON object", place)
        return
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with file.open("rb") as stream:
            if file.suffix.lower() == ".parquet":
                batches = pq.ParquetFile(stream).iter_batches(_ROWS_AT_ONCE)
            else:
                batches = pa.ipc.open_stream(stream)
            rows = (row for batch in batches for row in batch.to_pylist())
            yield from ((f"{source.name(file)}:{number}", row) for number, row in enumerate(rows, start=1))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise Unreadable(
            f"it is damaged, or only a Git LFS pointer ({str(error).splitlines()[0]}). Fetch it again."
        ) from None
