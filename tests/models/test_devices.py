"""A tensor on the meta device has no values, so all that would make the host wait for a GPU raises there."""

import pytest
import torch

from stepweave_models.decoding import beam_search
from stepweave_models.generators import retattn
from stepweave_models.generators.decoder import WRITTEN
from stepweave_models.ragged import Ragged
from stepweave_models.search_options import SearchOptions
from tests.models.planted import collate, example
from tests.models.zoo import RECURRENT, build, fitted, objective, write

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
    assert beam_search(decoder.advance, state, SearchOptions(3, 6, 1.0, 2), decoder.carried)[
        WRITTEN
    ].shape == (3, 6)
    with pytest.raises((NotImplementedError, RuntimeError), match="nonzero"):
        beam_search(decoder.advance, state, SearchOptions(3, 7), ())


def test_under_cudas_autocast_a_recurrent_layer_runs_in_32_bits(monkeypatch):
    """The tensor only claims to be on a GPU. There, autocast would hand cuDNN fp16."""
    for name in ("is_available", "is_bf16_supported"):
        monkeypatch.setattr(torch.cuda, name, lambda *_, **__: True)
    packing, seen = Ragged(torch.ones(2, 3, dtype=torch.bool), torch.device("cpu")).packing, []

    def rnn(inputs, _):
        seen.append((inputs.dtype, torch.is_autocast_enabled("cuda")))
        return inputs, inputs[-1:]

    class OnGpu(torch.Tensor):
        is_cuda, is_cpu = True, False

    with torch.autocast("cuda", torch.bfloat16):
        packing.run(rnn, torch.ones(6, 4, dtype=torch.bfloat16).as_subclass(OnGpu))
    assert seen == [(torch.float32, False)]


def test_a_language_model_in_bf16_decodes_after_a_layer_norm_in_32_bits():
    """As CUDA's autocast gives it, and the CPU's does not."""
    model = build("pretrained", "original", precision="bf16")
    model.generator.decoder.model.whole.model.norm.register_forward_hook(lambda *call: call[2].float())
    assert len(write(model, collate([example(0, steps=2)]))[0].steps) == 2


def test_retrieval_finds_the_same_steps_a_procedure_at_a_time(monkeypatch):
    retriever, batch = retattn.Retriever(fitted()), collate([example(0), example(1, missing=(1,))])
    together = retriever(batch)
    monkeypatch.setattr(retattn, "COSINES_AT_ONCE", 1)
    assert torch.equal(retriever(batch), together)
