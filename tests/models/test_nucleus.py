"""Sampling, consensus and reranking."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from torch.testing import assert_close

from stepweave_models.batch import EOS, PAD
from stepweave_models.choosing import Chooser, agreement
from stepweave_models.nucleus import TOP_K, nucleus
from stepweave_models.photo_words import PhotoWords
from stepweave_models.search_options import Guide, SearchOptions
from tests.models.planted import FIRST_VERB, VOCABULARY, collate, example
from tests.models.zoo import WRITERS, build, fitted

MIXED = [example(0, steps=4), example(1, steps=2), example(2, steps=3, missing=(1,))]
MIXED = [replace(each, source=-1) for each in MIXED]
SAMPLING = SearchOptions(beam=1, max_words=4, samples=5, top_p=0.9)


def texts(model, examples, search=SAMPLING, reranks=False, **options):
    reranker = PhotoWords(fitted()) if reranks else None
    return [
        each.steps for each in model.eval().generate(collate(examples), search, reranker=reranker, **options)
    ]


@pytest.mark.parametrize("top_p", [0.1, 0.6, 0.95])
def test_the_nucleus_is_that_of_transformers(top_p):
    from transformers import TopKLogitsWarper, TopPLogitsWarper

    scores = 2 * torch.randn(20, 300, generator=torch.Generator().manual_seed(0))
    expected = TopPLogitsWarper(top_p)(None, TopKLogitsWarper(TOP_K)(None, scores)).softmax(-1)
    assert_close(torch.zeros_like(scores).scatter(1, *nucleus(scores, top_p)), expected)


def test_words_are_drawn_with_the_models_probabilities():
    model, chances = build("xe", "original"), torch.tensor([0.6, 0.3, 0.1])
    output = model.generator.decoder.output
    output.weight.data.zero_()
    output.bias.data.fill_(-50)[FIRST_VERB : FIRST_VERB + 3] = chances.log()
    search = SearchOptions(beam=1, max_words=2, samples=1, min_words=2)
    steps = [step for each in texts(model, list(map(example, range(400))), search) for step in each]
    drawn = Counter(map(tuple, steps))
    shares = torch.tensor([[drawn[FIRST_VERB + a, FIRST_VERB + b] for b in range(3)] for a in range(3)])
    assert_close(shares / len(steps), chances[:, None] * chances, atol=0.03, rtol=0)


@pytest.mark.parametrize("generator", WRITERS)
def test_every_generator_samples_alike_in_any_batch_and_otherwise_with_another_seed(generator):
    model = build(generator, "original")
    for search, reranks in ((replace(SAMPLING, samples=1), False), (SAMPLING, False), (SAMPLING, True)):
        together = texts(model, MIXED, search, reranks)
        assert together == [texts(model, [each], search, reranks)[0] for each in MIXED]
        assert together != texts(model, MIXED, replace(search, seed=1), reranks)
        assert [len(each) for each in together] == [4, 2, 3]
        assert all(EOS < word < VOCABULARY for each in together for step in each for word in step)


@pytest.mark.parametrize("generator", ["xe", "glac", "vlm"])
@pytest.mark.parametrize("options", [{}, {"photo_guidance": 1.0}, {"min_words": 3, "no_repeat": 2}])
def test_the_narrowest_nucleus_is_the_greedy_search(generator, options):
    model, greedy = build(generator, "original"), SearchOptions(beam=1, max_words=4, **options)
    assert texts(model, MIXED, replace(greedy, samples=3, top_p=1e-6)) == texts(model, MIXED, greedy)


def test_reranking_goes_with_copying_guidance_and_given_words():
    model, search = build("glac", "full", copy=True), replace(SAMPLING, photo_guidance=1.0)
    [steps] = texts(model, MIXED[2:], search, reranks=True, guides={1: Guide(start=(FIRST_VERB,))})
    assert len(steps) == 3
    assert steps[1][0] == FIRST_VERB


def test_reranking_finds_the_words_of_the_photo_for_a_model_that_knows_none():
    model, unseen = build("xe", "original"), [replace(example(at), source=-1) for at in range(200, 230)]

    def hits(reranks):
        pairs = zip(texts(model, unseen, replace(SAMPLING, samples=16), reranks), unseen, strict=True)
        return sum(
            len({*step} & {*true}) for own, each in pairs for step, true in zip(own, each.words, strict=True)
        )

    assert hits(reranks=True) > 2 * hits(reranks=False)


def test_consensus_is_the_mean_cosine_over_words_and_pairs():
    candidates = [[5, 6, 7], [5, 6, 5], [8], [7, 6, 5]]
    sets = [{*each, *pairwise(each)} for each in candidates]
    expected = [sum(len(a & b) / (len(a) * len(b)) ** 0.5 for b in sets) / len(sets) for a in sets]
    padded = torch.tensor([each + [PAD] * (3 - len(each)) for each in candidates])
    assert_close(agreement(padded[None])[0], torch.tensor(expected))


def test_the_candidate_with_the_highest_merit_is_kept():
    chooser = Chooser(word_cost=0.05, offers=[])
    written = texts(build("xe", "original"), MIXED, chooser=chooser)
    [(merits, lengths, _)] = chooser.offers
    best = (merits - 0.05 * lengths).argmax(1, keepdim=True)
    assert [len(step) for each in written for step in each] == lengths.gather(1, best)[:, 0].tolist()
