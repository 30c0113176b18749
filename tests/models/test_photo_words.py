"""The regression from photos to words, and the generators that rest on it."""

from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from torch.testing import assert_close

from stepweave_models.batch import EOS
from stepweave_models.choosing import Chooser
from stepweave_models.fitting import fit_photo_words
from stepweave_models.fitting import photo_words as fitting
from stepweave_models.infill import hide_step
from stepweave_models.photo_words import FIRST_PAIR, PhotoWords, regressors, without_held_out
from stepweave_models.search_options import SearchOptions
from tests.models.planted import FIRST_MATERIAL, VOCABULARY, collate, example, stream
from tests.models.zoo import build, write

TRAIN = [example(source, missing=(1,) * (source % 7 == 0)) for source in range(120)]
GROUPS = [source % 4 for source in range(len(TRAIN))]
UNSEEN = [replace(example(source), source=-1) for source in range(200, 220)]


def fit(examples=TRAIN, groups=GROUPS):
    return fit_photo_words(stream(examples), groups, sum(len(each.words) for each in examples))


@pytest.fixture(scope="module")
def tensors():
    return fit()


def inputs(tensors, examples):
    batch = collate(examples)
    return regressors(batch, tensors["photo_words.mean"], tensors["photo_words.axes"])[batch.step_mask_BS]


def reference_targets():
    def terms(words):
        return [*words, *(first * FIRST_PAIR + second for first, second in pairwise(words))]

    vectorizer = TfidfVectorizer(analyzer=terms, binary=True, min_df=2)
    return vectorizer, vectorizer.fit_transform([step for each in TRAIN for step in each.words]).toarray()


def test_it_is_scikit_learns_ridge_regression_onto_tf_idf(tensors):
    vectorizer, targets = reference_targets()
    assert tensors["photo_words.terms"].tolist() == sorted(vectorizer.vocabulary_)
    ridge = Ridge(fitting.RIDGE, fit_intercept=False)
    ridge.fit(inputs(tensors, TRAIN).double(), targets - targets.mean(0))
    np.testing.assert_allclose(tensors["photo_words.weights"], ridge.coef_, atol=1e-5)

    words, texts = PhotoWords(tensors), collate(UNSEEN[:1]).words_BSL[0]
    expected = words.expected(collate(UNSEEN[:1]))[0]
    cosines = words.cosines(texts.expand(len(texts), -1, -1), expected)
    np.testing.assert_allclose(cosines, expected.numpy() @ vectorizer.transform(UNSEEN[0].words).T, atol=1e-6)


def test_a_training_procedure_is_predicted_without_its_group(tensors):
    _, targets = reference_targets()
    others = np.repeat(np.array(GROUPS) != GROUPS[5], [len(each.words) for each in TRAIN])
    ridge = Ridge(fitting.RIDGE, fit_intercept=False).fit(
        inputs(tensors, TRAIN)[others].double(), (targets - targets.mean(0))[others]
    )
    count = VOCABULARY - EOS - 1
    ratios = 1 + ridge.predict(inputs(tensors, TRAIN[5:6]))[:, :count] / targets.mean(0)[:count]
    prior = PhotoWords(tensors).prior(collate(TRAIN[5:6]), VOCABULARY)[0]
    np.testing.assert_allclose(prior[:, EOS + 1 :], np.log((ratios.clip(0) + 0.3) / 1.3), atol=1e-3)
    assert not prior[:, : EOS + 1].any()


def test_one_group_is_predicted_procedure_by_procedure():
    assert PhotoWords(fit(groups=[0] * len(TRAIN))).prior(collate(TRAIN[:1]), VOCABULARY).abs().max() > 0.5


def test_a_stored_model_needs_nothing_that_was_held_out(tensors):
    batch = collate(UNSEEN)
    assert_close(
        *(PhotoWords(each).prior(batch, VOCABULARY) for each in (tensors, without_held_out(tensors)))
    )


def test_what_is_kept_does_not_grow_with_the_corpus(monkeypatch):
    monkeypatch.setattr(fitting, "MOST_STEPS", 100)
    monkeypatch.setattr(fitting, "MOST_TERMS", 20)
    monkeypatch.setattr(fitting, "AXES", 8)
    tensors = fit()
    assert 50 < len(tensors["training_texts"]) <= 110
    assert tensors["photo_words.weights"].shape == (20, 2 * 8 + 4)


@pytest.mark.parametrize("missing", [(), (0, 1)], ids=["with photos", "without"])
def test_one_procedure_is_enough(missing, monkeypatch):
    monkeypatch.setattr(fitting, "AXES", 8)
    only = example(0, steps=2, missing=missing)
    [written] = write(build("retrieval", "original", tensors=fit([only], [0])), collate(UNSEEN[:1]))
    assert all(step in only.words for step in written.steps)


def test_retrieval_copies_steps_that_fit_the_photo_and_none_twice(tensors):
    model = build("retrieval", "original", use_materials=False, tensors=tensors)
    written, training = write(model, collate(UNSEEN)), [step for each in TRAIN for step in each.words]
    assert written == [write(model, collate([each], extra=2))[0] for each in UNSEEN]
    pairs = [
        pair
        for own, each in zip(written, UNSEEN, strict=True)
        for pair in zip(own.steps, each.words, strict=True)
    ]
    assert all(step in training for step, _ in pairs)
    assert all(len(set(map(tuple, each.steps))) == len(each.steps) for each in written)
    assert np.mean([step[0] == true[0] for step, true in pairs]) > 0.5  # one verb in four is chance


def test_retrieval_reads_no_hidden_photo_and_the_materials_only_if_asked(tensors):
    batch = hide_step(collate(UNSEEN), 1)
    blind, reading = (
        build("retrieval", "original", use_materials=on, tensors=tensors) for on in (False, True)
    )
    garbled = replace(
        batch, photos_BSF=batch.photos_BSF.masked_fill(~batch.has_photo_BS[..., None], torch.nan)
    )
    assert write(blind, garbled) == write(blind, batch)
    assert write(blind, replace(batch, materials_BMT=batch.materials_BMT.roll(1, 0))) == write(blind, batch)

    def listed(model):
        pairs = zip(write(model, batch), UNSEEN, strict=True)
        named = [(word, each) for own, each in pairs for step in own.steps for word in step]
        return np.mean([word in chain(*each.materials) for word, each in named if word >= FIRST_MATERIAL])

    assert listed(reading) > listed(blind)


@pytest.mark.parametrize("length", [2.2, 2.6])
def test_a_cost_for_each_word_gives_the_wanted_length(tensors, length):
    model, search = build("retrieval", "original", use_materials=False, tensors=tensors), SearchOptions(1, 9)
    batch = collate(
        [replace(each, words=each.words[:1], photos=each.photos[:1], step_parents=[]) for each in TRAIN]
    )
    model.generate(batch, search, chooser=(offered := Chooser(offers=[])))
    written = model.generate(batch, search, chooser=Chooser(offered.cost_for(length)))
    assert np.mean([len(each.steps[0]) for each in written]) == pytest.approx(length, abs=0.05)
