"""Weight decay, clipping, and a plugin's own loss and optimiser, through the training loop."""

import shutil

import pytest
import torch
from torch.testing import assert_close

from stepweave.errors import JobError
from stepweave.training import loop
from stepweave.training.bundle import ModelBundle
from stepweave.training.update import backward, counts_of_all
from tests.training.bench import in_training_without_chance, shares_of, train

VARIANTS = pytest.mark.parametrize("variant", ["original", "full"])


def updates_of(trial, monkeypatch):
    """The weights before and after each update of an epoch, and its gradient before clipping."""
    found, apply = [], loop.apply_gradient

    def spy(model, *arguments):
        before = [(each.detach().double(), each.grad.double()) for each in model.parameters()]
        norm = apply(model, *arguments)
        found.append((*zip(*before, strict=True), [each.detach().double() for each in model.parameters()]))
        return norm

    monkeypatch.setattr(loop, "apply_gradient", spy)
    train(trial, views=())
    assert len(found) == 3
    return found


def clipped(gradients, limit):
    norm = sum((each**2).sum() for each in gradients).sqrt()
    assert not limit or norm > limit
    return [each * limit / norm if limit else each for each in gradients]


@VARIANTS
@pytest.mark.parametrize("clip", [0, 0.001])
def test_decay_and_clipping_are_those_of_adamw_written_out(prepared, monkeypatch, variant, clip):
    trial = prepared.trial(variant=variant, epochs=1, lr=0.01, weight_decay=0.5, clip=clip)
    means, squares = {}, {}
    for t, (before, gradients, after) in enumerate(updates_of(trial, monkeypatch), start=1):
        for at, (weight, gradient) in enumerate(zip(before, clipped(gradients, clip), strict=True)):
            means[at] = 0.9 * means.get(at, 0) + 0.1 * gradient
            squares[at] = 0.999 * squares.get(at, 0) + 0.001 * gradient**2
            step = means[at] / (1 - 0.9**t) / ((squares[at] / (1 - 0.999**t)).sqrt() + 1e-8)
            decay = 0.5 * weight if weight.ndim > 1 else 0
            assert_close(after[at], weight - 0.01 * (step + decay), rtol=0, atol=2e-5)


@VARIANTS
def test_a_plugins_optimiser_follows_the_schedule_with_its_own_rates(own, monkeypatch, variant):
    trial = own(variant=variant, epochs=1, lr=0.3, lr_decay="linear", clip=0.01)
    velocities = {}
    for t, (before, gradients, after) in enumerate(updates_of(trial, monkeypatch)):
        for at, (weight, gradient) in enumerate(zip(before, clipped(gradients, 0.01), strict=True)):
            velocities[at] = 0.9 * velocities.get(at, 0) + gradient
            rate = 0.3 * (1 - t / 3) / (1 if at else 4)
            assert_close(after[at], weight - rate * velocities[at], rtol=0, atol=1e-6)


def test_a_plugins_optimiser_resumes_exactly_or_is_refused(own):
    trial = own(epochs=2, lr=0.1, **{"model_args.optimizer": "counting"})
    train(trial, views=())
    undisturbed = ModelBundle.load(trial.model_file).model.state_dict()
    shutil.rmtree(trial.folder.path)
    train(trial, views=(), last_epoch=1)
    train(trial, views=())
    assert trial.best(trial.read_record()["history"])["epoch"] == 2
    assert_close(ModelBundle.load(trial.model_file).model.state_dict(), undisturbed, rtol=0, atol=0)
    with pytest.raises(JobError, match="cannot hold the state of SGD"):
        train(own(epochs=1, **{"model_args.optimizer": "odd"}), views=())


@VARIANTS
def test_a_plugins_loss_accumulates_to_that_of_one_large_batch(own, variant):
    trial = own(variant=variant, label_smoothing=0.1)
    rows, collator = next(shares_of(trial)["train"].in_order(7)), loop.collator_for(trial)
    whole, parts = in_training_without_chance(trial), in_training_without_chance(trial)
    text = backward(whole, collator.with_targets(rows), trial.settings, None)["text"]
    batches = [(collator.with_targets(each), True) for each in (rows[:1], rows[1:])]
    totals = counts_of_all(parts, batches)
    for batch, counts in batches:
        backward(parts, batch, trial.settings, None, counts, totals)
    assert_close(
        *([each.grad for each in model.parameters()] for model in (whole, parts)), rtol=1e-4, atol=1e-6
    )
    assert not torch.isclose(text.total, whole.eval()(collator.with_targets(rows))["text"].total, rtol=0.1)


def test_the_loop_builds_the_model_that_the_settings_ask_for(prepared):
    trial = prepared.trial(epochs=1, width=10, dropout=0.3, label_smoothing=0.1)
    train(trial, views=())
    model = ModelBundle.load(trial.model_file).model
    decoder = model.generator.decoder
    assert (decoder.rnn.hidden_size, decoder.dropout.p, model.config.label_smoothing) == (10, 0.3, 0.1)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("* self.absent", r"model=own, line \d+: AttributeError: .*absent"),
        (".mean()", "one loss for each word"),
    ],
)
def test_a_mistake_in_a_plugins_loss_fails_the_trial_with_its_place(own, prepared, mistake, words):
    file = prepared.folder / "own.py"
    file.write_text(file.read_text().replace(" ** 2 / 10", mistake))
    with pytest.raises(JobError, match=words):
        train(own(epochs=1), views=())
