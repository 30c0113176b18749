"""Label smoothing, a generator's own loss, and the width and dropout that a model is given."""

import math
import runpy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from stepweave_models.config import GENERATORS
from stepweave_models.parts import XE, Loss
from tests.manual import ROOT
from tests.models.planted import VOCABULARY, collate, example
from tests.models.zoo import RECURRENT, WRITERS, assert_finite_gradients, build, objective, totals

BATCH = collate([example(0, steps=4), example(1, steps=3, labeled=False)])
VARIANTS = pytest.mark.parametrize("variant", ["original", "full"])


def with_gradient(model, total):
    learned = [each for each in model.generator.decoder.parameters() if each.requires_grad]
    return total, torch.autograd.grad(total, learned, materialize_grads=True)


def in_training(model):
    torch.manual_seed(0)
    return with_gradient(model, model.train()(BATCH)["text"].total)


def word_by_word(model, loss):
    """The same draws as `in_training`, and then a plain sum."""
    torch.manual_seed(0)
    encoded = model.train()._encode(BATCH, 0.5)
    logits = model.generator.decoder(encoded.cue, encoded.batch)
    return with_gradient(model, sum(map(loss, logits, encoded.batch.targets_N)))


def smoothed(logits, target):
    possible = logits > -5000  # not the pointer's unused places, nor a language model's duplicates of its end
    return F.cross_entropy(logits[possible], possible[:target].sum(), label_smoothing=0.2)


@VARIANTS
@pytest.mark.parametrize(
    ("generator", "copy"), [("xe", False), ("xe", True), ("word_prior", False), ("pretrained", False)]
)
def test_label_smoothing_is_torchs_and_validation_has_none(generator, copy, variant):
    model = build(generator, variant, copy=copy, label_smoothing=0.2)
    assert_close(in_training(model), word_by_word(model, smoothed), rtol=1e-3, atol=1e-4)
    assert_close(totals(model, BATCH), totals(build(generator, variant, copy=copy), BATCH))


class Focal(XE):
    def word_losses(self, logits_NV, batch):
        missed = 1 - logits_NV.softmax(-1).gather(1, batch.targets_N[:, None])[:, 0]
        return missed**2 * super().word_losses(logits_NV, batch)


class Mean(XE):
    def word_losses(self, logits_NV, batch):
        return super().word_losses(logits_NV, batch).mean()


class NamedText(XE):
    def forward(self, inputs_BSI, batch):
        return replace(super().forward(inputs_BSI, batch), losses={"text": Loss(*torch.ones(2))})


def build_own(monkeypatch, kind, variant="original", **options):
    monkeypatch.setitem(GENERATORS, "own", replace(GENERATORS["xe"], implementation=f"{__name__}:{kind}"))
    return build("own", variant, **options)


@VARIANTS
def test_a_generators_own_loss_trains_it_and_never_validates_it(monkeypatch, variant):
    def focal(logits, target):
        return (1 - logits.softmax(0)[target]) ** 2 * smoothed(logits, target)

    model = build_own(monkeypatch, "Focal", variant, label_smoothing=0.2)
    assert_close(in_training(model), word_by_word(model, focal), rtol=1e-3, atol=1e-4)
    assert_close(totals(model, BATCH), totals(build("xe", variant), BATCH))


@pytest.mark.parametrize(
    ("kind", "words"),
    [("Mean", "one loss for each word"), ("NamedText", "Rename yours")],
)
def test_other_ways_to_change_the_text_loss_are_refused(monkeypatch, kind, words):
    with pytest.raises(ValueError, match=words):
        in_training(build_own(monkeypatch, kind))


@VARIANTS
@pytest.mark.parametrize("generator", WRITERS)
def test_width_and_dropout_give_the_model_of_the_size_that_has_them(generator, variant):
    dropout = 0.5 if generator == "word_prior" else 0.2
    models = build(generator, variant, size="small"), build(generator, variant, width=256, dropout=dropout)
    assert str(models[0]) == str(models[1])


@pytest.mark.parametrize("generator", RECURRENT)
def test_any_width_trains_and_the_dropout_reaches_every_layer(generator):
    model = build(generator, "full", width=9, dropout=0.35, copy=True)
    objective(model.train()(BATCH)).backward()
    assert_finite_gradients(model)
    assert model.generator.decoder.embedding.embedding_dim == 9
    assert {each.p for each in model.modules() if isinstance(each, nn.Dropout)} == {0.35}


def test_the_example_penalises_each_earlier_word_of_the_procedure_once():
    penalty = runpy.run_path(ROOT / "examples/unlikelihood/repeats.py")["repeat_penalty"]
    logits, expected = torch.randn(len(BATCH.targets_N), VOCABULARY), []
    for steps in BATCH.words_BSL.tolist():
        words = [word for step in steps for word in step if word]
        for at, word in enumerate(words):
            chances = logits[len(expected)].softmax(0).tolist()
            expected.append(-sum(math.log(1 - chances[each]) for each in {*words[:at]} - {word, 1, 3}))
    assert_close(penalty(logits, BATCH), torch.tensor(expected))
