"""Every model that can be built, and the few things that all tests do with one."""

import functools

import torch

from stepweave_models.config import GENERATORS, VARIANTS, ModelConfig, needs
from stepweave_models.fitting import fit_joint, fit_phases
from stepweave_models.model import build_model
from stepweave_models.search import Search
from tests.models.planted import PHOTO_WIDTH, VOCABULARY, WORD_VECTORS, example, stream

WRITERS = [name for name, traits in GENERATORS.items() if traits.writes_text]
MODELS = [
    (name, variant) for name in GENERATORS for variant in (VARIANTS if name in WRITERS else VARIANTS[:1])
]
KEY_PREFIXES = {"words": "word_vectors", "phases": "phases.", "joint": "joint.", "retrieval": "retrieval."}


@functools.cache
def fitted():
    train, val = stream([example(i) for i in range(32)]), stream([example(i) for i in range(100, 108)])
    joint, _ = fit_joint(train, val, WORD_VECTORS, seed=0)
    return {"word_vectors": WORD_VECTORS, **joint, **fit_phases(train, WORD_VECTORS, seed=0)}


def build(generator, variant, *, seed=0, size="tiny", use_materials=True, tensors=None, **options):
    """The model gets only the fitted tensors that `needs` asks for, as it does on the platform."""
    config = ModelConfig(generator, variant, size, PHOTO_WIDTH, VOCABULARY, use_materials, **options)
    prefixes = tuple(KEY_PREFIXES[n] for n in needs(generator, variant, use_materials, config.photo_features))
    given = {key: value for key, value in (tensors or fitted()).items() if key.startswith(prefixes)}
    torch.manual_seed(seed)
    return build_model(config, given)


def objective(losses):
    return sum(loss.total / loss.count.clamp(min=1) for loss in losses.values())


@torch.no_grad()
def totals(model, batch):
    return {name: torch.stack([loss.total, loss.count]) for name, loss in model.eval()(batch).items()}


def write(model, batch):
    return model.eval().generate(batch, Search(beam=2, max_words=4))


def assert_tree(result, steps, materials):
    assert len(result.step_parents) == steps
    assert result.step_parents[-1] is None
    assert all(child < parent < steps for child, parent in enumerate(result.step_parents[:-1]))
    assert len(result.material_parents) == materials
    assert all(0 <= parent < steps for parent in result.material_parents)


def assert_finite_gradients(model):
    for name, parameter in model.named_parameters():
        assert parameter.grad is not None, name
        assert parameter.grad.isfinite().all(), name
