"""A checkpoint opens only while its weights keep their names, shapes and use. To change one, migrate the old.

`weights.json` holds what the first release computed. Add an entry for a new model, and change none.
"""

import json
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import stepweave
from stepweave.digests import digest
from stepweave.features.vocabulary import Vocabulary
from stepweave.storage import DiskLocation
from stepweave.training.bundle import ModelBundle
from stepweave_models.config import GENERATORS, SIZES
from stepweave_models.photo_words import without_held_out
from tests.models.planted import collate, example
from tests.models.zoo import build, fitted, totals
from tests.stored.samples import unpacked

RELEASED = json.loads(Path(__file__).with_name("weights.json").read_text())
EXTRAS = {"copy": {"copy": True}, "joint": {"photo_features": "joint"}, "shared": {"forget_gate": "shared"}}


def by_name(tensors):
    """Values that follow from a tensor's name, so that they outlast any change to initialising or fitting."""
    drawn = {}
    for name, tensor in tensors.items():
        values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-0.3, 0.3, tuple(tensor.shape))
        if name.endswith(("phases.first", "phases.transitions", "photo_words.usual", "running_var")):
            values = np.exp(values) / np.exp(values).sum(-1, keepdims=True)
        drawn[name] = torch.tensor(values, dtype=tensor.dtype) if tensor.is_floating_point() else tensor
    return drawn


def fingerprint(name):
    generator, variant, *extra = name.split()
    tensors = by_name(without_held_out(fitted()))
    model = build(generator, variant, tensors=tensors, **(EXTRAS[extra[0]] if extra else {}))
    model.load_state_dict(by_name(model.state_dict()))
    losses = totals(model, collate([example(200), example(201, missing=[1])]))
    return {
        "layout": digest({key: list(tensor.shape) for key, tensor in model.state_dict().items()}),
        **{term: round(losses[term][0].item(), 4) for term in ("text", "tree") if term in losses},
    }


@pytest.mark.parametrize("name", RELEASED)
def test_the_weights_are_laid_out_and_used_as_released(name):
    assert fingerprint(name) == pytest.approx(RELEASED[name], abs=1e-3)


def test_every_generator_has_an_entry():
    assert {name.split()[0] for name in RELEASED} == set(GENERATORS) - {
        "vlm",
        "api",
    }  # vlm has the sample below


def test_an_export_of_vlm_writes_what_it_wrote_in_its_release(tmp_path):
    """A tiny Qwen2.5-VL with its adapter, exported by 0.2, less the copy of that release's code."""
    unpacked("2-vlm.tar.xz", tmp_path)
    made = json.loads((tmp_path / "written.json").read_text())
    photos = [path and tmp_path / path for path in made["photos"]]
    model = stepweave.load(tmp_path / "export")
    assert model.generate(photos, made["materials"], title=made["title"]) == made["written"]


def test_a_grown_encoder_keeps_its_stored_shape_however_a_later_release_grows_it(tmp_path, monkeypatch):
    model, file = build("xe", "wide", use_materials=False), DiskLocation(tmp_path / "model.safetensors")
    ModelBundle(model, {}, Vocabulary([], 0, "auto"), max_words=4).save(file)
    monkeypatch.setitem(SIZES, "tiny", replace(SIZES["tiny"], growth=50))
    assert build("xe", "wide", use_materials=False).grown_encoder != model.grown_encoder
    assert ModelBundle.load(file).model.grown_encoder == model.grown_encoder
