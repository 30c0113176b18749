"""The text of `without_photos` for `meaning` and `grounding`: the words that set a step apart from others.

T training steps, V words.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from stepweave.evaluation.blind.known import Example, Known, Neighbours, group_weights
from stepweave.evaluation.constant_text import Tokens
from stepweave.evaluation.formulas import Array

_WORDS = 12
_AT_THE_ENDS = 3  # words beside a title or materials. In the middle, the position says too little to add any.


class Keywords:
    def __init__(self, examples: Sequence[Example], neighbours: Neighbours) -> None:
        self._neighbours = neighbours
        places = [
            (number, at, each.known.steps)
            for number, each in enumerate(examples)
            for at in range(each.known.steps)
        ]
        self._owner_T, self._at_T, self._steps_T = np.array(places).T
        vectorizer = TfidfVectorizer(analyzer=_words, sublinear_tf=True)
        self._steps_TV = vectorizer.fit_transform(examples[number].steps[at] for number, at, _ in places)
        self._words_V = vectorizer.get_feature_names_out()
        self._weights_T = group_weights(examples)[self._owner_T]
        self._usual_V = self._weights_T @ self._steps_TV / self._weights_T.sum()
        self._of_position = cache(self._find_for_position)

    def write(self, known: Known) -> list[Tokens]:
        """For each step, the words to put after the title and the materials."""
        if not any(known.names):
            return [self._of_position(at, known.steps) for at in range(known.steps)]
        cosines = self._neighbours.of(known)
        near_N = np.flatnonzero(np.isin(self._owner_T, list(cosines)))
        weights_N = np.array([cosines[owner] ** 3 for owner in self._owner_T[near_N]])
        # A procedure that is not almost the same would add more wrong words than right ones.
        wanted = round(_WORDS * max(cosines.values(), default=0) ** 12)
        written = []
        for at in range(known.steps):
            words = self._telling(near_N, weights_N * (self._alike(near_N, at, known.steps) + 0.1), wanted)
            is_an_end = at in (0, known.steps - 1)
            written.append(words + self._of_position(at, known.steps)[: _AT_THE_ENDS * is_an_end])
        return written

    def _find_for_position(self, at: int, steps: int) -> Tokens:
        all_T = np.arange(len(self._owner_T))
        as_long_T = np.minimum(steps / self._steps_T, self._steps_T / steps)
        return self._telling(all_T, self._weights_T * as_long_T * self._alike(all_T, at, steps), _WORDS)

    def _alike(self, chosen_N: Array, at: int, steps: int) -> Array:
        """How near these training steps are to the position. First steps are alike, and so are last ones."""
        at_N, steps_N = self._at_T[chosen_N], self._steps_T[chosen_N]
        same_end_N = ((at == 0) & (at_N == 0)) | ((at == steps - 1) & (at_N == steps_N - 1))
        return np.asarray(
            np.exp(-20 * ((at + 0.5) / steps - (at_N + 0.5) / steps_N) ** 2) * (1 + 2 * same_end_N)
        )

    def _telling(self, chosen_N: Array, weights_N: Array, wanted: int) -> Tokens:
        """The words whose TF-IDF in these steps is furthest above the usual."""
        if not wanted:
            return ()
        surplus_V = weights_N @ self._steps_TV[chosen_N] / weights_N.sum() - self._usual_V
        above = np.flatnonzero(surplus_V > 0)
        return tuple(self._words_V[above[np.argsort(-surplus_V[above], kind="stable")[:wanted]]])


def _words(step: Tokens) -> list[str]:
    """Without punctuation. The vectorizer refuses a corpus with no word at all."""
    return [token for token in step if token.isalnum()] or [""]
