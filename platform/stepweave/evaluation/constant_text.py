"""Searches for the one paragraph that scores best when it is written for every step.

The search changes a few tokens at a time, and keeps a change if the training procedures score it higher. The
outcome need make no sense, as these scores ask for none. ROUGE-L likes a row of common words, and BLEU likes
common phrases. A paragraph for both would be some points short on each, so each has its own. So do the
ingredient and action scores, which read only some words of a text.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from random import Random

import numpy as np

from stepweave.corpus.records import Procedure
from stepweave.corpus.tokenizers import Tokenizer
from stepweave.evaluation.entities.finders import finder_for
from stepweave.evaluation.formulas import FORMULAS, ORDERS
from stepweave.evaluation.overlap import ROUGE_BETA

Tokens = tuple[str, ...]

MOST_PROCEDURES = 300  # that the search is given
# Tried for each procedure: with few of them, a longer search would fit them and no others.
_CHANGES = {"bleu": 30, "rouge_l": 15}
_TAGGED = 60  # procedures whose verbs are found, which is slow
_LONGEST = 100  # tokens of the paragraph
_MOST_TOKENS, _MOST_STEPS = 1000, 30  # that are read of a procedure
_PHRASES = 200  # of each length, that a change may put in
_MATERIALS = 100  # that a paragraph lists
# The scores that take a paragraph of their own. All others take the one for BLEU.
AIMS = {
    "rouge_l": ("rouge_l",),
    "ingredients": tuple(each for each in FORMULAS if each.startswith(("ingredient_", "materials_"))),
    "actions": tuple(each for each in FORMULAS if each.startswith("action_")),
}


def paragraphs(
    procedures: Sequence[Procedure], language: str, tokenizer: Tokenizer, max_steps: int | None
) -> dict[str, str]:
    """For BLEU and for each of the AIMS."""
    words = [[tuple(tokenizer.split(step.text)) for step in each.steps] for each in procedures]
    groups = [each.group for each in procedures]
    found = {
        aim: tokenizer.join(best_paragraph(words, aim, max_steps, groups)) for aim in ("bleu", "rouge_l")
    }
    # Only what is on a procedure's own list counts as an ingredient, so a long list costs little.
    materials = Counter(name for each in procedures for name in each.materials).most_common(_MATERIALS)
    finder, verbs = finder_for("action", None), tuple[str, ...]()
    if not finder.why_not(language):
        actions = [
            [tuple(finder.find(step.text, language, ())) for step in each.steps]
            for each in procedures[:_TAGGED]
        ]
        verbs = best_paragraph(actions, "rouge_l", max_steps)
    return found | {
        "ingredients": ", ".join(name for name, _ in materials),
        "actions": " ".join(f"{verb} it." if language == "en" else f"{verb}。" for verb in verbs),
    }


def best_paragraph(
    procedures: Sequence[Sequence[Tokens]],
    aim: str,
    max_steps: int | None = None,
    groups: Sequence[str | None] = (),
) -> Tokens:
    """`procedures` hold each step's tokens. The paragraph is written for `max_steps` of them at most."""
    spread = _spread_over_groups(procedures, groups) if aim == "bleu" else {}
    procedures = [steps[:_MOST_STEPS] for steps in procedures if any(steps[:_MOST_STEPS])]
    if not procedures:
        return ()
    scorer, random = ParagraphScorer(procedures, max_steps, spread), Random(0)
    phrases, weights = _common_phrases(scorer.references)
    steps = [step[:_LONGEST] for step in chain.from_iterable(procedures) if step]

    def merit(paragraph: Tokens) -> float:
        if aim == "rouge_l":
            return round(scorer.rouge_l(paragraph), 12)
        return round(math.prod(score + 1e-3 for score in scorer.bleu(paragraph)), 12)

    best = max(random.sample(steps, min(len(steps), len(procedures))), key=merit)
    highest = merit(best)
    for _ in range(_CHANGES[aim] * len(procedures)):
        at, cut = random.randint(0, len(best)), random.choice((0, 1, 1, 2, 3))
        put = random.choices(phrases, weights)[0] if not cut or random.random() < 0.8 else ()
        changed = (*best[:at], *put, *best[at + cut :])
        if 0 < len(changed) <= _LONGEST and (reached := merit(changed)) > highest:
            best, highest = changed, reached
    return best


