"""A whole job, checked: what to do, with which settings, over which space."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stepweave.errors import InputError
from stepweave.plugins import use_plugins
from stepweave.settings.compose import compose_job, flattened, laid_over
from stepweave.settings.schema import (
    ARGUMENT,
    KEYS,
    OPTIONS,
    PLACEMENT_KEYS,
    SEARCH_KEYS,
    SETTINGS,
    Options,
    Settings,
    command_line,
    is_setting,
    likely_key,
    meaning_of,
    read_value,
)
from stepweave.settings.space import MAX_GRID, SPACE, Range, Space, grid_size, read_space, searched
from stepweave.settings.values import one_of
from stepweave.storage import parse_location

_COMMON = {"name", "workspace", "max_parallel", "ray_train", "plugins"}
_SCORING = {"metrics", "meaning_model", "grounding_model", "score_by", "tagger"}
_RESOURCES = {"workers", "cpus", "gpus"}
_VIEWS = {"hide_step", "swap_photos"}
_TRAINING = {*SETTINGS, *_COMMON, *_SCORING, *_VIEWS, "corpus", "folds", "allow_leaks"}
# The keys that each kind of job takes, and those that it cannot do without.
_KINDS: dict[str, tuple[set[str], str]] = {
    "prepare": (_TRAINING, "corpus"),
    "train": (_TRAINING | {"seeds"}, "corpus"),
    "study": (_TRAINING | {"seeds", "baseline", "reference", "prune", "trials", "minutes"}, "corpus"),
    "evaluate": (
        _COMMON | _SCORING | _VIEWS | {"run", "corpus", "allow_leaks", *SEARCH_KEYS, *_RESOURCES},
        "run",
    ),
    "generate": (_COMMON - {"plugins", "ray_train"} | {"run", "corpus", *SEARCH_KEYS, "gpus"}, "run corpus"),
    "tagger": ({"name", "workspace", "data", "tokenizer"}, "data"),
}
# `evaluate` has a second form. The encoder is that of the floor `nearest_photo`.
_OUTSIDE = "evaluate with predictions"
_FORMS = _KINDS | {
    _OUTSIDE: (
        _COMMON
        | _SCORING
        | {"predictions", "reads", "corpus", "folds", "allow_leaks"}
        | {"tokenizer", "min_count", "encoder", "weights", "gpus"},
        "corpus",
    )
}


@dataclass(frozen=True)
class Job:
    name: str
    kind: str  # prepare, train, evaluate, generate, study or tagger
    options: Options
    given: dict[str, Any]  # the settings that were named; `defaults.resolve` fills in the rest for each trial
    space: Space
    command: str = ""  # as the user would type it again, without the keys that say where it runs
    again: str = ""  # the one that resumes it, but for its workspace
    folder: str = ""  # in which it was typed

    @property
    def is_sampled(self) -> bool:
        return self.options.trials is not None or self.options.minutes is not None


def load_job(job: str, overrides: Mapping[str, Any]) -> Job:
    """`job` is a bundled name or a YAML file. `overrides` has keys such as `lr` and `space.lr`."""
    overrides = flattened(overrides)
    everything = laid_over(compose_job(job), overrides)
    space = searched(everything)
    keys = {key: raw for key, raw in everything.items() if not key.startswith(SPACE)}
    kind = one_of(_KINDS).read(keys.pop("job", "study" if space else "train"), f"{job}: job")
    _check_keys(job, _OUTSIDE if kind == "evaluate" and keys.get("predictions") else kind, keys, space)

    use_plugins(map(parse_location, read_value("plugins", keys.get("plugins", []))), only=True)
    read = {key: read_value(key, raw) for key, raw in keys.items()}
    if kind == "train" or (kind == "study" and "seed" in read):
        read.setdefault("seeds", (read.pop("seed", Settings.seed),))
    loaded = Job(
        name=Path(job).stem,
        kind=kind,
        options=Options(**{key: value for key, value in read.items() if key in OPTIONS}),
        given={key: value for key, value in read.items() if is_setting(key) and key not in space},
        space=read_space(space),
        command=command_line(job, {key: raw for key, raw in overrides.items() if key not in PLACEMENT_KEYS}),
        again=command_line(job, {key: raw for key, raw in overrides.items() if key != "workspace"}),
        folder=str(Path.cwd()),
    )
    if kind == "study":
        _check_study(loaded)
    if kind != "train":
        return loaded
    if loaded.options.folds or loaded.options.seeds[1:]:  # a study of one setting
        return replace(loaded, kind="study")
    return replace(loaded, given=loaded.given | {"seed": loaded.options.seeds[0]})


def _check_keys(job: str, kind: str, keys: Mapping[str, Any], space: Any) -> None:
    accepted, required = _FORMS[kind]
    for typed, raw in keys.items():
        if (key := "model_args" if typed.startswith(ARGUMENT) else typed) not in KEYS:
            hint = likely_key(key, accepted)
            raise InputError(f"{job}: there is no setting {key!r}.{hint} `stepweave run --keys` lists them.")
        if key not in accepted:
            takers = ", ".join(name for name, (taken, _) in _FORMS.items() if key in taken)
            raise InputError(f"{key} has no meaning for this job ({kind}), only for: {takers}. Leave it out.")
        if isinstance(raw, list) and key in SETTINGS and key != "seed":
            raise InputError(f"{typed} takes one value. To try several, give a study 'space.{typed}=[a,b]'.")
    if space and kind != "study":
        raise InputError(f"A {kind} job searches nothing. Leave out space, or give it to `train`.")
    for key in required.split():
        if keys.get(key) is None:
            raise InputError(f"{job} needs {key}=…  ({meaning_of(key)}).")


def _check_study(job: Job) -> None:
    if not job.space:
        raise InputError(
            f"{job.name} has no key left to search. Give one its values, as in 'space.lr=[0.001,0.01]', "
            "or run `train` for a single setting."
        )
    if job.is_sampled:
        return
    for key, each in job.space.items():
        if isinstance(each, Range):
            raise InputError(f"space.{key} is a range, which needs a budget. Give trials=20 or minutes=60.")
    if grid_size(job.space) > MAX_GRID:
        raise InputError(
            f"space is a grid of over {MAX_GRID:,} settings. Sample it instead, with trials=100."
        )
