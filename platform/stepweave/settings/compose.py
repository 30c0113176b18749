"""Hydra composes a job's YAML and parses its `key=value` arguments. Only plain values leave this file."""

import tempfile
import warnings
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from stepweave.errors import InputError
from stepweave.settings import values
from stepweave.settings.job_file import names_a_path, read_job_file, takes_text
from stepweave.settings.space import require_searchable
from stepweave.storage import DiskLocation

_OWN_SPACE = "_space"

# A wheel carries the YAML inside the package; a checkout has it at its root.
_PACKAGE = Path(__file__).resolve().parents[1]
_BUNDLED = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parents[1]


def bundled_jobs() -> list[str]:
    return sorted(file.stem for file in (_BUNDLED / "jobs").glob("*.yaml"))


def compose_job(job: str) -> dict[str, Any]:
    """The keys of a bundled job, or of the user's file on top of the jobs that its `defaults` name."""
    if job in bundled_jobs():
        own: dict[str, Any] = {"defaults": [job]}
    elif (file := DiskLocation.resolve(job).path).is_file():
        own = read_job_file(file)
    else:
        raise InputError(
            f"There is no job or file named {job!r}.{values.nearest(job, bundled_jobs())} "
            f"Give a YAML file, or one of {', '.join(bundled_jobs())}."
        )
    defaults = own.get("defaults", [])
    if not isinstance(defaults, list):
        raise InputError(f"{job}: defaults is {defaults!r}; give a list, as in defaults: [temperature].")
    if "_self_" not in defaults:
        own["defaults"] = [*defaults, "_self_"]
    # Hydra would merge a key's range with the base job's, field by field. Here each key's values replace.
    own = flattened(own)
    flat = {key.removeprefix("space."): own.pop(key) for key in list(own) if key.startswith("space.")}
    nested = own.pop("space", None) or {}
    if not isinstance(nested, dict):
        raise InputError(
            f"{job}: space is {nested!r}; give each searched key its values, as in lr: [0.1, 1]."
        )
    if twice := nested.keys() & flat.keys():
        raise InputError(f"{job}: {min(twice)} is under space, and also space.{min(twice)}. Keep one.")
    own[_OWN_SPACE] = flattened(nested) | flat
    own["hydra"] = {"searchpath": [f"file://{_BUNDLED / 'jobs'}", f"file://{_BUNDLED}"]}

    # Hydra finds files by folder and ending, and reads only UTF-8: it gets a clean copy.
    # In that, all text is quoted, so that Hydra finds no number in it.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        (Path(folder) / "_job.yaml").write_text(yaml.safe_dump(own, sort_keys=False, default_style='"'))
        try:
            with initialize_config_dir(folder, version_base="1.3"):
                composed: Any = OmegaConf.to_container(compose("_job"), resolve=True, throw_on_missing=True)
        except MissingConfigException as error:
            raise InputError(
                f"{job}: defaults names {error.missing_cfg_file!r}; choose from {', '.join(bundled_jobs())}."
            ) from None
        except (HydraException, OmegaConfBaseException, ValueError, TypeError) as error:
            raise InputError(f"{job}: {str(error.__cause__ or error).splitlines()[0]}") from None
    searched = composed.pop(_OWN_SPACE)
    composed["space"] = laid_over(composed.get("space") or {}, own.keys(), searched)
    return dict(composed)


def flattened(keys: Mapping[str, Any]) -> dict[str, Any]:
    """With `model_args: {rank: 4}` as `model_args.rank: 4`."""
    if not isinstance(nested := keys.get("model_args", {}), dict):
        raise InputError(f"model_args is {nested!r}; give each its own key, as in model_args.rank=8.")
    others = {key: raw for key, raw in keys.items() if key != "model_args"}
    return {f"model_args.{key}": raw for key, raw in nested.items()} | others


def laid_over(space: Mapping[str, Any], named: Set[str], searched: Mapping[str, Any]) -> dict[str, Any]:
    """A space under a file's or a command's keys. A value given for a searched key pins it."""
    for key in (key for key, raw in searched.items() if raw is not None):
        require_searchable(str(key))
    if both := named & {key for key, raw in searched.items() if raw is not None}:
        key = min(both)
        raise InputError(f"Both {key} and space.{key} are given. Keep one: a value, or a list to search.")
    return {key: raw for key, raw in space.items() if key not in named} | dict(searched)


def parse_arguments(arguments: Sequence[str]) -> dict[str, Any]:
    parser = OverridesParser.create()
    parsed: dict[str, Any] = {}
    for argument in arguments:
        key, equals, raw = argument.lstrip("+").partition("=")
        if not equals or not key:
            raise InputError(f"{argument!r} is not key=value. Put no spaces around =, and quote lists.")
        if key in ("plugins", "predictions"):  # Hydra's grammar has no room for every file's name
            parsed[key] = [
                name.strip(" '\"") for name in raw.removeprefix("[").removesuffix("]").split(",") if name
            ]
            continue
        if takes_text(key):
            parsed[key] = None if raw == "null" and not names_a_path(key, raw) else raw
            continue
        try:
            override = parser.parse_overrides([f"key={raw}"])[0]
        except (HydraException, RecursionError):
            override = None
        if override is None or override.is_sweep_override():
            raise InputError(f"{key}: cannot read {raw!r}. {_how_to_list(key)}")
        parsed[key] = override.value()
    return parsed


def _how_to_list(key: str) -> str:
    if key in ("seed", "seeds"):
        return "Give one seed, or for a study a quoted list, as in 'seeds=[0,1]'."
    return f"Give one value, or for a study a quoted list such as 'space.{key.removeprefix('space.')}=[a,b]'."
