"""From the keys that a user gave to the settings of a trial: presets, then each generator's defaults."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stepweave.errors import InputError
from stepweave.plugins import PLUGIN_METRICS
from stepweave.settings.schema import ARGUMENT, SEARCH_KEYS, Settings
from stepweave.settings.values import AUTO
from stepweave_models.config import GENERATORS, Traits, predicts_trees, reads_vectors, usual_size

RERANK = "rerank"
IN_PLACE_OF_THE_LOSS = "bleu4"  # it needs no model, and neither short texts nor common words win it
_PUBLISHED_SEARCH = {
    "decoding": "beam",
    "beam": 3,
    "length_penalty": 0.0,
    "no_repeat": 0,
    "min_words": 0,
    "photo_guidance": 0.0,
}
_BEAM_KEYS = ("beam", "length_penalty")
PRESETS: dict[str, dict[str, Any]] = {
    # Section V. The λ values of Table 7 are each generator's defaults.
    "nishimura": {
        "model": "images2seq",
        "size": "paper",
        "encoder": "resnet50",
        "photo_features": "joint",
        "use_materials": True,
        "min_count": 3,
        "max_steps": None,
        "infill": "0",
        "batch_size": 16,
        "labeled_ratio": 1.0,
        "tau": 0.5,
        **_PUBLISHED_SEARCH,
        "copy": False,
    },
    # Section 4 and Table 6.
    "chandu": {
        "model": "xe",
        "variant": "original",
        "size": "paper",
        "encoder": "resnet152",
        "photo_features": "raw",
        "use_materials": False,
        "max_steps": 6,
        "epochs": 100,
        "batch_size": 64,
        "lr": 4e-4,
        "adam_beta1": 0.8,
        "adam_beta2": 0.99,
        **_PUBLISHED_SEARCH,
        "copy": False,
    },
}
# Chandu et al. choose by METEOR (Appendix A). It needs Java and English, so a job sets it only where it can.
CHANDU_SELECT = "meteor_hter"
SMALL_CORPUS = "small_corpus"
# A generator's own defaults come before these.
_FOR_A_SMALL_CORPUS = {"epochs": 40, "patience": 4}
# Chosen on validation: see docs/vision-language.md.
_FOR_ZERO_SHOT = {
    "model_args.prompt": "Describe what is done in this photo, in one or two sentences.",
    "model_args.neighbours": 0,
    "photo_guidance": 0.0,
}
_RESOLUTIONS, _HIGHEST_RANK = range(16, 2049), 1024
_MOST_SHOTS, _LONGEST_PROMPT = 32, 2000
LAMBDAS = ("lambda_tc", "lambda_t2i", "lambda_s2i")


def has_tree(settings: Settings) -> bool:
    return predicts_trees(settings.model, settings.variant or "original")


def writes_text(settings: Settings) -> bool:
    return GENERATORS[settings.model].writes_text


def minimises(select: str) -> bool:
    """Whether less of that validation figure is better."""
    own = PLUGIN_METRICS.get(select)
    return own.less_is_better if own else select in ("loss", "repetition")


def language_model(settings: Settings) -> str | None:
    argument = _traits(settings).language_model
    return str(settings.model_args[argument]) if argument else None


def has_tower(settings: Settings) -> bool:
    return _traits(settings).has_tower


def is_served(settings: Settings) -> bool:
    return _traits(settings).served


def asks_in_chat(settings: Settings) -> bool:
    return has_tower(settings) or is_served(settings)


def reads_titles(settings: Settings) -> bool:
    return (has_tower(settings) or is_served(settings)) and bool(settings.model_args["title"])


def retrieves(settings: Settings) -> bool:
    return _traits(settings).retrieves


def samples(settings: Settings) -> bool:
    return settings.decoding not in (None, "beam")


def chooses(settings: Settings) -> bool:
    """Among several samples."""
    return settings.decoding in ("consensus", RERANK)


def fits_search(settings: Settings) -> bool:
    return retrieves(settings) or AUTO in (settings.min_words, settings.no_repeat)


def _can_quote(settings: Settings) -> bool:
    return "examples" in _traits(settings).needs


def _traits(settings: Settings) -> Traits:
    """A stored run may be that of a plugin which this process has not loaded yet."""
    return GENERATORS.get(settings.model, Traits(None))


def restated(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """A trained run's settings with other keys. Unlike a study, it is refused a key that it would ignore."""
    if not writes_text(settings):
        return replace(settings, **{key: each for key, each in changes.items() if key not in SEARCH_KEYS})
    if changes.get("quote") and not _can_quote(settings):
        raise InputError(
            f"quote needs a run of model=pretrained, and this is {settings.model}. Leave it out."
        )
    asked = [key for key in SEARCH_KEYS if key in changes and key != "quote"]
    if asked and retrieves(settings):
        raise InputError(f"{asked[0]} has no meaning for model=retrieval, which copies steps. Leave it out.")
    if asked and is_served(settings):
        raise InputError(f"{asked[0]} has no meaning for model=api, whose server decodes. Leave it out.")
    if not asked:
        return replace(settings, **changes)
    own: dict[str, Any] = {"decoding": "beam" if changes.keys() & _BEAM_KEYS else settings.decoding}
    for key in ("samples", "top_p", *_BEAM_KEYS):
        if getattr(settings, key) is None:
            own[key] = _traits(settings).defaults.get(key, getattr(Settings, key))
    settings = replace(settings, **own | dict(changes))
    if unused := [key for key in _unused_in_decoding(settings) if key in changes]:
        raise InputError(
            f"{unused[0]} has no meaning for decoding={settings.decoding}. Leave one of them out."
        )
    return without(settings, *_unused_in_decoding(settings))


