"""The version of every stage, and the keys under which its output is stored.

A key is a hash of what a stage reads: settings, content, and the versions below. Source code is no part of
it, so an upgrade keeps all stored work. Raise a version when a change makes that stage give other output for
the same input. The tests in tests/golden notice such a change, and name the version to raise. The
keys of a trial are put together in training/trial_keys.py.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, fields, replace
from typing import Any

from stepweave.digests import digest
from stepweave.settings.defaults import given_by_size
from stepweave.settings.schema import SEARCH_KEYS, Options, Settings
from stepweave_models.config import GENERATORS, PHRASES

STAGE_VERSIONS = {
    "synthetic": 1,  # the recipes and drawings of `corpus=synthetic:N`
    "photos": 1,  # decoding a photo, and the encoders
    "photo_tokens": 1,  # scaling a photo for a vision tower
    "shards": 1,  # tokenisers, the vocabulary, and the rows
    "floors": 1,  # what `random_text` and `nearest_photo` write
    "constant_text": 1,
    "without_photos": 1,
    "fitted": 1,  # word vectors, phases, the joint embedding, examples, and the words of photos
    "tree_rules": 1,  # trees derived from text
    "training": 1,  # row order, collation, the loop, and the layers and losses that generators share
    "decoding": 1,  # beam search, sampling, their fit on validation, quoting, and turning words into text
    "scoring": 1,
    "embeddings": 1,  # the vectors that `meaning` and `grounding` compare
}
GENERATOR_VERSIONS = {
    "word_prior": 1,
    "retrieval": 1,
    "xe": 1,
    "inet": 1,
    "images2seq": 1,
    "glac": 1,
    "ssid": 1,
    "ssil": 1,
    "retattn": 1,
    "tree_only": 1,
    "pretrained": 1,
    "vlm": 1,
    "api": 1,
}

# Stepweave 0.1 put a hash of its source at each of these places in a key. They stand for version 1.
_VERSION_1 = {
    "synthetic": "a48a4f3bcb10ef5c27344282",
    "photo_check": "47c289136404adbb60ea7554",
    "encoder": "1a8cbca327b7d66ecdf2a7f6",
    "shards": "0106ca54e3b88e52ad113a44",
    "floors_and_trees": "15909d50cd9a6c3e2f82ff73",
    "fitted": "b17c2f07da7e295b6e05ae98",
    "tree_rules": "c2c3c666b1d92d76b0d31ff1",
    "training": "728232d16fcd792adde4dfd3",
    "selection": "87b6c706895b42118cfc249c",
    "decoding": "a764ee8cf1474a900592b3a0",
    "scoring": "734f5635bb478d7cbe8e3411",
    "generation": "5495057488c9ae251f72601f",
}
# These were in its keys whatever their value. Any later one counts only where it is not at its default.
_ALWAYS_COUNTED = """
    preset model variant model_args size infill use_materials copy encoder weights photo_features tokenizer
    min_count max_steps trees labeled_ratio tau lambda_tc lambda_t2i lambda_s2i forget_gate epochs patience lr
    adam_beta1 adam_beta2 batch_size seed select precision workers cpus gpus beam length_penalty no_repeat
    min_words quote score_by tagger corpus plugins hide_step seeds baseline prune trials minutes run data
""".split()  # noqa: SIM905
_ALWAYS_COUNTED_ARGUMENTS = ("lm", "rank", "examples")  # of `pretrained`
_FIRST_DEFAULTS = {"vlm": {"history": 64}}  # A key that lacks an argument has this value of it.
_AT_FIRST_VERSIONS = ContextVar("at_first_versions", default=False)


def synthetic_key() -> str:
    return stage_code("synthetic", "synthetic")[:8]


def photo_check_key(paths: Sequence[object], stamps: Sequence[str | None]) -> str:
    return digest(paths, stamps, stage_code("photo_check", "photos"))


def encoder_key(name: str, weights_digest: str | None, precision: str, resizing: str | None = None) -> str:
    """`resizing` names one that is not the encoder's usual one."""
    code = stage_code("encoder", "photos")
    if weights_digest is None:
        return digest(name, code)
    return digest(name, code, weights_digest, precision, *filter(None, [resizing]))


