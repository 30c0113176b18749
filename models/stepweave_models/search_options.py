"""What a search for a step's text may write, and how it ranks what it finds.

N hypotheses, V vocabulary, L words so far, G their n-grams.
"""

import math
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from stepweave_models.batch import EOS

Score = TypeVar("Score", Tensor, float)

_TOO_EARLY = 1e4  # finite, so that a step can still end where no word may follow
_PLAUSIBLE = math.log(0.1)  # guidance chooses among the words at least this likely beside the best


@dataclass(frozen=True)
class SearchOptions:
    beam: int
    max_words: int
    length_penalty: float = 0.0
    no_repeat: int = 0  # no n-gram of this length comes twice; 0 allows any
    min_words: int = 0
    photo_guidance: float = 0.0
    samples: int = 0  # drawn for each step, in place of a beam search
    top_p: float = 1.0
    seed: int = 0

    def rank(self, log_probability: Score, length: int) -> Score:
        """log p / length^α, where the length counts the end mark."""
        return log_probability / math.pow(length, self.length_penalty)


@dataclass(frozen=True)
class Guide:
    """Words that the user wants in one step."""

    start: tuple[int, ...] = ()
    phrases: tuple[tuple[int, ...], ...] = ()  # each must come whole, in any order


def next_word_scores(
    logits_NV: Tensor, words_NL: Tensor, search: SearchOptions, earlier_NL: Tensor | None = None
) -> Tensor:
    """Log-probabilities, with −∞ on what may not follow these words, after those of the earlier steps.

    Under guidance γ the logits are (N, 2, V), with the photo and without. The result is then
    log p(w | photo) + γ · (log p(w | photo) − log p(w | no photo)), normalised over the plausible words.
    """
    if not search.photo_guidance:
        return _allowed_scores(logits_NV, words_NL, search, earlier_NL)
    seeing_NV, blind_NV = logits_NV.float().log_softmax(-1).unbind(1)
    scores_NV = _allowed_scores(seeing_NV, words_NL, search, earlier_NL)
    implausible_NV = scores_NV < scores_NV.max(-1, keepdim=True).values + _PLAUSIBLE
    guided_NV = scores_NV + search.photo_guidance * (seeing_NV - blind_NV)
    return guided_NV.masked_fill(implausible_NV, -math.inf).log_softmax(-1)


def _allowed_scores(
    logits_NV: Tensor, words_NL: Tensor, search: SearchOptions, earlier_NL: Tensor | None
) -> Tensor:
    length = words_NL.shape[1]
    scores_NV = logits_NV.float().log_softmax(-1)
    scores_NV[:, : EOS + (length == 0)] = -math.inf  # the special words, and an empty step
    if length < search.min_words:
        scores_NV[:, EOS] -= _TOO_EARLY
    if length == search.max_words:
        scores_NV[:, EOS + 1 :] = -math.inf
    seen_NL = words_NL if earlier_NL is None else torch.cat([earlier_NL, words_NL], dim=1)
    if 0 < search.no_repeat <= min(length + 1, seen_NL.shape[1]):
        grams_NGn = seen_NL.unfold(1, search.no_repeat, 1)
        repeats_NG = (grams_NGn[..., :-1] == words_NL[:, None, length - search.no_repeat + 1 :]).all(-1)
        scores_NV.scatter_add_(1, grams_NGn[..., -1], torch.where(repeats_NG, -math.inf, 0.0))
    return scores_NV