def resolve(given: Mapping[str, Any]) -> Settings:
    """Settings that are checked against each other, with None for those that the model ignores."""
    chosen = PRESETS.get(given.get("preset", ""), {}) | dict(given)
    traits = GENERATORS[chosen.get("model", Settings.model)]
    if traits.has_tower and chosen.get("epochs") == 0:
        chosen |= {key: each for key, each in _FOR_ZERO_SHOT.items() if chosen.get(key) is None}
    settings = Settings(**{key: value for key, value in chosen.items() if not key.startswith(ARGUMENT)})
    defaults: dict[str, Any] = dict(zip(LAMBDAS, traits.lambdas, strict=True))
    defaults["use_materials"] = bool(
        traits.reads_materials or (not traits.retrieves and (settings.variant != "original" or settings.copy))
    )
    # A quarter of the width learns as quickly at four times the rate.
    defaults["lr"] = 0.004 if settings.size == "tiny" else 0.001
    defaults |= given_by_size(settings)
    own = (_FOR_A_SMALL_CORPUS if settings.preset == SMALL_CORPUS else {}) | dict(traits.defaults)
    if given.keys() & _BEAM_KEYS:
        own["decoding"] = "beam"
    defaults |= {key: each for key, each in own.items() if key != "patience" or key not in given}
    defaults["model_args"] = {key: chosen.get(ARGUMENT + key, each) for key, each in traits.arguments.items()}
    settings = replace(settings, **{key: value for key, value in defaults.items() if chosen.get(key) is None})
    if traits.served and settings.select == "loss":  # a server gives none
        settings = replace(settings, select=IN_PLACE_OF_THE_LOSS)
    if traits.retrieves or traits.served:  # neither has a decoder of ours, or is bound to our words
        settings = replace(settings, epochs=0, photo_features="raw")
        settings = without(settings, "variant", "patience", "min_count", "copy", *SEARCH_KEYS)
    _check_together(settings)
    if has_tower(settings) and not settings.epochs:  # no adapter, and no encoder that would have to learn
        settings = replace(
            without(settings, "variant", "patience"), model_args=settings.model_args | {"rank": 0}
        )
    if language_model(settings):  # it spells any word from pieces, and has the materials in its prompt
        settings = without(settings, "min_count", "copy")
    if not _can_quote(settings):
        settings = without(settings, "quote")
    if not reads_vectors(settings.model, settings.variant or "original"):  # it has no layers of ours
        settings = without(settings, "width", "dropout")
    if not settings.epochs:
        settings = without(settings, "weight_decay", "label_smoothing", "clip")
    return without(settings, *_ignored(settings), *_unused_in_decoding(settings))


def given_by_size(settings: Settings) -> dict[str, Any]:
    usual = usual_size(settings.model, settings.size)
    return {"width": usual.width, "dropout": usual.dropout}


def without(settings: Settings, *keys: str) -> Settings:
    nothing: dict[str, Any] = dict.fromkeys(keys)
    return replace(settings, **nothing)


def _unused_in_decoding(settings: Settings) -> tuple[str, ...]:
    if not samples(settings):
        return ("samples", "top_p")
    return _BEAM_KEYS if chooses(settings) else (*_BEAM_KEYS, "samples")


def _ignored(settings: Settings) -> tuple[str, ...]:
    if not writes_text(settings):
        return ("variant", "tau", "forget_gate", "copy", "label_smoothing", *SEARCH_KEYS, *LAMBDAS)
    if not has_tree(settings):
        return ("trees", "labeled_ratio", "tau", "forget_gate", *LAMBDAS)
    return ("lambda_tc", "lambda_s2i") if settings.variant == "half" else ()


