"""Precision, sizes, and the settings beside generator and variant."""

import json
import subprocess
import sys
from dataclasses import asdict, replace

import pytest
import torch
from torch.testing import assert_close

from stepweave_models import output
from stepweave_models.batch import EOS, NO_PARENT, PAD
from stepweave_models.config import GENERATORS, SIZES, VARIANTS, ModelConfig
from stepweave_models.infill import hide_step
from stepweave_models.model import Model, grown_encoder
from tests.models.planted import FIRST_VERB, collate, example
from tests.models.zoo import (
    WRITERS,
    assert_finite_gradients,
    build,
    fitted,
    objective,
    totals,
    vision_language_weights,
    write,
)

TRAINED = [name for name, traits in GENERATORS.items() if not (traits.retrieves or traits.served)]
BATCH = collate([example(0, steps=4), example(1, steps=3, labeled=False)])


def test_the_config_loads_without_torch():
    code = "import sys, stepweave_models.config; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_config_survives_json_and_refuses_unknown_names():
    config = ModelConfig("glac", "full", "tiny", 8, 10, use_materials=True)
    assert ModelConfig(**json.loads(json.dumps(asdict(config)))) == config
    with pytest.raises(ValueError, match="variant is 'ful'; give one of original"):
        replace(config, variant="ful")


@pytest.mark.parametrize(
    ("generator", "variant", "names"),
    [
        ("xe", "original", {"text"}),
        ("xe", "half", {"text", "tree", "t2i"}),
        ("xe", "full", {"text", "tree", "t2i", "tc", "s2i"}),
        ("ssid", "wide", {"text", "phase"}),
        ("ssil", "deep", {"text", "phase", "structure"}),
        ("tree_only", "full", {"tree"}),
    ],
)
def test_each_variant_has_its_own_terms(generator, variant, names):
    assert set(build(generator, variant)(BATCH)) == names


def test_each_term_counts_what_it_covers():
    counts = {name: int(loss.count) for name, loss in build("xe", "full")(hide_step(BATCH, 0)).items()}
    # Labeled: 4 steps and 5 materials. Unlabeled: 3 steps, 4 materials and 2 photos in view.
    assert counts == {
        "text": (4 + 5 + 4) + (3 + 4 + 3),
        "tree": 5 + 3,
        "tc": 5 + 3 + 4 + 2,
        "t2i": 2,
        "s2i": 2,
    }


@pytest.mark.parametrize("generator", WRITERS)
def test_only_earlier_words_reach_the_validation_text_loss(generator):
    model = build(generator, "full").eval()
    logits = []
    model.generator.decoder.register_forward_hook(lambda _module, _inputs, result: logits.append(result))
    batch = collate([example(0, steps=4)])
    words = batch.words_BSL.clone()
    words[:, 1:] = words[:, 1:].masked_fill(words[:, 1:] > EOS, FIRST_VERB)
    no_tree = {
        name: torch.full_like(getattr(batch, name), NO_PARENT) for name in vars(batch) if "parents" in name
    }
    model(batch)
    model(replace(batch, words_BSL=words, **no_tree))
    unchanged = int((words[0, 0] != PAD).sum()) + 1  # the first step, and the first word of the second
    assert_close(logits[1][:unchanged], logits[0][:unchanged])
    assert not torch.allclose(logits[1], logits[0])


@pytest.mark.parametrize("bias", [True, False])
def test_the_blockwise_output_loss_equals_torchs(monkeypatch, bias):
    monkeypatch.setitem(output.LOGITS_AT_ONCE, "cpu", 0)  # blocks of 128 words
    layer, features = torch.nn.Linear(5, 11, bias), torch.randn(300, 5, requires_grad=True)
    targets = torch.randint(11, (300,))
    ours = output.output_loss(layer, features, targets)
    theirs = torch.nn.functional.cross_entropy(layer(features), targets, reduction="sum")
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(loss / 7, [features, *layer.parameters()]) for loss in (ours, theirs)))


@pytest.mark.parametrize("generator", TRAINED)
def test_bf16_is_close_to_fp32(generator):
    model = build(generator, "full")
    expected = totals(model, BATCH)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(totals(model, BATCH), expected, rtol=0.05, atol=0.05)
        assert len(write(model, BATCH)) == 2
        losses = model.train()(BATCH)
    assert {loss.total.dtype for loss in losses.values()} == {torch.float32}
    objective(losses).backward()
    assert_finite_gradients(model)


@pytest.mark.parametrize("generator", TRAINED)
@pytest.mark.parametrize("variant", ["original", "full"])
def test_without_materials_the_list_changes_nothing(generator, variant):
    model = build(generator, variant, use_materials=False)
    blank = replace(BATCH, materials_BMT=torch.full_like(BATCH.materials_BMT, PAD))
    assert_close(totals(model, blank), totals(model, BATCH))
    assert [result.material_parents for result in write(model, BATCH)] == [None, None]
    objective(model.train()(BATCH)).backward()
    assert_finite_gradients(model)


@pytest.mark.parametrize("generator", TRAINED)
def test_joint_features_keep_a_hidden_photo_at_zero(generator):
    model = build(generator, "full", photo_features="joint")
    seen = []
    model.links.register_forward_pre_hook(lambda _module, inputs: seen.append(inputs[0]))
    hidden = hide_step(BATCH, 1)
    assert objective(model(replace(hidden, photos_BSF=BATCH.photos_BSF))).isfinite()
    assert seen[0].shape[-1] == len(fitted()["joint.bias"])
    assert torch.equal(seen[0].any(-1), hidden.has_photo_BS)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_the_scale_of_the_features_changes_nothing(scale):
    model = build("retattn", "full")
    assert_close(totals(model, replace(BATCH, photos_BSF=BATCH.photos_BSF * scale)), totals(model, BATCH))


@pytest.mark.parametrize("generator", WRITERS)
@pytest.mark.parametrize(("variant", "layers"), [("wide", 1), ("deep", 4)])
def test_wide_and_deep_just_pass_the_full_model(generator, variant, layers):
    model = build(generator, variant)
    tensors = (
        fitted()
        if generator != "vlm"
        else {"word_vectors": fitted()["word_vectors"], **vision_language_weights()}
    )
    before = torch.get_rng_state()
    encoder = grown_encoder(model.config, tensors)
    assert torch.equal(torch.get_rng_state(), before)
    assert encoder.layers == layers
    smaller = Model(model.config, tensors, encoder._replace(hidden=encoder.hidden - SIZES["tiny"].growth))
    assert smaller.parameter_count() <= build(generator, "full").parameter_count() < model.parameter_count()


@pytest.mark.parametrize(
    ("generator", "variant"),
    [(name, "full") for name in TRAINED] + [("xe", variant) for variant in VARIANTS if variant != "full"],
)
def test_the_paper_size_takes_a_training_step(generator, variant):
    model = build(
        generator, variant, size="paper"
    ).eval()  # without sampling, a small step must lower the loss
    batch = collate([example(0, steps=2, materials=2)])
    before = objective(model(batch))
    before.backward()
    torch.optim.SGD(model.parameters(), 1e-4).step()
    with torch.no_grad():
        assert objective(model(batch)) < before
