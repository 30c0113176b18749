"""The copy mechanism. RARE_WORD and the ids past it lie outside the vocabulary."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from stepweave_models.batch import EOS, PAD, UNK
from stepweave_models.copying import relabel
from stepweave_models.search_options import Guide, SearchOptions
from tests.models.planted import FIRST_MATERIAL, RARE_WORD, VOCABULARY, collate, example
from tests.models.zoo import RECURRENT, assert_finite_gradients, build, objective, totals, write

NEW = RARE_WORD + 1  # not even a word vector


def renamed(e, old, new):
    def swap(texts):
        return [[new if word == old else word for word in text] for text in texts]

    return replace(e, words=swap(e.words), materials=swap(e.materials))


def with_a_new_word(e):
    return renamed(e, e.materials[0][0], NEW)


MIXED = [with_a_new_word(example(0, steps=4)), example(1, steps=2, labeled=False), example(2, materials=0)]


@pytest.mark.parametrize("generator", RECURRENT)
@pytest.mark.parametrize("variant", ["original", "full"])
def test_any_generator_copies_whatever_its_batch_mates(generator, variant):
    model = build(generator, variant, copy=True)
    together, alone = collate(MIXED, extra=2), [totals(model, collate([e])) for e in MIXED]
    assert_close(totals(model, together), {name: sum(own[name] for own in alone) for name in alone[0]})
    assert write(model, together) == [write(model, collate([e]))[0] for e in MIXED]
    objective(model.train()(together)).backward()
    assert_finite_gradients(model)


def test_a_words_probability_is_the_sum_over_the_ways_to_write_it():
    pointer = build("xe", "original", copy=True).generator.decoder.pointer
    ids = [5, VOCABULARY + 1, 5, PAD, VOCABULARY + 1]
    logits, hidden, keys = torch.randn(1, VOCABULARY), torch.randn(1, 64), torch.randn(1, 5, 64)
    ways = [
        *enumerate(logits[0]),
        *(way for way in zip(ids, keys[0] @ pointer.query(hidden[0]), strict=True) if way[0]),
    ]
    expected = torch.zeros(VOCABULARY + 5)
    for word, logit in ways:
        expected[word] += logit.exp()
    assert_close(pointer(logits, hidden, keys, torch.tensor([ids]))[0].exp(), expected / expected.sum())


def test_a_forgotten_word_is_foreign_in_the_list_and_in_the_text():
    batch = collate([example(0, steps=4)])
    inner, ids = relabel(batch, VOCABULARY, forgotten=1.0)
    listed, is_material = batch.materials_BMT.flatten(), batch.words_BSL >= FIRST_MATERIAL
    assert set(inner.materials_BMT.flatten().tolist()) == {PAD, UNK}
    assert (ids[0] >= VOCABULARY).tolist() == (listed > EOS).tolist()
    assert torch.equal(listed[inner.words_BSL[is_material] - VOCABULARY], batch.words_BSL[is_material])
    assert torch.equal(inner.words_BSL[~is_material], batch.words_BSL[~is_material])


def test_a_word_that_training_never_met_gets_named():
    model = build("xe", "original", copy=True)
    optimizer = torch.optim.Adam(model.parameters(), 4e-3, fused=True)
    for start in range(0, 200 * 16, 16):
        optimizer.zero_grad()
        objective(model(collate([example(i, steps=1) for i in range(start, start + 16)]))).backward()
        optimizer.step()
    unseen = [with_a_new_word(example(i, steps=1)) for i in range(10_000, 10_050)]
    assert sum(NEW in result.steps[0] for result in write(model, collate(unseen))) >= 40


def test_a_guide_may_ask_for_a_word_of_the_list():
    model = build("glac", "original", copy=True).eval()
    [result] = model.generate(collate(MIXED[:1]), SearchOptions(2, 4), {1: Guide((NEW,))})
    assert result.steps[1][0] == NEW
