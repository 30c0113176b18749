"""Signs that a procedure was misread in a way that no reader knows of. It is kept, and listed."""

import re
import unicodedata
from difflib import SequenceMatcher
from statistics import median

from stepweave.corpus.problems import quote
from stepweave.corpus.records import Procedure
from stepweave.importers.import_log import ImportLog

# Prose has no braces, tags or escapes, repeats no sign, and starts with none. So this needs to know no site's
# own markup. VIST's masked names and the mark of a group of materials are the only words in brackets.
_MARKUP = re.compile(
    r"[{}|\\^¶\u20e3\ue000-\uf8ff]|\[(?!(?:(?:fe)?male|location|organization|[A-Z])])|([*+=~_:/<>$%@#'`])\1(?<!://)|---"
    r"|</\w|<\w+ ?/>|<(?:br|p|li|b|i)>|\w=[\"']|&#?\w{2,8};|_x[\dA-F]{4}_|(?<!\S)(?:@[a-z]|:[a-z]+[-_:])"
    r"|^(?:[-+*~=#>?!•.]+ |=[A-Z]|\(['\"]|(?:\d+|[a-z])[.)] |\d\.\d\d? [A-Z][a-z]+ (?:the|an?) )"
    r"|^(?i:step) \d"
)
# As when UTF-8 is read as Windows-1252.
_GARBLED = re.compile("\ufffd|[ÃÂĂ][\x80-\xbf]|â€|ã[ƒ‚]|[˝˘˛˙ˇ]|(?<![^ \\d])[Ľľ] |[\x80-\x9f]")
_CAPITALS = re.compile(r"(?=.{6})[A-Z]+(?: [A-Z]+){0,2}")
_LABEL = re.compile(r"[A-Z][a-z]+(?: [A-Za-z]+)?")  # such as "Advertisement" or "Print Recipe"
_TIMES_LONGER, _LONG = 6, 300  # than the median of the other steps, and in characters


class Doubts:
    def __init__(self, log: ImportLog) -> None:
        self._log = log
        self._ids: dict[str, str] = {}  # by what is left without case, accents, punctuation and leading zeros
        self._previous: Procedure | None = None

    def look_at(self, procedure: Procedure, place: str) -> None:
        texts, doubt = [step.text for step in procedure.steps], self._log.doubt
        places = [f"{place}, step {number}" for number in range(1, len(texts) + 1)]
        named = [(f"{place}, a material", name) for name in procedure.materials]
        for where, text in [*zip(places, texts, strict=True), *named]:
            for pattern, reason in (_MARKUP, "markup is left in a text"), (_GARBLED, "a text looks garbled"):
                if found := pattern.search(text):
                    doubt(reason, where, quote(text[found.start() :][:30]))
        lengths = sorted(map(len, texts))
        if len(set(texts)) == 1:
            doubt("a procedure has only one text, which may be a blurb, or several steps", place)
        elif texts and lengths[-1] > max(_LONG, _TIMES_LONGER * median(lengths[:-1])):
            longest = places[texts.index(max(texts, key=len))]
            doubt("a step is far longer than the others", longest, f"{lengths[-1]:,} characters")
        if len(procedure.materials) == 1 and len(re.findall(r"\d[^\d,;]*[,;]", procedure.materials[0])) > 1:
            doubt("a procedure has one material, which may be a list", place)
        for names in (texts, procedure.materials):
            capitals = [name for name in names if _CAPITALS.fullmatch(name)]
            if capitals and sum(name.isupper() for name in names) <= len(names) / 2:
                doubt("a step or material in capitals may be a heading", place, quote(capitals[0]))
        prose = [step.text for step in procedure.steps if step.image or not _LABEL.fullmatch(step.text)]
        if prose and all(text[-1] in ".!?" for text in prose):
            for label in sorted(set(texts) - set(prose)):
                doubt("a word or two among sentences may be a heading or a site's label", place, quote(label))
        if other := self._like(procedure):
            pair = f"{quote(other)} and {quote(procedure.id)}"
            doubt("two ids are nearly the same, and may mean one procedure", place, pair)

    def _like(self, procedure: Procedure) -> str | None:
        """An earlier id that differs only in form or, if one of the two has a lone step, by a slip."""
        letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", procedure.id.casefold()))
        letters = unicodedata.normalize("NFC", letters)
        parts = re.findall(r"\d+|[^\W\d_]|[+#]", letters)
        other = self._ids.setdefault(
            " ".join(part.lstrip("0") for part in parts) or procedure.id, procedure.id
        )
        previous, self._previous = self._previous, procedure
        if other != procedure.id:
            return other
        if previous and (len(previous.steps) == 1) != (len(procedure.steps) == 1):
            same_numbers = re.findall(r"\d+", previous.id) == re.findall(r"\d+", procedure.id)
            if same_numbers and _is_a_slip(previous.id, procedure.id):
                return previous.id
        return None


def _is_a_slip(first: str, second: str) -> bool:
    """One letter is wrong, missing or out of place."""
    shared = sum(block.size for block in SequenceMatcher(None, first, second).get_matching_blocks())
    return shared > 3 and max(len(first), len(second)) - shared == 1
