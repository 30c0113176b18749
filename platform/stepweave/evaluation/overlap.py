"""Statistics of BLEU, CIDEr-D, ROUGE-L and Distinct, for all units at once.

Shapes: U units, T texts (each unit's hypothesis, then its references), W words of all texts in a row,
E entries (an n-gram in a text), P pairs (an n-gram in a unit), G distinct n-grams.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from stepweave.evaluation.formulas import ORDERS, Array

Tokens = Sequence[str]

CIDER_SIGMA = 6.0
ROUGE_BETA = 1.2


class _Entries(NamedTuple):
    """The n-grams of one order, sorted by n-gram and then by text, so that a pair's entries are adjacent."""

    gram_E: Array
    text_E: Array
    count_E: Array
    written_E: Array  # the count of this n-gram in the unit's hypothesis
    first_P: Array  # each pair's first entry
    most_P: Array  # the highest count in any one reference


class NgramCounts:
    """Every text's n-grams, counted once for the three metrics that read them."""

    def __init__(self, hypotheses: Sequence[Tokens], references: Sequence[Sequence[Tokens]]) -> None:
        texts = [text for own, others in zip(hypotheses, references, strict=True) for text in (own, *others)]
        self._references_U = np.array([len(others) for others in references])
        self._unit_T = np.repeat(np.arange(len(hypotheses)), self._references_U + 1)
        self._is_hypothesis_T = np.diff(self._unit_T, prepend=-1) > 0
        self._length_T = np.array([len(text) for text in texts])
        self._length_U = self._length_T[self._is_hypothesis_T]
        self._orders = [self._count(*occurrences) for occurrences in _ngram_ids(texts, self._length_T)]

    def _count(self, grams: Array, texts: Array) -> _Entries:
        keys_E, count_E = np.unique(grams * len(self._unit_T) + texts, return_counts=True)
        gram_E, text_E = np.divmod(keys_E, len(self._unit_T))
        opens_E = np.diff(gram_E * len(self._length_U) + self._unit_T[text_E], prepend=-1) > 0
        first_P = np.flatnonzero(opens_E)
        own_E = count_E * self._is_hypothesis_T[text_E]  # a pair's hypothesis, if it has one, comes first
        written_E = own_E[first_P][np.cumsum(opens_E) - 1]
        most_P = np.maximum.reduceat(count_E - own_E, first_P)
        return _Entries(gram_E, text_E, count_E, written_E, first_P, most_P)

    def _per_text(self, texts: Array, amounts: Array) -> Array:
        return np.bincount(texts, amounts, minlength=len(self._unit_T))

    def _written_ngrams(self, order: int) -> Array:
        return np.asarray(np.maximum(0, self._length_U - order + 1))

    def bleu(self) -> Array:
        matched = []
        for entries in self._orders:
            clipped_P = np.minimum(entries.written_E[entries.first_P], entries.most_P)
            matched.append(self._per_text(entries.text_E[entries.first_P], clipped_P)[self._is_hypothesis_T])
        written = [self._written_ngrams(order) for order in range(1, ORDERS + 1)]
        closest_U = [
            min(others, key=lambda other: (abs(other - own), other), default=0)
            for own, *others in map(list, np.split(self._length_T, np.flatnonzero(self._is_hypothesis_T)[1:]))
        ]
        return np.column_stack([closest_U, *matched, *written])

    def cider(self) -> Array | None:
        """None if no n-gram tells the units apart, as with a single unit: every weight is then zero."""
        units = len(self._length_U)
        similarity_T = np.zeros(len(self._unit_T))
        informative = False
        for entries in self._orders:
            frequency_G = np.bincount(entries.gram_E[entries.first_P], entries.most_P > 0)
            informative |= bool(np.any((frequency_G > 0) & (frequency_G < units)))
            squared_idf_E = (np.log(units / np.maximum(1, frequency_G)) ** 2)[entries.gram_E]
            norm_T = np.sqrt(self._per_text(entries.text_E, entries.count_E**2 * squared_idf_E))
            norms_T = norm_T * norm_T[self._is_hypothesis_T][self._unit_T]
            shared_E = np.minimum(entries.written_E, entries.count_E) * entries.count_E * squared_idf_E
            similarity_T += self._per_text(entries.text_E, shared_E) / np.where(norms_T > 0, norms_T, 1)
        if not informative:
            return None
        # pycocoevalcap measures a text's length in bigrams.
        gap_T = np.maximum(0, self._length_T - 1) - self._written_ngrams(2)[self._unit_T]
        similarity_T *= np.exp(-(gap_T**2) / (2 * CIDER_SIGMA**2)) * ~self._is_hypothesis_T
        mean_U = np.bincount(self._unit_T, similarity_T) / (ORDERS * np.maximum(1, self._references_U))
        return np.column_stack([10 * mean_U, self._references_U > 0])

    def distinct(self, order: int) -> Array:
        """A hypothesis too short to hold an n-gram has no share, and is left out of the mean."""
        kinds_T = np.bincount(self._orders[order - 1].text_E, minlength=len(self._unit_T))
        written_U = self._written_ngrams(order)
        return np.column_stack([kinds_T[self._is_hypothesis_T] / np.maximum(1, written_U), written_U > 0])


