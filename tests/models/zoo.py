"""Every model that can be built, and the few things that all tests do with one."""

import functools
from copy import deepcopy
from importlib.util import find_spec

import torch

from stepweave_models.config import GENERATORS, PHRASES, VARIANTS, ModelConfig, needs
from stepweave_models.fitting import fit_examples, fit_joint, fit_phases, fit_photo_words
from stepweave_models.model import Model, build_model
from stepweave_models.search_options import SearchOptions
from tests.models.planted import PHOTO_WIDTH, VOCABULARY, WORD_VECTORS, example, stream

WRITERS = [name for name, traits in GENERATORS.items() if traits.implementation and not traits.retrieves]
RECURRENT = [name for name in WRITERS if not GENERATORS[name].language_model]
MODELS = [(name, variant) for name in WRITERS for variant in VARIANTS] + [("tree_only", "original")]
KEY_PREFIXES = {
    "words": "word_vectors",
    "phases": "phases.",
    "joint": "joint.",
    "retrieval": "retrieval.",
    "photo_words": "photo_words.",
    "training_texts": "training_texts",
    "examples": ("examples.", "lm."),
}
_GROWN_ENCODERS = {}  # finding that of `wide` or `deep` builds a dozen models

LLAMA = {
    "model_type": "llama",
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "initializer_range": 0.3,
}
LANGUAGE_MODEL = {"config": LLAMA | {"vocab_size": VOCABULARY}, "line_end": VOCABULARY - 4}
VISION_LANGUAGE_MODEL = {
    "config": {
        "model_type": "llava",
        "text_config": LANGUAGE_MODEL["config"],
        "vision_config": {"model_type": "clip_vision_model", "hidden_size": 12, "num_hidden_layers": 0},
        "image_token_index": VOCABULARY - 1,
    },
    "line_end": VOCABULARY - 4,
    "chat": {
        "phrases": {name: [at] for at, name in enumerate(PHRASES)},
        "photo": [0, None, None],
        "strides": None,
        "layout": {"pooler_output": {"shape": [2, 32], "dtype": None, "is_list": True}},
    },
}


@functools.cache
def fitted():
    train, val = stream([example(i) for i in range(32)]), stream([example(i) for i in range(100, 108)])
    joint, _ = fit_joint(train, val, WORD_VECTORS, seed=0)
    examples = fit_examples(train)
    examples |= fit_photo_words(train, range(32), sum(int(each.step_mask_BS.sum()) for each in train()))
    phases = fit_phases(train, WORD_VECTORS, seed=0) if find_spec("sklearn") else made_up_phases()
    weights = random_language_model(LANGUAGE_MODEL["config"]) if find_spec("transformers") else {}
    weights = {f"lm.{name}": each for name, each in weights.items()}
    return {"word_vectors": WORD_VECTORS, **joint, **phases, **examples, **weights}


def made_up_phases():
    """For tests.gpu, on a machine without k-means."""
    chances = WORD_VECTORS[4:13, :8].softmax(-1)
    return {
        "phases.centres": WORD_VECTORS[4:12],
        "phases.first": chances[0],
        "phases.transitions": chances[1:],
    }


@functools.cache
def vision_language_weights():
    from transformers import AutoConfig, AutoModelForImageTextToText

    torch.manual_seed(0)
    model = AutoModelForImageTextToText.from_config(
        AutoConfig.for_model(**deepcopy(VISION_LANGUAGE_MODEL["config"]))
    )
    model.lm_head.weight.data.normal_(std=0.3)
    return {f"lm.{name}": each for name, each in model.state_dict().items()}


def random_language_model(config):
    """The weights of a real architecture, at a size that needs no download."""
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(**config)).state_dict()


def build(generator, variant, *, seed=0, size="tiny", use_materials=True, tensors=None, **options):
    """The model gets only the fitted tensors that `needs` asks for, as it does on the platform."""
    has_tower = GENERATORS[generator].has_tower
    options.setdefault("language_model", VISION_LANGUAGE_MODEL if has_tower else LANGUAGE_MODEL)
    options.setdefault("arguments", {"history": 64} if has_tower else {})
    config = ModelConfig(generator, variant, size, PHOTO_WIDTH, VOCABULARY, use_materials, **options)
    prefixes = [KEY_PREFIXES[n] for n in needs(generator, variant, use_materials, config.photo_features)]
    given = {key: value for key, value in (tensors or fitted()).items() if any(map(key.startswith, prefixes))}
    given |= vision_language_weights() if has_tower else {}
    torch.manual_seed(seed)
    if (key := repr((config, config.layers, [each.shape for each in given.values()]))) in _GROWN_ENCODERS:
        return Model(config, given, _GROWN_ENCODERS[key])
    _GROWN_ENCODERS[key] = (model := build_model(config, given)).grown_encoder
    return model


def objective(losses):
    return sum(loss.total / loss.count.clamp(min=1) for loss in losses.values())


@torch.no_grad()
def totals(model, batch):
    return {name: torch.stack([loss.total, loss.count]) for name, loss in model.eval()(batch).items()}


def write(model, batch):
    return model.eval().generate(batch, SearchOptions(beam=2, max_words=4))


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