def _check_together(settings: Settings) -> None:
    if not (settings.epochs or has_tower(settings) or retrieves(settings) or is_served(settings)):
        raise InputError(
            f"epochs is 0, but model={settings.model} writes nothing until it is trained. Give it 1 or more, "
            "or use model=vlm."
        )
    if has_tower(settings):
        _check_vlm(settings)
    if is_served(settings):
        _check_api(settings)
    if asks_in_chat(settings):
        _check_prompt(settings)
    if settings.batch_size < settings.workers:
        raise InputError(
            f"batch_size is {settings.batch_size}, which {settings.workers} workers cannot share. "
            "Raise batch_size or lower workers."
        )
    if settings.workers > 1 and settings.gpus is not None and 0 < settings.gpus < 1:
        raise InputError(
            f"gpus is {settings.gpus}, but one trial's workers cannot share a GPU. Set gpus=1 or workers=1."
        )
    if settings.copy and not settings.use_materials:
        raise InputError("copy is true, but use_materials is false, so there is nothing to copy. Change one.")
    selects_tree = settings.select.startswith("tree_")
    if selects_tree and not has_tree(settings):
        raise InputError(
            f"select is {settings.select}, but variant={settings.variant} predicts no tree. "
            "Use variant=half or full (in a study also baseline=null), or select=loss."
        )
    if settings.select == "tree_materials" and not settings.use_materials:
        raise InputError("select is tree_materials, but use_materials is false. Use select=tree_steps.")
    if settings.select != "loss" and not selects_tree and not writes_text(settings):
        raise InputError(
            f"select is {settings.select}, but {settings.model} writes no text. Use loss or tree_total, "
            "or leave it out of space.model."
        )


def _check_prompt(settings: Settings) -> None:
    if int(settings.model_args["shots"]) > _MOST_SHOTS:
        raise InputError(f"model_args.shots is {settings.model_args['shots']}; give up to {_MOST_SHOTS}.")
    prompt = str(settings.model_args["prompt"])
    if len(prompt) > _LONGEST_PROMPT or prompt.encode(errors="replace").decode() != prompt:
        raise InputError(f"model_args.prompt: give a text in UTF-8 of up to {_LONGEST_PROMPT:,} characters.")


def _check_resolution(settings: Settings, whose: str) -> None:
    resolution = int(settings.model_args["resolution"])
    if resolution and resolution not in _RESOLUTIONS:
        raise InputError(
            f"model_args.resolution is {resolution}; give {_RESOLUTIONS[0]} to {_RESOLUTIONS[-1]:,} pixels, "
            f"or 0 for the {whose}'s own."
        )


def _check_api(settings: Settings) -> None:
    _check_resolution(settings, "photo")
    if not settings.model_args["max_tokens"]:
        raise InputError("model_args.max_tokens is 0; give the most tokens for an answer, such as 1024.")
    if settings.select.startswith("tree_"):
        raise InputError(f"select is {settings.select}, but model=api predicts no tree. Leave select out.")


def _check_vlm(settings: Settings) -> None:
    _check_resolution(settings, "model")
    if int(settings.model_args["rank"]) > _HIGHEST_RANK:
        raise InputError(f"model_args.rank is {settings.model_args['rank']}; give up to {_HIGHEST_RANK:,}.")
    if settings.epochs and not settings.model_args["rank"] and settings.variant == "original":
        raise InputError("model_args.rank is 0, which leaves nothing to train. Raise it, or give epochs=0.")
    if not settings.epochs and settings.select.startswith("tree_"):
        raise InputError(f"select is {settings.select}, but with epochs=0 there is no tree. Use select=loss.")


def departures(settings: Settings) -> list[str]:
    """Where a trial differs from its preset's paper. The choice of generator is no departure."""
    paper = PRESETS.get(settings.preset or "")
    if paper is None:
        return []
    traits = GENERATORS[settings.model]
    expected = paper | {"model": settings.model, "weight_decay": 0.0, "label_smoothing": 0.0}
    if settings.size == paper["size"]:
        expected |= given_by_size(settings)
    if settings.preset == "chandu":
        expected |= {"select": CHANDU_SELECT, "clip": Settings.clip}
    if traits.paper == settings.preset == "nishimura":
        expected |= dict(zip(LAMBDAS, traits.lambdas, strict=True))
    elif traits.paper != settings.preset:
        expected["model"] = "its own generators"
    return [
        f"{key}={actual} (the paper: {'no limit' if value is None else value})"
        for key, value in expected.items()
        if (actual := getattr(settings, key)) != value and (actual is not None or key == "max_steps")
    ]


def keys_that_give(settings: Settings) -> dict[str, Any]:
    """The reverse of `resolve`: what a user has to name to get these settings."""
    usual = resolve({"model": settings.model}).flat() | given_by_size(settings)
    # These follow from other keys unless they are named.
    always = ["model", "use_materials", "lr"]
    if has_tower(settings):
        always += ["precision", *(() if settings.epochs else _FOR_ZERO_SHOT)]
    return {
        key: value
        for key, value in without(settings, "preset", "gpus").flat().items()
        if (value is not None or key == "patience") and (key in always or value != _default(key, usual))
    }


def _default(key: str, usual: Mapping[str, Any]) -> Any:
    return getattr(Settings, key, None) if usual[key] is None else usual[key]


def about_length(settings: Settings, longest: int) -> list[str]:
    if not isinstance(settings.min_words, int) or settings.min_words <= longest:
        return []
    return [
        f"min_words is {settings.min_words}, but this model ends every step after {longest} words, the "
        "length that 99% of its training steps keep to."
    ]
