"""The text of `without_photos` for BLEU and for CIDEr: a string of the n-grams that a reference likely has.

B training procedures, C candidate 4-grams, P = 10 n-grams within a 4-gram, G different n-grams, F clues,
O orders of n-grams, or lengths of an overlap.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from heapq import nlargest
from itertools import chain, count, product

import numpy as np

from stepweave.evaluation.blind.known import Example, Known, Neighbours, group_weights
from stepweave.evaluation.constant_text import Tokens, ngrams_of
from stepweave.evaluation.formulas import ORDERS, Array
from stepweave.evaluation.overlap import CIDER_SIGMA

Counts = Mapping[Tokens, float]

_DOUBT = 0.3  # keeps a few distant neighbours from counting as much as close ones
_CANDIDATES = 300
_COMMON = 400  # n-grams of each length
_LONGEST = 2000  # tokens
_FITTED = 150  # procedures
_CONTEXTS = 4  # before and after a name
_PARTS = [(start, end) for end in range(1, ORDERS + 1) for start in range(end)]
# A phrase may overlap the text's last 0 to 3 tokens. These parts of it are new then, per token that it adds.
_NEW_PO = np.array([[(end > shared) / (ORDERS - shared) for shared in range(ORDERS)] for _, end in _PARTS])


class LikelyPhrases:
    """An n-gram is expected as often as in all training texts, and more often for each of five clues."""

    def __init__(self, examples: Sequence[Example], neighbours: Neighbours) -> None:
        texts = [each.tokens for each in examples]
        self._neighbours, self._counts = neighbours, [Counter(ngrams_of(text)) for text in texts]
        self._weights_B, self._lengths_B = group_weights(examples), np.array(list(map(len, texts)))
        self._steps_B = np.array([each.known.steps for each in examples])
        self._lengths = cache(self._find_lengths)
        self._rates = self._rates_across_groups(examples)
        self._common = _highest_of_each_order(self._rates, _COMMON)
        self._contexts = [
            _contexts((each.tokens, each.known.names[kind]) for each in examples) for kind in (0, 1)
        ]
        self._trust_FO = self._fit(examples[:_FITTED])

    def write(self, known: Known) -> dict[str, Tokens]:
        """A whole procedure's text for each of the two scores."""
        mean, likeliest = self._lengths(known.steps)
        expected = {ngram: self._rates[ngram] * mean for ngram in self._common}
        for trust_O, clue in zip(self._trust_FO.tolist(), self._clues(known), strict=True):
            for ngram, strength in clue.items():
                usual = expected.get(ngram) or self._rates.get(ngram, 0) * mean
                expected[ngram] = usual + trust_O[len(ngram) - 1] * strength
        # BLEU multiplies its precisions, so a match is worth more among the long n-grams, where few match.
        return {
            "bleu": _string_together(expected, 3, round(mean)),
            "cider": _string_together(expected, 1, likeliest),
        }

    def _clues(self, known: Known, group: str | None = None) -> list[Counts]:
        """The n-grams of similar procedures outside `group`, and those in and around each kind of name."""
        near = defaultdict[Tokens, float](float)
        cosines, (length, _) = self._neighbours.of(known, group), self._lengths(known.steps)
        total = sum(each**2 for each in cosines.values()) + _DOUBT
        for number, cosine in cosines.items():
            scale = cosine**2 / total * min(1, length / self._lengths_B[number].item())
            for ngram, times in self._counts[number].items():
                near[ngram] += scale * times
        clues: list[Counts] = [near]
        for names, (before, after) in zip(known.names, self._contexts, strict=True):
            around: dict[Tokens, float] = {}
            for name, size in product(names, range(1, ORDERS)):
                around |= {
                    (*left, *name[:size]): share for left, share in before if len(left) + size <= ORDERS
                }
                around |= {
                    (*name[-size:], *right): share for right, share in after if len(right) + size <= ORDERS
                }
            clues += [dict.fromkeys(chain.from_iterable(map(ngrams_of, names)), 1), around]
        return clues

    def _fit(self, examples: Sequence[Example]) -> Array:
        """By least squares, how much more often a training text has an n-gram for each clue to it."""
        gained_FO, squares_FO = np.zeros((2, 5, ORDERS)).tolist()
        for example, counts, length in zip(examples, self._counts, self._lengths_B.tolist(), strict=False):
            clues = self._clues(example.known, example.group)
            for clue, gained_O, squares_O in zip(clues, gained_FO, squares_FO, strict=True):
                for ngram, strength in clue.items():
                    surplus = counts.get(ngram, 0) - self._rates.get(ngram, 0) * length
                    gained_O[len(ngram) - 1] += strength * surplus
                    squares_O[len(ngram) - 1] += strength**2
        return np.asarray(np.maximum(0, gained_FO) / np.maximum(1e-9, squares_FO))

    def _find_lengths(self, steps: int) -> tuple[float, int]:
        """The mean length of a text with so many steps, and the length that CIDEr would punish least."""
        weights_B = self._weights_B * np.minimum(steps / self._steps_B, self._steps_B / steps) ** 4
        lengths_B = self._lengths_B * steps / self._steps_B
        tried = np.unique(np.quantile(lengths_B, np.linspace(0, 1, 200)).round())
        kept = np.exp(-((tried[:, None] - lengths_B) ** 2) / (2 * CIDER_SIGMA**2)) @ weights_B
        return float(np.average(lengths_B, weights=weights_B)), int(tried[kept.argmax()])

    def _rates_across_groups(self, examples: Sequence[Example]) -> dict[Tokens, float]:
        """Per token. One group's stock phrase is of little use on the next, so it counts for less."""
        rates, groups = defaultdict[Tokens, float](float), defaultdict[str, set[Tokens]](set)
        scales_B = self._weights_B / (self._weights_B @ self._lengths_B)
        for example, counts, scale in zip(examples, self._counts, scales_B.tolist(), strict=True):
            groups[example.group].update(counts)
            for ngram, times in counts.items():
                rates[ngram] += scale * times**0.75
        spread = Counter(chain.from_iterable(groups.values()))
        return {ngram: rate * (1 - 0.9 / spread[ngram]) ** 2 for ngram, rate in rates.items()}