def _ngram_ids(texts: Sequence[Tokens], length_T: Array) -> Iterator[tuple[Array, Array]]:
    """For each order, the id of every n-gram that occurs, and the text that it occurs in."""
    ids: dict[str, int] = defaultdict(count().__next__)
    word_W = np.fromiter(map(ids.__getitem__, chain.from_iterable(texts)), dtype=np.int64)
    text_W = np.repeat(np.arange(len(texts)), length_T)
    starts, grams = np.arange(len(word_W)), word_W
    room_W = np.cumsum(length_T)[text_W] - starts
    yield grams, text_W
    for order in range(2, ORDERS + 1):
        fits = room_W[starts] >= order
        starts = starts[fits]
        _, grams = np.unique(grams[fits] * len(ids) + word_W[starts + order - 1], return_inverse=True)
        yield grams, text_W[starts]


def repetition(hypotheses: Sequence[Tokens]) -> Array:
    """The percentage of a text's trigrams that came earlier in it. A text without one is left out."""
    trigrams = (list(zip(tokens, tokens[1:], tokens[2:], strict=False)) for tokens in hypotheses)
    return np.array(
        [(100 - 100 * len(set(each)) / len(each), 1) if each else (0, 0) for each in trigrams], float
    )


def rouge_l(hypotheses: Sequence[Tokens], references: Sequence[Sequence[Tokens]]) -> Array:
    """A unit without references is left out of the mean."""
    rows = [(_rouge_f(own, others), bool(others)) for own, others in zip(hypotheses, references, strict=True)]
    return np.array(rows, dtype=float)


def _rouge_f(hypothesis: Tokens, references: Sequence[Tokens]) -> float:
    common = _common_subsequence_lengths(hypothesis, references)
    if not any(common):
        return 0.0
    # As in pycocoevalcap, the best precision and the best recall may come from different references.
    precision = max(common) / len(hypothesis)
    recall = max(length / len(other) for length, other in zip(common, references, strict=True) if length)
    return (1 + ROUGE_BETA**2) * precision * recall / (recall + ROUGE_BETA**2 * precision)


def _common_subsequence_lengths(text: Tokens, others: Sequence[Tokens]) -> list[int]:
    """Bit-parallel LCS: a row of the usual table is one integer, with a zero bit where the row steps up."""
    # Each different word costs an integer as long as the text, so those that cannot match are dropped.
    text = list(filter(set(chain.from_iterable(others)).__contains__, text))
    places: dict[str, int] = {}
    for place, word in enumerate(text):
        places[word] = places.get(word, 0) | 1 << place
    ones = (1 << len(text)) - 1
    lengths = []
    for other in others:
        row = ones
        for occurs in filter(None, map(places.get, other)):
            matches = row & occurs
            row = (row + matches) | (row - matches)
        lengths.append(len(text) - (row & ones).bit_count())
    return lengths