class ParagraphScorer:
    """Scores one paragraph on all procedures at once. BLEU leaves out the n-grams that span two steps."""

    def __init__(
        self, procedures: Sequence[Sequence[Tokens]], max_steps: int | None, weights: Mapping[Tokens, float]
    ) -> None:
        """`weights` are those of an n-gram's matches in BLEU, where they are not 1."""
        self._weights = weights
        by_steps = sorted(procedures, key=len, reverse=True)
        self.references = [tuple(chain.from_iterable(steps))[:_MOST_TOKENS] for steps in by_steps]
        self._steps = np.array([len(steps[:max_steps]) for steps in by_steps])
        self._lengths = np.array(list(map(len, self.references)))
        # One integer has a bit for each token of each reference, and a spare one after each reference.
        self._starts = np.cumsum([0, *self._lengths + 1])
        self._tokens = np.array([token for each in self.references for token in (*each, None)], object)
        self._ones = _as_integer(np.not_equal(self._tokens, np.array(None)))
        self._holders: dict[Tokens, list[tuple[int, int]]] = {}  # each one's steps, and how often it has it
        for steps, reference in zip(self._steps.tolist(), self.references, strict=True):
            for ngram, times in Counter(ngrams_of(reference)).items():
                self._holders.setdefault(ngram, []).append((steps, times))
        self._places, self._matches = cache(self._find_places), cache(self._count_matches)

    def bleu(self, paragraph: Tokens) -> tuple[float, float]:
        """BLEU-1 and BLEU-4, from 0 to 1."""
        matched, steps = [0.0] * ORDERS, int(self._steps.sum())
        for ngram, times in Counter(ngrams_of(paragraph)).items():
            matched[len(ngram) - 1] += self._matches(ngram, times)
        precisions = [each / (steps * len(paragraph)) for each in matched]
        brevity = math.exp(min(0, 1 - int(self._lengths.sum()) / (steps * len(paragraph))))
        bleu4 = math.prod(precisions) ** (1 / ORDERS)
        return brevity * precisions[0], brevity * bleu4

    def rouge_l(self, paragraph: Tokens) -> float:
        """The bit-parallel LCS of overlap.py. The spare bits take the carries."""
        row, common = self._ones, np.zeros(len(self._steps))
        places, done = list(map(self._places, paragraph)), 0
        for steps in np.unique(self._steps).tolist():
            first, end = np.flatnonzero(self._steps == steps)[[0, -1]] + [0, 1]
            ones = self._ones & (1 << int(self._starts[end])) - 1  # those with fewer steps have ended
            for occurs in places * (steps - done):
                matches = row & occurs
                row = ((row + matches) | (row ^ matches)) & ones
            bits = np.frombuffer(row.to_bytes(int(self._starts[-1]) // 8 + 1, "little"), np.uint8)
            unmatched = np.unpackbits(bits, bitorder="little")[: self._starts[end]]
            common[first:end] = self._lengths[first:end] - np.add.reduceat(
                unmatched, self._starts[first:end], dtype=int
            )
            done = steps
        # F = (1 + β²) P R / (R + β² P), with P = common / written and R = common / length.
        written = self._steps * len(paragraph)
        return math.fsum((1 + ROUGE_BETA**2) * common / (written + ROUGE_BETA**2 * self._lengths)) / len(
            common
        )

    def _find_places(self, token: str) -> int:
        return _as_integer(self._tokens == token)

    def _count_matches(self, ngram: Tokens, times: int) -> float:
        matches = sum(min(times * steps, there) for steps, there in self._holders.get(ngram, ()))
        return matches * self._weights.get(ngram, 1)


def _spread_over_groups(
    procedures: Sequence[Sequence[Tokens]], groups: Sequence[str | None]
) -> dict[Tokens, float]:
    """The share of the groups that have each n-gram. One group's stock phrase is of no use on the next."""
    ngrams: dict[str, set[Tokens]] = {}
    for steps, group in zip(procedures, groups, strict=False):
        if group:
            ngrams.setdefault(group, set()).update(
                ngrams_of(tuple(chain.from_iterable(steps))[:_MOST_TOKENS])
            )
    holders = Counter(chain.from_iterable(ngrams.values()))
    return {ngram: count / len(ngrams) for ngram, count in holders.items()} if all(groups) else {}


def _common_phrases(references: Sequence[Tokens]) -> tuple[list[Tokens], list[int]]:
    """With how often each occurs."""
    counts = Counter(chain.from_iterable(map(ngrams_of, references))).most_common()
    by_order = ([each for each in counts if len(each[0]) == n][:_PHRASES] for n in range(1, ORDERS + 1))
    kept = dict(chain.from_iterable(by_order))
    return list(kept), list(kept.values())


def ngrams_of(tokens: Tokens) -> list[Tokens]:
    return [tokens[at : at + n] for n in range(1, ORDERS + 1) for at in range(len(tokens) - n + 1)]


def _as_integer(bits: np.ndarray) -> int:
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")
