"""Signs that a procedure was misread in a way that no reader knows of. It is kept, and listed."""

import re
import unicodedata
from statistics import median

from stepweave.corpus.importers.report import Report
from stepweave.corpus.problems import quote
from stepweave.corpus.records import Procedure

_MARKUP = re.compile(
    r"\{[{%]|[%}]\}|\{[\w:#. -][^{}]{0,200}\}|!\[|\]\(|\[\[|:::|```|\*\*\w|&#?\w{2,8};|\\u[0-9a-f]{4}|\\n"
    r"|</[A-Za-z]+>|<[A-Za-z]+(?: [\w-]+=| ?/>)|<(?:br|p|li|b|i)>|\[/?[a-z_-]+ \w+=|\[/[a-z_-]+\]|^\.\. \w+::"
)
_GARBLED = re.compile(
    "\ufffd|[ÃÂĂ][\x80-\xbf]|â€|ã[ƒ‚]|[˝˘˛˙ˇ]|(?<![^ \\d])[Ľľ] |[\x80-\x9f]"
)  # as when UTF-8 is read as Windows-1252
_SENTENCE_END = re.compile(r"[^\W\d][.!?]\s*[^\Wa-z]|[。！？]\w|\b[12][.)．](?!\d)")
_TIMES_LONGER, _LONG = 6, 300  # than the median of the other steps, and in characters


class Doubts:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._ids: dict[str, str] = {}  # by what is left without case, punctuation and leading zeros

    def look_at(self, procedure: Procedure, place: str) -> None:
        texts, doubt = [step.text for step in procedure.steps], self._report.doubt
        places = [f"{place}, step {number}" for number in range(1, len(texts) + 1)]
        named = [(f"{place}, a material", name) for name in procedure.materials]
        for where, text in [*zip(places, texts, strict=True), *named]:
            for pattern, reason in (_MARKUP, "markup is left in a text"), (_GARBLED, "a text looks garbled"):
                if found := pattern.search(text):
                    doubt(reason, where, quote(text[found.start() :][:30]))
        lengths = sorted(map(len, texts))
        if len(texts) == 1 and (lengths[0] > _LONG or len(_SENTENCE_END.findall(texts[0])) > 1):
            doubt("a procedure has one step, which may hold several", place)
        elif len(texts) > 1 and lengths[-1] > max(_LONG, _TIMES_LONGER * median(lengths[:-1])):
            longest = places[texts.index(max(texts, key=len))]
            doubt("a step is far longer than the others", longest, f"{lengths[-1]:,} characters")
        if len(procedure.materials) == 1 and len(re.findall(r"\d[^\d,;]*[,;]", procedure.materials[0])) > 1:
            doubt("a procedure has one material, which may be a list", place)
        words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", procedure.id).casefold())
        other = self._ids.setdefault(
            " ".join(word.lstrip("0") for word in words) or procedure.id, procedure.id
        )
        if other != procedure.id:
            doubt(
                "two ids are nearly the same, and may mean one procedure",
                place,
                f"{quote(other)} and {quote(procedure.id)}",
            )
