"""A tensor on the meta device has no values, so all that would make the host wait for a GPU raises there."""

import pytest
import torch

from stepweave_models.decoding import beam_search
from stepweave_models.generators.decoder import WRITTEN
from stepweave_models.search import Search
from tests.models.planted import collate, example
from tests.models.zoo import RECURRENT, build, objective

META = torch.device("meta")
BATCH = collate([example(0, steps=2), example(1, steps=1, labeled=False)]).to(META)


@pytest.mark.parametrize("generator", RECURRENT)
def test_a_training_step_never_waits_for_the_device(generator):
    model = build(generator, "full", copy=generator == "xe", photo_features="joint").to(META)
    objective(model(BATCH)).backward()
    assert {parameter.grad.device for parameter in model.parameters()} == {META}


@torch.no_grad()
def test_a_beam_waits_only_when_it_looks():
    model = build("xe", "original", use_materials=False).to(META).eval()
    decoder = model.generator.decoder
    state = decoder.begin(model.generator(BATCH.photos_BSF, BATCH), BATCH.steps, {})
    assert beam_search(decoder.advance, state, Search(3, 6, 1.0, 2), decoder.carried)[WRITTEN].shape == (3, 6)
    with pytest.raises((NotImplementedError, RuntimeError), match="nonzero"):
        beam_search(decoder.advance, state, Search(3, 7), ())
