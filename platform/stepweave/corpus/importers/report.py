"""What an import left out and why, and what it had to assume."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TextIO

from stepweave.corpus.problems import quote

LOGS = SKIPPED_FILE, DOUBTFUL_FILE = "skipped.jsonl", "doubtful.jsonl"
_VERSION = 1
_EXAMPLES = 3
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d_]+")  # Japanese and Chinese have no spaces
_KEPT_SHARE = 0.8  # Publishers name a step by its first words, and cut the last of them short.

Thing = Literal["file", "procedure", "section", "step", "photo", "tree", "material", "tag", "text"]


@dataclass
class _Kind:
    what: Thing
    reason: str
    count: int = 0
    examples: list[str] = field(default_factory=list)


class _Log:
    """Every entry goes to the file as it happens, and only counts stay in memory."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.kinds: dict[tuple[Thing, str], _Kind] = {}

    def add(self, what: Thing, reason: str, place: str, detail: object) -> None:
        where = place if detail is None else f"{place}: {detail}"
        kind = self.kinds.setdefault((what, reason), _Kind(what, reason))
        kind.count += 1
        if len(kind.examples) < _EXAMPLES:
            kind.examples.append(where)
        entry = {"version": _VERSION, "what": what, "reason": reason, "where": where}
        print(json.dumps(entry, ensure_ascii=False), file=self._file)


class Report:
    def __init__(self, skipped: TextIO, doubtful: TextIO) -> None:
        self._skipped, self._doubtful = _Log(skipped), _Log(doubtful)
        self._notes: dict[str, str | None] = {}  # with the first place of each

    def skip(self, what: Thing, reason: str, place: str, detail: object = None) -> None:
        """`reason` is the same for all skips of a kind. What differs between them goes in `detail`."""
        self._skipped.add(what, reason, place, detail)

    def unused_photos(self, paths: Iterable[object], place: str) -> None:
        for path in paths:
            self.skip("photo", "the source mentions it, and no step got it", place, quote(path))

    def unused_texts(self, texts: Iterable[str], record: Mapping[str, Any], place: str) -> None:
        """Lists those of a source's texts whose words are not in the procedure that was made of it."""
        kept = [record["title"] or "", *record["materials"], *(step["text"] for step in record["steps"])]
        whole, words = "\n".join(kept), set[str]()
        for text in (text for text in dict.fromkeys(texts) if text not in whole):
            words = words or set(_WORD.findall(whole.lower()))
            own = _WORD.findall(text.lower())
            if sum(word in words for word in own) < _KEPT_SHARE * len(own):
                self.skip("text", "it is in the source, and in no step or material", place, quote(text))

    def doubt(self, reason: str, place: str, detail: object = None) -> None:
        self._doubtful.add("procedure", reason, place, detail)

    def note(self, message: str, place: str | None = None) -> None:
        self._notes.setdefault(message, place)

    def notes(self) -> list[str]:
        doubts = [
            f"{kind.reason}. {DOUBTFUL_FILE} lists each case ({kind.count:,}). The first is at "
            f"{kind.examples[0]}."
            for kind in self._doubtful.kinds.values()
        ]
        return doubts + [f"{note} The first is at {at}." if at else note for note, at in self._notes.items()]

    def skipped(self) -> list[dict[str, Any]]:
        return list(map(asdict, self._skipped.kinds.values()))

    def doubtful(self) -> list[dict[str, Any]]:
        return list(map(asdict, self._doubtful.kinds.values()))


def describe(skipped: list[dict[str, Any]]) -> list[str]:
    lines = []
    for kind in skipped:
        plural = "s" if kind["count"] > 1 else ""
        lines.append(f"Skipped {kind['count']:,} {kind['what']}{plural}: {kind['reason']}")
        lines += [f"    {example}" for example in kind["examples"]]
    return lines
