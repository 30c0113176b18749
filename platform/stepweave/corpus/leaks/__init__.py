"""What a split shares with an earlier one. A model can recall it, so scores on it are too high."""

import hashlib
from collections.abc import Iterable

from stepweave.corpus.leaks.kinds import KINDS, Leak, leak_warnings, surest
from stepweave.corpus.leaks.sketches import Sketches
from stepweave.corpus.records import Procedure
from stepweave.corpus.tokenizers import fold

__all__ = ["KINDS", "Leak", "Leaks", "leak_warnings"]

_KEY = 8  # bytes of a digest
_LONG_STEP = 100  # bytes, about 20 words. Shorter ones, such as "Serve warm.", recur by chance.


class Leaks:
    """Exact copies across splits. They are cheap enough to look for at the start of every job."""

    def __init__(self) -> None:
        self._copies = {kind: Sketches(kind) for kind in ("group", "text", "step", "photo")}

    def add_procedure(self, procedure: Procedure) -> None:
        def add(kind: str, content: bytes, step: int | None = None) -> None:
            key = hashlib.sha256(content).digest()[:_KEY]
            self._copies[kind].add(key, procedure.split, procedure.line, step)

        if procedure.group:
            add("group", procedure.group.encode())
        texts = [" ".join(fold(step.text).split()).encode() for step in procedure.steps]
        if any(texts):
            add("text", b" ".join(texts))
        for step, text in enumerate(texts):
            if len(text) >= _LONG_STEP:
                add("step", text, step)

    def add_photo(self, digest: bytes, split: str, line: int, step: int | None = None) -> None:
        self._copies["photo"].add(digest[:_KEY], split, line, step)

    def found(self, similar: Iterable[Leak] = ()) -> list[Leak]:
        return surest([*(leak for copies in self._copies.values() for leak in copies.leaks()), *similar])
