"""A checkpoint opens only while its weights keep their names and shapes. To change one, migrate the old."""

import json
from pathlib import Path

import pytest

from stepweave.digests import digest
from tests.models.zoo import build

RELEASED = json.loads(Path(__file__).with_name("weights.json").read_text())
EXTRAS = {"copy": {"copy": True}, "joint": {"photo_features": "joint"}, "shared": {"forget_gate": "shared"}}


def layout(name):
    generator, variant, *extra = name.split()
    model = build(generator, variant, **(EXTRAS[extra[0]] if extra else {}))
    return digest({key: list(tensor.shape) for key, tensor in model.state_dict().items()})


@pytest.mark.parametrize("name", RELEASED)
def test_the_weights_are_laid_out_as_released(name):
    assert layout(name) == RELEASED[name]
