"""Nucleus sampling (Holtzman et al. 2020), over all steps and samples at once.

B procedures, S steps, R steps, K samples of each, N hypotheses still being written, L words, V vocabulary,
C choices of a word.
"""

import math
import zlib
from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from stepweave_models.batch import BOS, EOS, PAD, Batch
from stepweave_models.choosing import Chooser, agreement
from stepweave_models.generators.decoder import WRITTEN, Advance, State, select
from stepweave_models.photo_words import PhotoWords
from stepweave_models.ragged import Ragged
from stepweave_models.search_options import SearchOptions, next_word_scores

TOP_K = 50  # words that the nucleus is taken from, so that no vocabulary has to be sorted
# Plain samples seldom hold the words that a reranker looks for, so its candidates are drawn otherwise: each
# word that a text still lacks gains by its prior, and a low temperature keeps the text fluent.
PRIOR_GAIN = 1.5
RERANK_TEMPERATURE = 0.5
LATEST_END = 1.5  # taken from the log-probability of the last candidate's end, and less from the others'


class Sampler:
    """Draws texts for the steps of one batch, and keeps one for each: by consensus, or by `reranker`."""

    def __init__(
        self, batch: Batch, search: SearchOptions, size: int, chooser: Chooser, reranker: PhotoWords | None
    ) -> None:
        """`size` is that of the vocabulary."""
        self._search, self._chooser, self._reranker = search, chooser, reranker
        if reranker:
            self._expected_BST, self._prior_BSV = reranker.expected(batch), reranker.prior(batch, size)
        # Each step is seeded by its photo, so that its text depends neither on its batch nor on the workers.
        # Which of two numbers is larger seldom depends on how the encoder rounded.
        self._marks_BSF = (batch.photos_BSF.diff() > 0).cpu().numpy()

    def __call__(
        self,
        advance: Advance,
        state: State,
        steps: Ragged,
        carried: Collection[str],
        earlier_RL: Tensor | None,
    ) -> State:
        """For each row of `state`, the text that is kept, and the `carried` parts of its last state."""
        device, count = steps.places_N.device, self._search.samples
        rows_N = torch.arange(len(steps.places_N), device=device).repeat_interleave(count)
        earlier_NL = None if earlier_RL is None else earlier_RL[rows_N]
        lots_NL = torch.cat([self._lots(*place) for place in steps.mask.nonzero().tolist()]).to(device)
        gains_NV = None
        if self._reranker:
            gains_NV = PRIOR_GAIN * steps.take(self._prior_BSV)[rows_N]
            gains_NV[:, EOS] = -torch.linspace(0, LATEST_END, count, device=device).repeat(
                len(steps.places_N)
            )
        ended = _draw(advance, select(state, rows_N), self._search, lots_NL, carried, earlier_NL, gains_NV)
        if count == 1:
            return ended
        texts_RKL = ended[WRITTEN].unflatten(0, (-1, count))
        if self._reranker:
            known_RKL = texts_RKL.masked_fill(texts_RKL >= self._prior_BSV.shape[2], PAD)  # not a pointer's
            merits_RK = self._reranker.cosines(known_RKL, steps.take(self._expected_BST))
        else:
            merits_RK = agreement(texts_RKL)
        best_R = self._chooser.choose(merits_RK, (texts_RKL != PAD).sum(-1))
        return select(ended, rows_N[::count] * count + best_R)

    def _lots(self, procedure: int, step: int) -> Tensor:
        search = self._search
        random = np.random.default_rng([search.seed, step, zlib.crc32(self._marks_BSF[procedure, step].data)])
        return torch.from_numpy(random.random((search.samples, search.max_words + 1), np.float32))


def nucleus(scores_NV: Tensor, top_p: float) -> tuple[Tensor, Tensor]:
    """The likeliest words (N, C), and their chances. Those past the first `top_p` of the whole have none."""
    scores_NC, words_NC = scores_NV.topk(min(TOP_K, scores_NV.shape[1]))
    chances_NC = scores_NC.softmax(-1)
    return words_NC, scores_NC.masked_fill(chances_NC.cumsum(-1) - chances_NC >= top_p, -math.inf).softmax(-1)


def _draw(
    advance: Advance,
    state: State,
    search: SearchOptions,
    lots_NL: Tensor,
    carried: Collection[str],
    earlier_NL: Tensor | None,
    gains_NV: Tensor | None,
) -> State:
    """One text for each row. Its word at each place is the one on which that place's lot in [0, 1) falls."""
    live_N = torch.arange(len(lots_NL), device=lots_NL.device)
    texts_NL, previous_N = torch.full_like(lots_NL, PAD, dtype=torch.long), torch.full_like(live_N, BOS)
    ended = {name: state[name] for name in carried}
    for length in range(search.max_words + 1):
        logits_NV, state = advance(previous_N, state)
        before_NL = None if earlier_NL is None else earlier_NL[live_N]
        scores_NV = next_word_scores(logits_NV, texts_NL[live_N, :length], search, before_NL)
        if gains_NV is not None:  # a pointer's words come after the vocabulary's, and gain nothing
            size = gains_NV.shape[1]
            gains_NV[live_N, previous_N.masked_fill(previous_N >= size, PAD)] = 0
            scores_NV[:, :size] += gains_NV[live_N]
            scores_NV /= RERANK_TEMPERATURE
        words_NC, chances_NC = nucleus(scores_NV, search.top_p)
        bounds_NC = chances_NC.cumsum(-1)
        picks_N1 = (bounds_NC < lots_NL[live_N, length, None] * bounds_NC[:, -1:]).sum(-1, keepdim=True)
        previous_N = words_NC.gather(1, picks_N1)[:, 0]
        ended = {name: old.index_copy(0, live_N, state[name].to(old)) for name, old in ended.items()}
        going_N = (previous_N > EOS).nonzero()[:, 0]
        if not len(going_N):
            break
        if len(going_N) < len(live_N):
            live_N, previous_N, state = live_N[going_N], previous_N[going_N], select(state, going_N)
        texts_NL[live_N, length] = previous_N
    return ended | {WRITTEN: texts_NL[:, : max(1, length)]}
