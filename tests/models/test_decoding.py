"""The packed recurrences and the batched beam search, against plain loops."""

import itertools
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from stepweave_models import decoding
from stepweave_models.batch import BOS, EOS, PAD, Batch
from stepweave_models.generators.base import Plan
from stepweave_models.generators.decoder import EARLIER, WRITTEN, Cue
from stepweave_models.generators.recurrent_decoder import RecurrentDecoder
from stepweave_models.infill import hide_step
from stepweave_models.ragged import Ragged
from stepweave_models.recurrent import BiRNN
from stepweave_models.search_options import Guide, SearchOptions
from tests.models.planted import collate, example
from tests.models.zoo import WRITERS, build

WORDS = range(EOS + 1, EOS + 4)
MASK = torch.tensor([[True, True, False], [True, False, False], [True, True, True]])
CPU = torch.device("cpu")
TEXTS = [list(text) for length in (1, 2, 3, 4) for text in itertools.product(WORDS, repeat=length)]

each_decoder = pytest.mark.parametrize(
    ("cell", "cascades"), list(itertools.product([nn.GRU, nn.LSTM], [False, True]))
)


def write_steps(decoder, cue, mask, *search, guides=None, **options):
    return decoding.write_steps(decoder, cue, Ragged(mask, CPU), SearchOptions(*search, **options), guides)


def holds(text, phrase):
    return any(tuple(text[at : at + len(phrase)]) == phrase for at in range(len(text)))


def repeats(text, order):
    grams = [tuple(text[at : at + order]) for at in range(len(text) - order + 1)]
    return len(set(grams)) < len(grams)


def small_decoder(cell, cascades, seed=0, wish_to_end=0):
    torch.manual_seed(seed)
    plan = Plan(input_width=5, width=6, dropout=0.0, vocabulary_size=WORDS.stop, encoder=None, fitted={})
    decoder = RecurrentDecoder(cell, plan, context_width=5, hidden=8)
    with torch.no_grad():
        for parameter in decoder.parameters():
            parameter *= 3
        # Sharp choices among the words that may be written, or the shortest text would always win.
        decoder.output.weight *= 4
        decoder.output.bias[:EOS] = -50
        decoder.output.bias[EOS] += wish_to_end
    return decoder, Cue(torch.randn(3, 3, 5), start_BSH=None if cascades else torch.randn(3, 3, 8))


class PlainDecoder:
    """One cell, one word at a time, on [word; context]."""

    def __init__(self, decoder, cue):
        self.decoder, self.cue = decoder, cue
        self.is_lstm = isinstance(decoder.rnn, nn.LSTM)
        self.cell = (nn.LSTMCell if self.is_lstm else nn.GRUCell)(6, 8)
        self.cell.weight_ih, self.cell.weight_hh, self.cell.bias_ih, self.cell.bias_hh = (
            decoder.rnn.parameters()
        )

    def read(self, row, step, words, before):
        """The logits after BOS and after each word, and the last state."""
        decoder, state, logits = self.decoder, before, []
        if not self.cue.cascades:
            start = self.cue.start_BSH[row, step]
            state = (start, torch.zeros(8)) if self.is_lstm else start
        weight = torch.cat([decoder.word_in.weight, decoder.context_in.weight], dim=1)
        for word in [BOS, *words]:
            joined = torch.cat([decoder.embedding.weight[word], self.cue.context_BSC[row, step]])
            state = self.cell(weight @ joined + decoder.context_in.bias, state)
            logits.append(decoder.output(state[0] if self.is_lstm else state))
        return torch.stack(logits), state

    def score(self, row, step, before, words, ended=True):
        targets = [*words, EOS] if ended else words
        return self.read(row, step, words, before)[0].log_softmax(-1)[range(len(targets)), targets].sum()

    def write(self, search):
        procedures = []
        for row, steps in enumerate(MASK.sum(1)):
            state, texts = None, []
            self.earlier = texts
            for step in range(steps):
                texts.append(search(lambda *text, at=(row, step, state): self.score(*at, *text)))
                state = self.read(row, step, texts[-1], state)[1]
            procedures.append(texts)
        return procedures


