"""Ingredients without a tagger: the places where a text names something on its materials list."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from stepweave.corpus.tokenizers import Tokenizer

_ASIDE = re.compile(r"[(（][^()（）]*[)）]|[,，、]\D.*")  # "butter (soft)", "2 onions, chopped"
_NUMBER_ENDING = re.compile(r"(?<=..)(?:es|e|(?<!s)s)$")  # without it, "slice" and "slices" are one word

_REMEMBERED_LISTS = 2_000

_Phrase = tuple[str, ...]
Phrases = dict[_Phrase, _Phrase]  # each with the name that it stands for


def mentions(text: str, materials: Sequence[str], tokenizer: Tokenizer) -> list[str]:
    """The materials in the order named."""
    if not materials:
        return []
    found = find_phrases(tokenizer.split(text), phrases_for(tuple(materials), tokenizer))
    return [" ".join(name) for name, _ in found]


def find_phrases(tokens: Sequence[str], phrases: Phrases) -> Iterator[tuple[_Phrase, range]]:
    """At each place the longest phrase wins."""
    words = _words(tokens)
    # By first word and size, the last words. Trying every size at every place would be cubic in a long name.
    shapes: dict[str, dict[int, set[str]]] = {word: {} for word in words}
    for known in sorted((each for each in phrases if each[0] in shapes), key=len, reverse=True):
        shapes[known[0]].setdefault(len(known), set()).add(known[-1])
    start = 0
    while start < len(words):
        candidates = (
            words[start : start + size]
            for size, lasts in shapes[words[start]].items()
            if start + size <= len(words) and words[start + size - 1] in lasts
        )
        phrase = next(filter(phrases.__contains__, candidates), ())
        if phrase:
            yield phrases[phrase], range(start, start + len(phrase))
        start += len(phrase) or 1


@lru_cache(_REMEMBERED_LISTS)
def phrases_for(materials: tuple[str, ...], tokenizer: Tokenizer) -> Phrases:
    """Every ending of a name stands for it ("oil" for "olive oil"), or for itself if names share it."""
    phrases: Phrases = {}
    for name in names_of(materials, tokenizer):
        for ending in (name[start:] for start in range(len(name))):
            if ending == name or any(map(str.isalpha, "".join(ending))):
                phrases[ending] = ending if ending in phrases else name
    return phrases


def names_of(materials: Iterable[str], tokenizer: Tokenizer) -> set[_Phrase]:
    return {_words(tokenizer.split(_ASIDE.sub(" ", material))) for material in materials} - {()}


def _words(tokens: Sequence[str]) -> _Phrase:
    return tuple(_NUMBER_ENDING.sub("", token) for token in tokens)
