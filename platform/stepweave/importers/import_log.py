"""What an import left out and why, and what it had to assume."""

import json
import re
from collections.abc import Container, Iterable, Mapping
from typing import Any, Literal, TextIO

from stepweave.corpus.problems import quote

LOGS = SKIPPED_FILE, DOUBTFUL_FILE = "skipped.jsonl", "doubtful.jsonl"
_VERSION = 1
_EXAMPLES = 3
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d_]+")  # Japanese and Chinese have no spaces
_KEPT_SHARE = 0.8  # Publishers name a step by its first words, and cut the last of them short.
_UNUSED = "it is in the source, and in no step or material"
_HEADING = "it is a heading that only names the text below it"

Thing = Literal["file", "procedure", "section", "step", "photo", "tree", "material", "tag", "text"]


class ImportLog:
    """Every entry goes to its file as it happens, and only counts and a few examples stay in memory."""

    def __init__(self, skipped: TextIO, doubtful: TextIO) -> None:
        self._files = {SKIPPED_FILE: skipped, DOUBTFUL_FILE: doubtful}
        self._kinds: dict[tuple[str, Thing, str], dict[str, Any]] = {}  # by file, thing and reason
        self._notes: dict[str, str | None] = {}  # with the first place of each

    def skip(self, what: Thing, reason: str, place: str, detail: object = None) -> None:
        """`reason` is the same for all skips of a kind. What differs between them goes in `detail`."""
        self._add(SKIPPED_FILE, what, reason, place, detail)

    def unused_photos(self, paths: Iterable[object], place: str) -> None:
        for path in paths:
            self.skip("photo", "the source mentions it, and no step got it", place, quote(path))

    def unused_texts(
        self, texts: Iterable[str], record: Mapping[str, Any], place: str, headings: Container[str] = ()
    ) -> None:
        """Lists those of a source's texts whose words are not in the procedure that was made of it."""
        kept = [record["title"] or "", *record["materials"], *(step["text"] for step in record["steps"])]
        whole, words = "\n".join(kept), set[str]()
        for text in (text for text in dict.fromkeys(texts) if text not in whole):
            words = words or set(_WORD.findall(whole.lower()))
            own = _WORD.findall(text.lower())
            if sum(word in words for word in own) < _KEPT_SHARE * len(own):
                self.skip("text", _HEADING if text in headings else _UNUSED, place, quote(text))

    def doubt(self, reason: str, place: str, detail: object = None) -> None:
        self._add(DOUBTFUL_FILE, "procedure", reason, place, detail)

    def note(self, message: str, place: str | None = None) -> None:
        self._notes.setdefault(message, place)

    def notes(self) -> list[str]:
        doubts = [
            "{reason}. {} lists each case ({count:,}). The first is at {examples[0]}.".format(
                DOUBTFUL_FILE, **kind
            )
            for kind in self.kinds(DOUBTFUL_FILE)
        ]
        return doubts + [f"{note} The first is at {at}." if at else note for note, at in self._notes.items()]

    def kinds(self, file: str) -> list[dict[str, Any]]:
        return [kind for (own, _, _), kind in self._kinds.items() if own == file]

    def _add(self, file: str, what: Thing, reason: str, place: str, detail: object) -> None:
        where = place if detail is None else f"{place}: {detail}"
        about = {"what": what, "reason": reason}
        kind = self._kinds.setdefault((file, what, reason), {**about, "count": 0, "examples": []})
        kind["count"] += 1
        kind["examples"] = [*kind["examples"], where][:_EXAMPLES]
        entry = {"version": _VERSION, **about, "where": where}
        print(json.dumps(entry, ensure_ascii=False), file=self._files[file])


def describe(skipped: list[dict[str, Any]]) -> list[str]:
    lines = []
    for kind in skipped:
        plural = "s" if kind["count"] > 1 else ""
        lines.append(f"Skipped {kind['count']:,} {kind['what']}{plural}: {kind['reason']}")
        lines += [f"    {example}" for example in kind["examples"]]
    return lines
