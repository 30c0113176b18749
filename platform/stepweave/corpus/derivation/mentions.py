"""Which materials each step names."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from stepweave.corpus.derivation.names import LONGEST, Phrase, phrases_for, units


class Mention(NamedTuple):
    strengths: Mapping[int, float]  # by material: how surely the phrase means it

    @property
    def likeliest(self) -> list[int]:
        best = max(self.strengths.values())
        return [material for material, strength in self.strengths.items() if strength == best]


def find_mentions(materials: Sequence[str], texts: Sequence[str]) -> list[list[Mention]]:
    meanings: defaultdict[Phrase, dict[int, float]] = defaultdict(dict)
    for index, material in enumerate(materials):
        for phrase, strength in phrases_for(material).items():
            meanings[phrase][index] = strength
    openings = {phrase[0] for phrase in meanings}

    def mentions(text: Phrase) -> Iterator[Mention]:
        """At each place the longest phrase wins, so "chicken broth" does not name the chicken."""
        end = 0
        for start, unit in enumerate(text):
            if start >= end and unit in openings:
                candidates = (text[start : start + size] for size in range(LONGEST, 0, -1))
                if phrase := next(filter(meanings.__contains__, candidates), None):
                    end = start + len(phrase)
                    yield Mention(meanings[phrase])

    return [list(mentions(units(text))) if materials else [] for text in texts]