@each_decoder
def test_the_fast_decoder_equals_a_loop_over_a_cell(cell, cascades):
    decoder, cue = small_decoder(cell, cascades)
    plain, expected = PlainDecoder(decoder, cue), []
    words = torch.full((3, 3, 40), PAD)
    lengths = iter([1, 33, 9, 10, 20, 4])  # several spans of time, with ends inside them and on their edges
    for row, steps in enumerate(MASK.sum(1)):
        state = None
        for step in range(steps):
            text = torch.randint(WORDS.start, WORDS.stop, (next(lengths),)).tolist()
            words[row, step, : len(text) + 1] = torch.tensor([*text, EOS])
            logits, state = plain.read(row, step, text, state)
            expected.append(logits)
    batch = Batch(
        photos_BSF=cue.context_BSC, step_mask_BS=MASK, has_photo_BS=MASK, materials_BMT=words, words_BSL=words
    )
    fast, slow = decoder(cue, batch), torch.cat(expected)
    assert_close(fast, slow, rtol=1e-4, atol=1e-4)
    gradients = [
        torch.autograd.grad(logits.square().mean(), list(decoder.parameters())) for logits in (fast, slow)
    ]
    assert_close(*gradients, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("cell", [nn.GRU, nn.LSTM])
def test_the_birnn_equals_torch_on_each_sequence_alone(cell):
    torch.manual_seed(0)
    ours, theirs = BiRNN(cell, 3, 4, layers=2), cell(3, 4, 2, bidirectional=True)
    directions = [rnn for pair in zip(ours.forwards, ours.backwards, strict=True) for rnn in pair]
    nn.utils.vector_to_parameters(
        nn.utils.parameters_to_vector(nn.ModuleList(directions).parameters()), theirs.parameters()
    )
    lengths, inputs = [5, 0, 70, 12, 1], torch.randn(5, 72, 3)
    outputs = ours(inputs, Ragged(torch.arange(72) < torch.tensor(lengths)[:, None], CPU))
    for row, length in enumerate(lengths):
        assert not outputs[row, length:].any()
        if length:
            assert_close(outputs[row, :length], theirs(inputs[row, :length])[0])


@each_decoder
@torch.no_grad()
def test_a_wide_beam_equals_exhaustive_search(cell, cascades):
    texts = [text for text in TEXTS if len(text) <= 3]
    lengths, greedy_misses = set(), 0
    for seed in range(6):
        decoder, cue = small_decoder(cell, cascades, seed)
        best = PlainDecoder(decoder, cue).write(lambda score: max(texts, key=score))
        assert write_steps(decoder, cue, MASK, beam=len(texts), max_words=3) == best
        lengths |= {len(text) for steps in best for text in steps}
        greedy_misses += write_steps(decoder, cue, MASK, beam=1, max_words=3) != best
    assert lengths == {1, 2, 3}
    assert greedy_misses


@each_decoder
@pytest.mark.parametrize(
    ("beam", "alpha", "order"), [(1, 0, 0), (3, 0, 0), (3, 1.5, 0), (3, 1.5, 2), (2, 2, 1)]
)
@torch.no_grad()
def test_a_narrow_beam_equals_a_search_of_one_text_at_a_time(cell, cascades, beam, alpha, order):
    def search(score):
        def rank(text, is_over=True):
            return score(text, is_over) / (len(text) + is_over) ** alpha

        live, ended = [[]], []
        while live:
            options = [([*text, word], False) for text in live if len(text) < 5 for word in WORDS]
            options = [option for option in options if not (order and repeats(option[0], order))]
            if cascades and order > 1:
                said = [
                    text[at : at + order] for text in plain.earlier for at in range(len(text) - order + 1)
                ]
                options = [option for option in options if option[0][-order:] not in said]
            options += [(text, True) for text in live if text]
            kept = sorted(options, key=lambda option: -score(*option))[:beam]
            ended += [text for text, is_over in kept if is_over]
            live = [
                text for text, over in kept if not over and all(rank(text, over) > rank(e) for e in ended)
            ]
        return max(ended, key=rank)

    decoder, cue = small_decoder(cell, cascades, wish_to_end=4 * bool(alpha))
    plain = PlainDecoder(decoder, cue)
    assert write_steps(decoder, cue, MASK, beam, 5, alpha, order) == plain.write(search)


@each_decoder
@torch.no_grad()
def test_no_step_ends_before_min_words_unless_no_word_may_follow(cell, cascades):
    decoder, cue = small_decoder(cell, cascades, wish_to_end=4)
    best = PlainDecoder(decoder, cue).write(lambda score: max((t for t in TEXTS if len(t) > 2), key=score))
    assert write_steps(decoder, cue, MASK, len(TEXTS), 4, min_words=3) == best
    assert write_steps(decoder, cue, MASK, len(TEXTS), 4) != best
    exhausted = write_steps(decoder, cue, MASK, 3, 8, no_repeat=1, min_words=6)
    assert {len(text) for steps in exhausted for text in steps} <= {1, 2, 3}


@torch.no_grad()
def test_steps_that_are_written_in_turn_repeat_nothing_of_the_earlier_ones():
    decoder, cue = small_decoder(nn.GRU, cascades=True)
    for order, is_repeated in ((0, True), (2, False)):
        steps = write_steps(decoder, cue, MASK, 3, 3, no_repeat=order, min_words=3)[2]
        pairs = [set(itertools.pairwise(text)) for text in steps]
        assert any(a & b for a, b in itertools.combinations(pairs, 2)) == is_repeated


@torch.no_grad()
def test_a_length_penalty_lengthens_texts_and_blocking_ends_their_repeats():
    decoder, cue = small_decoder(nn.GRU, cascades=False, wish_to_end=4)
    plain, long, blocked = (
        list(itertools.chain(*write_steps(decoder, cue, MASK, 3, 8, *options)))
        for options in ((), (2,), (2, 2))
    )
    assert sum(map(len, long)) > sum(map(len, plain))
    assert any(repeats(text, 2) for text in long)
    assert not any(repeats(text, 2) for text in blocked)


@each_decoder
@pytest.mark.parametrize("alpha", [0, 0.5])
@torch.no_grad()
def test_looking_seldom_as_on_a_gpu_finds_the_same(cell, cascades, alpha):
    lengths = set()
    for seed, wish_to_end in itertools.product(range(4), range(-2, 5, 2)):
        decoder, cue = small_decoder(cell, cascades, seed, wish_to_end)
        state, search = decoder.begin(cue, Ragged(MASK, CPU), {}), SearchOptions(3, 9, alpha)
        often, seldom = (
            decoding.beam_search(decoder.advance, state, search, decoder.carried, n) for n in (1, 4)
        )
        assert_close(often, seldom)
        lengths.update((often[WRITTEN] != PAD).sum(1).tolist())
    assert len(lengths) > 2


@each_decoder
@pytest.mark.parametrize(
    "guide", [Guide((5, 5)), Guide((), ((4, 6),)), Guide((6,), ((5,), (4,))), Guide((4, 5), ((5,),))], ids=str
)
@torch.no_grad()
def test_a_wide_guided_search_finds_the_best_text_that_obeys(cell, cascades, guide):
    def obeys(text):
        return tuple(text[: len(guide.start)]) == guide.start and all(holds(text, p) for p in guide.phrases)

    decoder, cue = small_decoder(cell, cascades)
    owed = len(guide.start) + sum(len(each) for each in guide.phrases if not holds(guide.start, each))
    last = Cue(cue.context_BSC[2:], start_BSH=None if cascades else cue.start_BSH[2:])
    [written] = write_steps(decoder, last, MASK[2:], len(TEXTS), 4 - owed, guides={1: guide})

    plain, state = PlainDecoder(decoder, cue), None
    for step, text in enumerate(written):
        allowed = filter(obeys, TEXTS) if step == 1 else (each for each in TEXTS if len(each) <= 4 - owed)
        assert text == max(allowed, key=lambda each, at=(2, step, state): plain.score(*at, each))
        state = plain.read(2, step, text, state)[1]
    assert obeys(write_steps(decoder, last, MASK[2:], 1, 1, 0, 1, guides={1: guide})[0][1])


@pytest.mark.parametrize("generator", WRITERS)
@torch.no_grad()
def test_word_by_word_decoding_sees_what_training_sees(generator):
    model, batch = build(generator, "original", use_materials=False).eval(), collate([example(0, steps=3)])
    decoder, cue = model.generator.decoder, model.generator(batch.photos_BSF, batch)
    before, logits, earlier = {}, [], []
    for step, words in enumerate(example(0, steps=3).words):
        state = decoder.begin(cue, Ragged(torch.arange(3)[None] == step, CPU), before)
        for word in [BOS, *words]:
            next_logits, state = decoder.advance(torch.tensor([word]), state)
            logits.append(next_logits)
        earlier += [*words, PAD]
        before = state | {EARLIER: torch.tensor([earlier])} if cue.cascades else {}
    assert_close(torch.cat(logits), decoder(cue, batch))


@torch.no_grad()
def test_broken_weights_are_an_error_and_not_an_empty_text():
    decoder, cue = small_decoder(nn.GRU, cascades=False)
    decoder.output.bias.fill_(torch.nan)
    with pytest.raises(ValueError, match="not finite"):
        write_steps(decoder, cue, MASK, beam=3, max_words=4)


@pytest.mark.parametrize("generator", ["xe", "glac", "retattn", "vlm"])
@torch.no_grad()
def test_guidance_picks_the_words_that_teacher_forcing_with_and_without_the_photo_would(generator):
    model, procedures = build(generator, "half").eval(), [example(0, steps=3), example(1, steps=2)]
    for parameter in model.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    search = SearchOptions(beam=1, max_words=3, min_words=3, photo_guidance=3.0)
    written = model.generate(collate(procedures), search)
    assert written != model.generate(collate(procedures), replace(search, photo_guidance=0))

    for procedure, result in zip(procedures, written, strict=True):
        batch = collate([replace(procedure, words=result.steps)])
        cue = model._encode(batch, None).cue
        for step, words in enumerate(result.steps):
            hidden = model._encode(hide_step(batch, step), None).cue
            if generator == "glac":  # the earlier steps' state is that of the reading with the photo
                hidden.context_BSC[:, :step] = cue.context_BSC[:, :step]
            seeing, blind = (
                model.generator.decoder(each, batch).log_softmax(-1)[4 * step : 4 * step + 3, EOS + 1 :]
                for each in (cue, hidden)
            )
            plausible = seeing.exp() >= seeing.exp().max(-1, keepdim=True).values / 10
            scores = (seeing + 3 * (seeing - blind)).masked_fill(~plausible, -torch.inf)
            assert words == (scores.argmax(-1) + EOS + 1).tolist()


def test_a_guided_beam_is_the_same_beside_other_procedures_and_can_copy():
    model, procedures = build("xe", "original", copy=True).eval(), [example(0, steps=3), example(1, steps=2)]
    search = SearchOptions(beam=3, max_words=5, length_penalty=1, no_repeat=2, photo_guidance=1.0)
    alone = [model.generate(collate([each]), search)[0] for each in procedures]
    assert model.generate(collate(procedures), search) == alone