def _contexts(texts: Iterable[tuple[Tokens, Sequence[Tokens]]]) -> list[list[tuple[Tokens, float]]]:
    """What most often stands before a name and after it, as in "add the … to the", with its share."""
    before, after, mentions = Counter[Tokens](), Counter[Tokens](), 0
    for text, names in texts:
        firsts, lasts = {name[0] for name in names}, {name[-1] for name in names}
        for at, token in enumerate(text):
            if token in firsts:
                before.update({text[max(0, at - size) : at] for size in range(1, ORDERS)})
            if token in lasts:
                after.update({text[at + 1 : at + 1 + size] for size in range(1, ORDERS)})
                mentions += 1
    return [
        [(tokens, side[tokens] / (mentions + 1)) for tokens in _highest_of_each_order(side, _CONTEXTS)]
        for side in (before, after)
    ]


def _highest_of_each_order(counts: Counts, number: int) -> list[Tokens]:
    by_order = ([each for each in counts if len(each) == order] for order in range(1, ORDERS + 1))
    return [each for ngrams in by_order for each in nlargest(number, ngrams, counts.__getitem__)]


def _string_together(expected: Counts, growth: float, length: int) -> Tokens:
    """Adds the 4-gram that gains most per token, until the text has `length` tokens.

    `expected` is how often the reference has an n-gram, and a match is worth growth^n. With geometric
    counts, the k-th use of an n-gram matches with probability (expected / (1 + expected))^k.
    """
    value = {ngram: each / (1 + each) * growth ** len(ngram) for ngram, each in expected.items()}
    fours = [ngram for ngram in expected if len(ngram) == ORDERS] or [
        (*each * ORDERS,)[:ORDERS] for each in expected
    ]
    fours = nlargest(3 * _CANDIDATES, fours, lambda four: value.get(four, 0))
    phrases = nlargest(_CANDIDATES, fours, lambda four: sum(value.get(four[a:b], 0) for a, b in _PARTS))
    ids: dict[Tokens, int] = defaultdict(count().__next__)
    parts_CP = np.array([[ids[phrase[start:end]] for start, end in _PARTS] for phrase in phrases])
    again_G = np.array([expected.get(ngram, 0) / (1 + expected.get(ngram, 0)) for ngram in ids])
    gain_G = np.array([value.get(ngram, 0) for ngram in ids])
    # A phrase that has an n-gram twice gains less from the second.
    discount_CP = again_G[parts_CP] ** np.tril(parts_CP[:, :, None] == parts_CP[:, None, :], -1).sum(axis=2)
    starts_CO = parts_CP[:, [_PARTS.index((0, shared)) for shared in range(1, ORDERS)]]
    text: Tokens = ()
    while len(text) < min(length, _LONGEST):
        gain_CO = (gain_G[parts_CP] * discount_CP) @ _NEW_PO
        gain_CO[:, 1:][starts_CO != [ids.get(text[-shared:], -1) for shared in range(1, ORDERS)]] = -1
        best, shared = divmod(int(gain_CO.argmax()), ORDERS)
        for token in phrases[best][shared:]:
            text = (*text, token)
            for ngram in {text[-order:] for order in range(1, ORDERS + 1)} & ids.keys():
                gain_G[ids[ngram]] *= again_G[ids[ngram]]
    return text[:length]
