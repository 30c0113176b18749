"""The entries of METEOR's paraphrase table that can match in some references.

Java takes ten seconds and 500 MB to load all five million. An entry matches only if one of its two phrases
is in the reference, so leaving out the others changes no alignment. The jar moves and drops punctuation
before it compares, so phrases are compared here by their ASCII letters and digits alone. That may keep an
entry too many, and never loses one.

E entries, P distinct phrases.
"""

import gzip
import io
import re
import string
import threading
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stepweave.errors import InputError
from stepweave.storage import DiskLocation

_FORMAT = 1
_LONGEST_PHRASE = 65  # letters and digits
_MOST_CHARACTERS = 200_000  # of references. Beyond that, choosing entries saves less than it costs.
_REWRITTEN = re.compile(r"&\w+;|DOT")  # -norm turns these letters into punctuation
_NO_LETTER = bytes(set(range(256)) - set(f"{string.ascii_lowercase}{string.digits}".encode()))
_TURN = threading.Lock()  # both scales ask at once


def table_for(references: Collection[str], whole: Path) -> bytes | None:
    """A table in the jar's own format and order, or None where the whole one is needed."""
    if sum(map(len, references)) > _MOST_CHARACTERS or any(map(_REWRITTEN.search, references)):
        return None
    with _TURN:
        return _chosen(frozenset(references), whole)


@lru_cache(maxsize=1)
def _chosen(references: frozenset[str], whole: Path) -> bytes:
    text, ends_P, hashes_P, phrases_E2 = _index(whole)
    seen = {zlib.crc32(phrase) for reference in references for phrase in _phrases(reference)}
    occurs_P = np.isin(hashes_P, np.array([0, *seen], np.uint32), kind="sort")  # 0: a phrase without letters
    kept = phrases_E2[occurs_P[phrases_E2[:, 0]] | occurs_P[phrases_E2[:, 1]]]
    view, spans = text.tobytes(), np.hstack([ends_P[kept], ends_P[kept + 1]]).tolist()
    # The jar skips the first of an entry's three lines, which is a probability.
    return gzip.compress(b"".join(b"0\n" + view[a:end] + view[b:stop] for a, b, end, stop in spans), 0)


def _phrases(reference: str) -> Iterator[bytes]:
    words = re.findall(rb"[a-z0-9]+", reference.lower().encode(errors="replace"))
    for start in range(len(words)):
        phrase = b""
        for word in words[start : start + _LONGEST_PHRASE]:
            if len(phrase := phrase + word) > _LONGEST_PHRASE:
                break
            yield phrase


@cache
def _index(whole: Path) -> list[NDArray[np.integer]]:
    """It takes seconds to build, so it is kept in the user's cache. Zip's checksums tell of any damage."""
    file = Path.home() / ".cache" / "stepweave" / f"paraphrases-{_FORMAT}-{whole.stat().st_size}.npz"
    with suppress(OSError, EOFError, ValueError, zipfile.BadZipFile), np.load(file) as stored:
        return [stored[f"arr_{number}"] for number in range(4)]
    np.savez(data := io.BytesIO(), *(arrays := _build_index(whole)))
    with suppress(OSError, InputError):
        DiskLocation(file.resolve()).write_bytes(data.getvalue())
    return arrays


def _build_index(whole: Path) -> list[NDArray[np.integer]]:
    """All phrases as lines, where those start and end, their letters' hashes, and each entry's two."""
    import pyarrow as pa
    from pyarrow import csv

    lines = csv.read_csv(
        whole,
        csv.ReadOptions(column_names=["line"], use_threads=False),
        csv.ParseOptions(delimiter="\x01", quote_char=False),
        csv.ConvertOptions(column_types={"line": pa.binary()}),
    )["line"]
    numbered = lines.filter(np.resize([False, True, True], len(lines))).dictionary_encode().combine_chunks()
    phrases = numbered.dictionary.to_pylist()
    return [
        np.frombuffer(b"\n".join([*phrases, b""]), np.uint8),
        np.cumsum([0, *(len(each) + 1 for each in phrases)], dtype=np.int32),
        np.array([zlib.crc32(each.translate(None, _NO_LETTER)) for each in phrases], np.uint32),
        numbered.indices.to_numpy().reshape(-1, 2),
    ]
