"""`quote=true`: a step is put together from whole sentences, those on which its likely texts agree.

The likely texts are the training steps most like it, and what the model wrote. This is minimum Bayes risk
decoding (Kumar and Byrne 2004), with shared n-grams as the gain.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from scipy.special import softmax

# These were chosen on the validation split of the guides in docs/results.md.
TEMPERATURE = 0.3
OWN_LIKENESS = 1.0  # so the model's text counts most where no training step is much alike
LENGTH = 1.15  # times the likely texts' mean
SENTENCE_COST = 3  # in words. Without it, the shortest stock phrases would win.

_BREAK = re.compile(r"(?<=[.!?:])\s+|(?<=[。！？])")

Split = Callable[[str], list[str]]
_Grams = Counter[tuple[str, ...]]


class Text(NamedTuple):
    words: str
    likeness: float = OWN_LIKENESS


class _Sentence(NamedTuple):
    place: float  # in its text, from 0 to 1
    text: str
    length: int
    grams: _Grams


def quote_step(likely: Sequence[Text], split: Split, said: Collection[str]) -> list[str]:
    """Its sentences, none of which was `said` in an earlier step. Empty if all were."""
    chances: dict[tuple[tuple[str, ...], int], float] = defaultdict(
        float
    )  # that a gram comes more than k times
    wanted, pool = 0.0, {}
    for (text, _), weight in zip(
        likely, softmax([each.likeness / TEMPERATURE for each in likely]), strict=True
    ):
        wanted += LENGTH * weight * len(words := split(text))
        for gram, times in _grams(words).items():
            for k in range(times):
                chances[gram, k] += weight
        parts = [part for part in _BREAK.split(text) if part]
        for at, part in enumerate(parts):
            if part not in said and part not in pool:
                pool[part] = _Sentence(at / len(parts), part, len(words := split(part)), _grams(words))

    chosen: list[_Sentence] = []
    held: _Grams = Counter()

    def gain(sentence: _Sentence) -> float:
        matches = (
            chances[gram, held[gram] + k] for gram, times in sentence.grams.items() for k in range(times)
        )
        return sum(matches) / (sentence.length + SENTENCE_COST)

    while best := max(pool.values(), key=gain, default=None):
        if chosen and best.length / 2 > wanted:
            break
        chosen.append(pool.pop(best.text))
        held.update(best.grams)
        wanted -= best.length
    return [sentence.text for sentence in sorted(chosen)]


def joined(sentences: Sequence[str]) -> str:
    return re.sub("(?<=[。！？]) ", "", " ".join(sentences))


def _grams(words: Sequence[str]) -> _Grams:
    return Counter(tuple(words[at : at + n]) for n in range(1, 5) for at in range(len(words) - n + 1))