def tower_key(model: str, resolution: int, precision: str) -> str:
    return digest(
        model, resolution, precision, stage_code("encoder", "photos"), STAGE_VERSIONS["photo_tokens"]
    )


def chat_format_key(tower: str, version: int) -> str:
    return digest(tower, PHRASES, GENERATOR_VERSIONS["vlm"], version)


def method_key(
    encoder: str | None, tokenizers: Sequence[str], min_count: int, lm: str | None, tower: str | None = None
) -> str:
    """How a corpus becomes rows."""
    return digest(encoder, tokenizers, min_count, lm, stage_code("shards", "shards"), *filter(None, [tower]))


def shards_key(method: str, corpus: str) -> str:
    return digest(method, corpus, stage_code("floors_and_trees", "floors", "tree_rules"))


def constant_text_key(steps: str, method: str, max_steps: int | None) -> str:
    return digest(steps, method, max_steps, STAGE_VERSIONS["constant_text"])


def embeddings_key(metric: str, model: str) -> str:
    return digest(metric, model, STAGE_VERSIONS["embeddings"])


def fitted_key() -> str:
    return stage_code("fitted", "fitted")


def generation_key(model_digest: str, settings: Settings, *more: object) -> str:
    """All but the corpus that decides what `run generate` writes."""
    counted = counted_settings(settings)
    flat = replace(settings, gpus=None, model_args=counted_arguments(settings)).flat()
    chosen = {name: value for name, value in flat.items() if name.partition(".")[0] in counted}
    code = stage_code("generation", "photos", "shards", "decoding", generator=settings.model)
    return digest(model_digest, chosen, code, *filter(None, more))


@contextmanager
def at_first_versions() -> Iterator[None]:
    """For the keys of what 0.1 and 0.2 stored. A raised version must never lead to that."""
    token = _AT_FIRST_VERSIONS.set(True)
    try:
        yield
    finally:
        _AT_FIRST_VERSIONS.reset(token)


def stage_code(place: str, *stages: str, generator: str | None = None) -> str:
    """What stands for the code of these stages at this place in a key."""
    versions = {stage: STAGE_VERSIONS[stage] for stage in stages}
    if generator and GENERATORS[generator].paper == "plugin":
        generator = GENERATORS[generator].base
    if generator:
        versions[generator] = GENERATOR_VERSIONS[generator]
    raised = {name: version for name, version in versions.items() if version > 1}
    return digest(_VERSION_1[place], raised) if raised and not _AT_FIRST_VERSIONS.get() else _VERSION_1[place]


def counted_settings(chosen: Settings | Options) -> dict[str, Any]:
    defaults = {each.name: each.default for each in fields(chosen)}
    if isinstance(chosen, Settings):
        defaults |= given_by_size(chosen)
    return _without_neutral(asdict(chosen), defaults, _ALWAYS_COUNTED)


def counted_arguments(settings: Settings) -> dict[str, Any]:
    traits = GENERATORS[settings.model]
    if traits.paper == "plugin":  # a new argument is an edit of the plugin, which counts anyway
        return dict(settings.model_args)
    neutral = {**traits.arguments, **_FIRST_DEFAULTS.get(settings.model, {})}
    return _without_neutral(settings.model_args, neutral, _ALWAYS_COUNTED_ARGUMENTS)


def counted_search(settings: Settings) -> list[object]:
    """The settings of decoding."""
    values = counted_settings(settings)
    return [
        values[name] if name in _ALWAYS_COUNTED else {name: values[name]}
        for name in SEARCH_KEYS
        if name in values
    ]


def _without_neutral(
    values: Mapping[str, Any], defaults: Mapping[str, Any], always: Collection[str]
) -> dict[str, Any]:
    """None marks a setting that the model ignores."""
    return {
        name: each for name, each in values.items() if name in always or each not in (None, defaults[name])
    }
