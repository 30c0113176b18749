"""What `without_photos` knows of a procedure, and the training procedures that are like it.

B training procedures.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from stepweave.evaluation.constant_text import Tokens
from stepweave.evaluation.formulas import Array

_NEIGHBOURS = 8
_MOST_TOKENS = 1000  # that are read of a procedure


class Known(NamedTuple):
    """The title and the materials are empty where they may not be read."""

    steps: int  # that are to be written
    title: Tokens
    materials: tuple[Tokens, ...]

    @property
    def names(self) -> tuple[Sequence[Tokens], Sequence[Tokens]]:
        return [self.title] if self.title else [], self.materials


class Example(NamedTuple):
    known: Known
    steps: Sequence[Tokens]
    group: str

    @property
    def tokens(self) -> Tokens:
        return tuple(chain.from_iterable(self.steps))[:_MOST_TOKENS] or ("",)


class Neighbours:
    def __init__(self, examples: Sequence[Example]) -> None:
        self._groups_B = np.array([each.group for each in examples], object)
        self._vectorizer = TfidfVectorizer(analyzer=_words, sublinear_tf=True)
        self._vectors = self._vectorizer.fit_transform(each.known for each in examples).T.tocsr()

    def of(self, known: Known, outside: str | None = None) -> dict[int, float]:
        """The nearest that are not in the group `outside`, with the cosine of their titles and materials."""
        if not any(known.names):
            return {}
        close_B = (self._vectorizer.transform([known]) @ self._vectors).toarray()[0]
        close_B[self._groups_B == outside] = 0
        nearest = np.argsort(-close_B, kind="stable")[:_NEIGHBOURS]
        return {int(each): float(close_B[each]) for each in nearest if close_B[each]}


def group_weights(examples: Sequence[Example]) -> Array:
    """A large group counts for more than a small one, but not in proportion."""
    sizes = Counter(each.group for each in examples)
    return np.array([sizes[each.group] ** -0.5 for each in examples])


def _words(known: Known) -> list[str]:
    return [*known.title, *chain.from_iterable(known.materials)] or [""]
