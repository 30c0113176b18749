"""Publishers pack several steps or materials into one text, with or without HTML. This takes them apart."""

import html
import re
from collections import defaultdict
from unicodedata import normalize

from stepweave.importers.plain_text import tidy

# By name, so that "heat to <60 °C" and "press <Enter>" stay text.
_BLOCK_TAG = re.compile(r"</?(?:p|div|li|ol|ul|h[1-6]|br|tr|figure)\b[^<>]*>", re.IGNORECASE)
_INLINE_TAG = re.compile(r"</?(?:a|b|i|u|em|strong|span|img|sup|sub|small|font|mark)\b[^<>]*>", re.IGNORECASE)
_BLANK_LINE = re.compile(r"\n\s*\n")
_ENTITY = re.compile(r"&#?\w{1,31};")
_STEP = r"(?i:step|stap|steg|schritt|étape|paso|passo|krok|шаг|步骤|手順)"
_NUMBER = (  # "①と②を" refers to earlier steps
    rf"{_STEP} ?\d{{1,3}}\b[ .:)–-]*|[①-⑳](?![とをにのはがも、])"
    r"|\(?(?<![\d/-])(?<!\d[:.,])\d{1,3} ?(?:[.)．、）](?!\d)|:(?= )|[-–](?= [A-Z]))"
)
_NUMBERING = re.compile(rf"^(?:{_NUMBER})\s*")
_BULLET = re.compile(r"^(?:[-*]\s|[•・])\s*")
_MARK = re.compile(rf"(?P<stop>(?<=[.!。！；;]),? ?)?(?P<mark>{_NUMBER})")
# Paragraphs that lost their tags, or were joined as JavaScript joins a list.
_SEAM = re.compile(r"(?<=[^\W\d_]{2}[.!])(?:,(?=\w)|(?=[A-ZÀ-ÞА-Я][^\W\dA-Z]))|\s*•\s*|(?<=[.!])(?:;| \|) ?")
_LABEL = re.compile(r"\A[^\W\d]{1,20}: (?=1[.)] )")
_HEADING = re.compile(
    r"[^\d.:：]{1,50}[:：]|(?i:for (?:the [\w-]+(?: and [\w-]+)?(?: [\w-]+)?|serving|garnish)|advertisement)"
    r"|([-=*]{2})\D+\1|##\D+"
)
_SEPARATOR = re.compile(r"[;；|、\n]")
_COMMA = re.compile(r"(?:(?<!\d),|,(?!\d))(?![^()]{0,200}\))|，")  # not within a number or brackets
_REMARK = re.compile(  # as in "1 onion, finely chopped"
    r"(?:\w+ly )?(?:\w+[^e]ed|beaten|cut|ground|torn)(?: \w+ly| (?:and|or|in|into) .*)?"
    r"|(?:at|for|or|plus|to) .*|optional",
    re.IGNORECASE,
)
_IMAGE = re.compile(r"""<img\b[^<>]*?\bsrc=["']?([^"'\s<>]+)""", re.IGNORECASE)


def plain(text: str) -> str:
    if "<" not in text and "&" not in text:
        return tidy(text)
    return tidy(_INLINE_TAG.sub("", _BLOCK_TAG.sub("\n", _unescaped(tidy(text)))))


def steps_in(text: str, is_all: bool) -> list[str]:
    """Without their numbers. Only a text that `is_all` the instructions is cut where it has no numbers."""
    text = _LABEL.sub("", _unescaped(text).strip())
    lines = [line for line in map(plain, _BLOCK_TAG.sub("\n", text).splitlines()) if line]
    numbered = _between_numbers(plain(text))
    if sum(bool(_NUMBERING.match(line)) for line in lines) >= max(2, len(numbered)):
        steps: list[list[str]] = []
        for line in lines:  # A line without a number goes on from the one before.
            if not steps or _NUMBERING.match(line) or is_heading(line) or is_heading(steps[-1][0]):
                steps.append([])
            steps[-1].append(line)
        return [without_number(tidy("\n".join(step))) for step in steps]
    if len(numbered) > 1 or not is_all:
        return numbered
    if len(paragraphs := (_BLOCK_TAG if _BLOCK_TAG.search(text) else _BLANK_LINE).split(text)) > 1:
        lines = list(filter(None, map(plain, paragraphs)))
    return [
        without_number(_BULLET.sub("", each))
        for each in (_SEAM.split(lines[0]) if len(lines) == 1 else lines)
    ]


def illustrated_steps_in(text: str) -> list[tuple[str, list[str]]]:
    """Each paragraph of some HTML, with the photos after it or, if the HTML starts with one, before it."""
    pieces = [(without_number(plain(each)), photos_in(each)) for each in _BLOCK_TAG.split(_unescaped(text))]
    pieces = [piece for piece in pieces if any(piece)]
    order = 1 if not pieces or pieces[0][0] else -1
    steps: list[tuple[str, list[str]]] = []
    for words, photos in pieces[::order]:
        if words:
            steps.append((words, photos))
        elif steps:
            steps[-1][1].extend(photos)
    return steps[::order]


def materials_in(text: str, is_all: bool) -> list[str]:
    """One entry of several may be one material that is spread over lines, such as "1 cup" and "flour"."""
    lines = [line for line in map(plain, _BLOCK_TAG.sub("\n", _unescaped(text)).splitlines()) if line]
    whole = sum(bool(re.match(r"[\d¼-¾⅐-⅞].*[^\W\d]", line)) or is_heading(line) for line in lines)
    return lines if is_all or whole > 1 or (lines[2:] and _BLOCK_TAG.search(text)) else [plain(text)]


def materials_in_line(text: str) -> list[str]:
    if _SEPARATOR.search(text):
        return list(filter(None, map(tidy, _SEPARATOR.split(text))))
    names: list[str] = []
    for piece in filter(None, map(tidy, _COMMA.split(text))):
        if names and _REMARK.fullmatch(piece):
            names[-1] += f", {piece}"
        else:
            names.append(piece)
    return names


def photos_in(text: str) -> list[str]:
    return _IMAGE.findall(_unescaped(text))


def without_number(text: str) -> str:
    return _NUMBERING.sub("", text)


def is_heading(text: str) -> bool:
    return _HEADING.fullmatch(text) is not None


def _between_numbers(text: str) -> list[str]:
    """They must count up from 1. One that follows a sentence is preferred, as in "Serves 2. 2. Stir"."""
    marks = defaultdict[int, list[re.Match[str]]](list)
    for mark in _MARK.finditer(text):
        marks[int(re.sub(r"\D", "", normalize("NFKC", mark["mark"])))].append(mark)
    if not marks[1] or marks[1][0].start():
        return [text]
    pieces, start = list[str](), marks[1][0].end()
    while later := [mark for mark in marks[len(pieces) + 2] if mark.start() >= start]:
        found = max(later, key=lambda mark: mark["stop"] is not None)
        pieces.append(text[start : found.start()].strip())
        start = found.end()
    return [*pieces, text[start:].strip()]


def _unescaped(text: str) -> str:
    for _ in range(2):  # Some sites escape twice. Without its ";", "salt&pepper&notes" is no entity.
        text = _ENTITY.sub(lambda match: html.unescape(match[0]), text)
    return text
