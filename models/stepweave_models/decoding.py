"""Writes a batch's steps, and has the beam search, which takes all steps and beams at once.

B procedures, S steps, R texts searched for, K beams, N hypotheses in the batch, V vocabulary, L words.
"""

import math
from collections.abc import Collection, Mapping

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from stepweave_models.batch import BOS, EOS, PAD
from stepweave_models.contrastive import Contrast
from stepweave_models.generators.decoder import EARLIER, WRITTEN, Advance, Cue, Decoder, State, select
from stepweave_models.guidance import guided_search
from stepweave_models.nucleus import Sampler
from stepweave_models.ragged import Ragged
from stepweave_models.search_options import Guide, SearchOptions, next_word_scores

LOOK_EVERY = 8  # words, off the CPU. To see which hypotheses live, the host must wait for the device.


def write_steps(
    decoder: Decoder | Contrast,
    cue: Cue,
    steps: Ragged,
    search: SearchOptions,
    guides: Mapping[int, Guide] | None = None,
    sampler: Sampler | None = None,
) -> list[list[list[int]]]:
    """The words of each step of each procedure. `guides`, by position, need a batch of one procedure."""
    guides, mask_BS, device = guides or {}, steps.mask, cue.context_BSC.device
    if guides and len(mask_BS) > 1:
        raise ValueError("Guides apply to one procedure at a time.")
    turns = [mask_BS]
    # A step may start from the one before, so positions take turns.
    if cue.cascades or guides or search.photo_guidance:
        turns = [mask_BS & (torch.arange(mask_BS.shape[1]) == at) for at in range(int(mask_BS.sum(1).max()))]
    carried = decoder.carried if cue.cascades else ()

    procedures: list[list[list[int]]] = [[] for _ in mask_BS]
    ended: State = {}
    writing_B = mask_BS[:, 0]
    for position, turn_BS in enumerate(turns):
        before = select(ended, turn_BS.any(1)[writing_B].nonzero()[:, 0].to(device)) if cue.cascades else {}
        if before:
            before[EARLIER] = _joined(procedures)[turn_BS.any(1)].to(device)
        state = decoder.begin(cue, turn := Ragged(turn_BS, device), before)
        # Single words must come again, or they would run out.
        earlier_RL = before.get(EARLIER) if search.no_repeat > 1 else None
        if position in guides:
            ended = guided_search(decoder.advance, state, search, guides[position], earlier_RL)
        elif sampler:
            ended = sampler(decoder.advance, state, turn, carried, earlier_RL)
        else:
            ended = beam_search(decoder.advance, state, search, carried, earlier_RL=earlier_RL)
        for procedure, text in zip(turn_BS.nonzero()[:, 0].tolist(), ended[WRITTEN].tolist(), strict=True):
            procedures[procedure].append([word for word in text if word != PAD])
        writing_B = turn_BS.any(1)
    if not all(text for texts in procedures for text in texts):
        raise ValueError(
            "The model can write nothing: its vocabulary has no words, or its weights are not finite."
        )
    return procedures


def _joined(procedures: list[list[list[int]]]) -> Tensor:
    """Each procedure's steps so far in one row. The padding after each keeps n-grams from spanning two."""
    rows = [torch.tensor([word for text in texts for word in (*text, PAD)]).long() for texts in procedures]
    return pad_sequence(rows, batch_first=True, padding_value=PAD)


def beam_search(
    advance: Advance,
    state: State,
    search: SearchOptions,
    carried: Collection[str],
    look_every: int | None = None,
    earlier_RL: Tensor | None = None,
) -> State:
    """For each row of `state`, the best text found, and the `carried` parts of the state that ended it.

    A hypothesis is given up once it ranks behind one that has ended. With no length penalty that is exact,
    since scores only fall.
    """
    first = next(iter(state.values()))
    count, beam, device = len(first), search.beam, first.device
    look_every = look_every or (1 if first.is_cpu else LOOK_EVERY)
    rows_N = torch.arange(count, device=device)
    beams_N = torch.zeros_like(rows_N)
    scores_N = torch.zeros(count, device=device)
    words_NL = torch.full((count, 1), BOS, device=device)
    best_R = torch.full((count,), -math.inf, device=device)
    texts_RL = torch.full((count, search.max_words), PAD, device=device)
    ended = {name: state[name] for name in carried}
    kept_N = torch.arange(count * beam, device=device)  # as row × beam + place in the beam

    for length in range(search.max_words + 1):
        logits_NV, state = advance(words_NL[:, -1], state)
        tried = min(beam, logits_NV.shape[-1])
        earlier_NL = None if earlier_RL is None else earlier_RL[rows_N]
        gains_NK, words_NK = next_word_scores(logits_NV, words_NL[:, 1:], search, earlier_NL).topk(tried)
        scores_RK, parents_RK, picks_RK = _best_of_each_row(
            scores_N[:, None] + gains_NK, rows_N, beams_N, count, beam
        )
        words_RK, ranks_RK = words_NK[parents_RK, picks_RK], search.rank(scores_RK, length + 1)

        ending_R1, place_R1 = ranks_RK.masked_fill(words_RK != EOS, -math.inf).max(1, keepdim=True)
        improved_R1, winners_R = ending_R1 > best_R[:, None], parents_RK.gather(1, place_R1)[:, 0]
        best_R = torch.where(improved_R1, ending_R1, best_R[:, None])[:, 0]
        texts_RL[:, :length] = torch.where(improved_R1, words_NL[winners_R, 1:], texts_RL[:, :length])
        ended = {name: torch.where(improved_R1, state[name][winners_R], old) for name, old in ended.items()}

        alive_RK = ranks_RK > best_R[:, None]
        if (length + 1) % look_every == 0:
            # Until the next look, a row's dead places may come to life again.
            wanted_RK = alive_RK if look_every == 1 else alive_RK.any(1, keepdim=True).expand(-1, beam)
            if not len(kept_N := wanted_RK.flatten().nonzero()[:, 0]):
                break
        rows_N, beams_N = kept_N // beam, kept_N % beam
        parents_N = parents_RK[rows_N, beams_N]
        scores_N = scores_RK.masked_fill(~alive_RK, -math.inf)[rows_N, beams_N]
        words_NL = torch.cat([words_NL[parents_N], words_RK[rows_N, beams_N, None]], dim=1)
        # A greedy search that has lost no row keeps their order. A key-value cache is costly to copy.
        if beam > 1 or len(parents_N) < len(logits_NV):
            state = select(state, parents_N)
    return ended | {WRITTEN: texts_RL}


def _best_of_each_row(
    scores_NK: Tensor, rows_N: Tensor, beams_N: Tensor, count: int, beam: int
) -> tuple[Tensor, Tensor, Tensor]:
    """For each row, the `beam` best scores, the hypotheses that they extend, and their places in K."""
    tried = scores_NK.shape[1]
    scores_RKK = scores_NK.new_full((count, beam, tried), -math.inf).index_put((rows_N, beams_N), scores_NK)
    hypotheses_N = torch.arange(len(rows_N), device=rows_N.device)
    hypotheses_RK = rows_N.new_zeros(count, beam).index_put((rows_N, beams_N), hypotheses_N)
    scores_RK, picks_RK = scores_RKK.flatten(1).topk(beam)
    return scores_RK, hypotheses_RK.gather(1, picks_RK // tried), picks_RK % tried
