"""What holds for every generator as every variant. Registering a generator enrols it."""

from dataclasses import replace

import pytest
import safetensors.torch
import torch
from torch.testing import assert_close

from stepweave_models.batch import EOS
from stepweave_models.config import predicts_trees
from stepweave_models.infill import hide_step
from tests.models.planted import VOCABULARY, collate, example
from tests.models.zoo import (
    MODELS,
    WRITERS,
    assert_finite_gradients,
    assert_tree,
    build,
    objective,
    totals,
    write,
)

pytestmark = pytest.mark.parametrize(("generator", "variant"), MODELS)

MIXED = [example(0, steps=4), example(1, steps=2, labeled=False), example(2, steps=3, missing=(1,))]
AWKWARD = {
    "one step": example(3, steps=1),
    "no materials": example(4, materials=0),
    "no photos": example(5, steps=3, missing=(0, 1, 2), labeled=False),
    "40 steps": example(6, steps=40, materials=20, missing=(7,)),
}


@pytest.fixture
def model(generator, variant):
    return build(generator, variant)


def test_overfits_a_few_procedures(model, generator, variant):
    examples = [example(7, steps=3, materials=3), example(8, steps=2, materials=2)]
    batch = collate(examples)
    has_tree = predicts_trees(generator, variant)
    expected = [
        (
            e.words if generator in WRITERS else None,
            e.material_parents if has_tree else None,
            [*e.step_parents, None] if has_tree else None,
        )
        for e in examples
    ]
    optimizer = torch.optim.Adam(model.parameters(), 8e-3, fused=True)
    for _ in range(40):
        model.train()
        for _ in range(5):
            optimizer.zero_grad()
            objective(model(batch)).backward()
            optimizer.step()
        results = [(r.steps, r.material_parents, r.step_parents) for r in write(model, batch)]
        if results == expected:
            break
    assert results == expected


def test_padding_and_batch_mates_change_nothing(model):
    together = collate(MIXED, extra=2)
    alone = [totals(model, collate([e])) for e in MIXED]
    assert_close(totals(model, together), {name: sum(own[name] for own in alone) for name in alone[0]})
    assert write(model, together) == [write(model, collate([e]))[0] for e in MIXED]


def test_a_hidden_photo_changes_nothing(model):
    batch = collate(MIXED)
    hidden = hide_step(batch, 0)
    photos_BSF, tokens_BSQ = (
        each.masked_fill(~hidden.has_photo_BS[..., None], torch.nan)
        for each in (batch.photos_BSF, batch.tokens_BSQ)
    )
    garbled = replace(hidden, photos_BSF=photos_BSF, tokens_BSQ=tokens_BSQ)
    assert_close(totals(model, garbled), totals(model, hidden), rtol=0, atol=0)
    assert write(model, garbled) == write(model, hidden)
    assert objective(model(batch)) != objective(model(hidden))


def test_the_counts_are_known_before_the_losses(model):
    batch = collate(MIXED)
    assert model.counts(batch) == {name: loss.count for name, loss in model(batch).items()}


def test_generation_reads_neither_the_true_text_nor_the_true_tree(model):
    batch = collate(MIXED)
    blind = replace(batch, words_BSL=None, material_parents_BM=None, step_parents_BS=None, labeled_B=None)
    assert write(model, blind) == write(model, batch)


def test_every_parameter_gets_a_gradient(model):
    objective(model(collate(MIXED))).backward()
    torch.optim.SGD(
        model.parameters(), 0.01
    ).step()  # half of LoRA starts at zero, which blocks the other half
    objective(model(collate(MIXED))).backward()
    assert_finite_gradients(model)
    assert [name for name, parameter in model.named_parameters() if not parameter.grad.any()] == []


def test_a_checkpoint_reloads_to_the_same_output(model, generator, variant):
    batch = collate(MIXED)
    other = build(generator, variant, seed=1)
    for parameter in other.parameters():  # an adapter starts as nothing, whatever its seed
        parameter.data += 0.01
    assert objective(other.eval()(batch)) != objective(model.eval()(batch))
    other.load_state_dict(safetensors.torch.load(safetensors.torch.save(model.state_dict())))
    assert_close(totals(other, batch), totals(model, batch), rtol=0, atol=0)
    assert write(other, batch) == write(model, batch)
    assert set(model.state_dict()) == set(dict(model.named_parameters()))


def test_awkward_procedures_train_and_decode(model, generator, variant):
    names = list(totals(model, collate(MIXED)))
    for case, e in AWKWARD.items():
        model.train().zero_grad()
        losses = model(collate([e]))
        objective(losses).backward()
        assert list(losses) == names, case
        assert objective(losses).isfinite(), case
        assert_finite_gradients(model)

        (result,) = write(model, collate([e]))
        if generator in WRITERS:
            assert len(result.steps) == len(e.words), case
            assert all(1 <= len(words) <= 4 for words in result.steps), case
            assert all(EOS < word < VOCABULARY for words in result.steps for word in words), case
        if predicts_trees(generator, variant):
            assert_tree(result, len(e.words), len(e.materials))
