"""Constrained beam search (Anderson et al. 2017): a step that starts with, or holds, the user's words.

Hypotheses compete only with those that still lack the same words, so a costly word is never crowded out.
N hypotheses, V vocabulary, L words.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from stepweave_models.batch import BOS, EOS
from stepweave_models.generators.decoder import WRITTEN, Advance, State, select
from stepweave_models.search_options import Guide, SearchOptions, next_word_scores

Words = tuple[int, ...]


class _Unmet(NamedTuple):
    next_words: Words  # the rest of the start, or of a phrase that has begun
    phrases: frozenset[Words]

    @property
    def size(self) -> int:
        return len(self.next_words) + sum(map(len, self.phrases))


class _Hypothesis(NamedTuple):
    score: float
    words: Words
    parent: int


def guided_search(
    advance: Advance,
    state: State,
    search: SearchOptions,
    guide: Guide,
    earlier_1L: Tensor | None,
) -> State:
    """The best text found for the one row of `state`, and the state that ended it."""
    device = next(iter(state.values())).device
    asked = _Unmet(guide.start, frozenset(each for each in guide.phrases if not _holds(guide.start, each)))
    is_paired = bool(search.photo_guidance)  # such a step has no photo to be guided by
    search = replace(search, max_words=search.max_words + asked.size, photo_guidance=0)
    live = [(asked, _Hypothesis(0.0, (), 0))]
    best, ended = -math.inf, {WRITTEN: torch.zeros(1, 0)}

    while live:
        words_NL = torch.tensor([(BOS, *each.words) for _, each in live], device=device)
        logits_NV, state = advance(words_NL[:, -1], state)
        logits_NV = logits_NV[:, 0] if is_paired else logits_NV
        earlier_NL = None if earlier_1L is None else earlier_1L.expand(len(live), -1)
        free_NV = next_word_scores(logits_NV, words_NL[:, 1:], search, earlier_NL).cpu()
        asked_NV = logits_NV.float().log_softmax(-1).cpu()  # the user's words may repeat themselves
        length = words_NL.shape[1]

        beams: dict[_Unmet, list[_Hypothesis]] = defaultdict(list)
        for place, (unmet, (score, words, _)) in enumerate(live):
            for word, gain, left in _choices(unmet, free_NV[place], asked_NV[place], search.beam):
                if gain > -math.inf and (word == EOS or length + left.size <= search.max_words):
                    beams[left].append(_Hypothesis(score + gain, (*words, word), place))
        kept = [(unmet, each) for unmet, beam in beams.items() for each in sorted(beam)[-search.beam :]]
        for _, each in kept:
            if each.words[-1] == EOS and search.rank(each.score, length) > best:
                best = search.rank(each.score, length)
                ended = select(state | {WRITTEN: words_NL[:, 1:]}, words_NL.new_tensor([each.parent]))
        live = [(unmet, each) for unmet, each in kept if search.rank(each.score, length) > best]
        state = select(state, words_NL.new_tensor([each.parent for _, each in live]))
    return ended


def _choices(
    unmet: _Unmet, free_V: Tensor, asked_V: Tensor, beam: int
) -> Iterator[tuple[int, float, _Unmet]]:
    """Each word that may come next, its log-probability, and what is still unmet after it."""
    if unmet.next_words:
        word = unmet.next_words[0]
        yield word, float(asked_V[word]), _Unmet(unmet.next_words[1:], unmet.phrases)
        return
    for phrase in sorted(unmet.phrases):
        others = frozenset(each for each in unmet.phrases if not _holds(phrase, each))
        yield phrase[0], float(asked_V[phrase[0]]), _Unmet(phrase[1:], others)
    for word in free_V.topk(min(beam + 1, len(free_V))).indices.tolist():
        if word != EOS or not unmet.phrases:
            yield word, float(free_V[word]), unmet


def _holds(words: Words, phrase: Words) -> bool:
    return any(words[start : start + len(phrase)] == phrase for start in range(len(words)))
