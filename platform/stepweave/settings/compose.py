"""Hydra composes a job's YAML and parses its `key=value` arguments. Only plain values leave this file.

A job's keys are one flat mapping, spelt as on the command line: `lr`, `model_args.rank`, `space.lr`.
"""

import tempfile
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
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
from stepweave.settings.job_file import read_job_file, text_or_null
from stepweave.settings.schema import takes_text
from stepweave.settings.space import SPACE, require_searchable, searched
from stepweave.storage import DiskLocation

# What may be given as a mapping, with an example of one of its keys.
_GROUPS = {
    "space": "space.lr=[0.001,0.01]",
    "model_args": "model_args.rank=8",
    "space.model_args": "space.model_args.rank=[8,16]",
}
_SEEDS = {"seed", "seeds"}
_FILES = ("plugins", "predictions")  # Hydra's grammar has no room for every file's name
MAX_DEFAULTS = 20
MAX_PARSED = 2_000  # characters of one command that Hydra parses, which takes 0.2 ms for each

# A wheel carries the YAML inside the package; a checkout has it at its root.
_PACKAGE = Path(__file__).resolve().parents[1]
_BUNDLED = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parents[1]


def bundled_jobs() -> list[str]:
    return sorted(file.stem for file in (_BUNDLED / "jobs").glob("*.yaml"))


def compose_job(job: str) -> dict[str, Any]:
    """The keys of a bundled job, or of the user's file on top of the jobs that its `defaults` name."""
    if job in bundled_jobs():
        return dict(_bundled(job))
    if not (file := DiskLocation.resolve(job).path).is_file():
        raise InputError(
            f"There is no job or file named {job!r}.{values.nearest(job, bundled_jobs())} "
            f"Give a YAML file, or one of {', '.join(bundled_jobs())}."
        )
    return _composed(job, read_job_file(file))


@cache
def _bundled(job: str) -> dict[str, Any]:
    return _composed(job, {"defaults": [job]})


def _composed(job: str, own: dict[str, Any]) -> dict[str, Any]:
    defaults = own.get("defaults", [])
    if not isinstance(defaults, list) or len(defaults) > MAX_DEFAULTS:
        raise InputError(
            f"{job}: defaults is {values.shown(defaults)}; give a list of up to {MAX_DEFAULTS} jobs, as in "
            "defaults: [temperature]."
        )
    if "_self_" not in defaults:
        own["defaults"] = [*defaults, "_self_"]
    if own.get("space") is None:  # all its lines may be comments
        own["space"] = {}
    own = flattened(own)  # or Hydra would merge a key's range with the base job's, field by field
    own["hydra"] = {"searchpath": [f"file://{_BUNDLED / 'jobs'}", f"file://{_BUNDLED}"]}

    # Hydra finds files by folder and ending, and reads only UTF-8: it gets a clean copy.
    # In that, all text is quoted, so that Hydra finds no number in it.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        with DiskLocation(copy := Path(folder, "_job.yaml")).named_if_full():
            copy.write_text(yaml.safe_dump(own, sort_keys=False, default_style='"'))
        try:
            with initialize_config_dir(folder, version_base="1.3"):
                composed: Any = OmegaConf.to_container(compose("_job"), resolve=True, throw_on_missing=True)
        except MissingConfigException as error:
            raise InputError(
                f"{job}: defaults names {error.missing_cfg_file!r}; choose from {', '.join(bundled_jobs())}."
            ) from None
        except (HydraException, OmegaConfBaseException, ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{job}: {str(error.__cause__ or error).splitlines()[0]}") from None
    inherited = flattened({key: raw for key, raw in composed.items() if key not in own})
    return laid_over(inherited, {key: composed[key] for key in own if key in composed})


def flattened(keys: Mapping[str, Any]) -> dict[str, Any]:
    """With `space: {lr: [1, 2]}` as `space.lr: [1, 2]`, and so on."""
    flat: dict[str, Any] = {}
    for key, raw in keys.items():
        if key in _GROUPS and not isinstance(raw, dict):
            raise InputError(f"{key} is {values.shown(raw)}; give each its own key, as in {_GROUPS[key]}.")
        new = flattened({f"{key}.{name}": raw[name] for name in raw}) if key in _GROUPS else {key: raw}
        if twice := flat.keys() & new.keys():
            raise InputError(f"{min(twice)} is given twice. Keep one.")
        flat |= new
    return flat


def laid_over(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """A file's keys over its base job's, or a command's over both. A value for a searched key pins it."""
    for key in searched(above):
        require_searchable(key)
        if key in above:
            raise InputError(f"Both {key} and space.{key} are given. Keep one: a value, or a list to search.")
    if above.keys() >= _SEEDS:
        raise InputError("Both seed and seeds are given. Keep one, as in seed=3 or 'seeds=[0,1,2]'.")
    replaced = {SPACE + key for key in above} - above.keys() | (_SEEDS if _SEEDS & above.keys() else set())
    return {key: raw for key, raw in below.items() if key not in replaced} | dict(above)


def parse_arguments(arguments: Sequence[str]) -> dict[str, Any]:
    typed = {}
    for argument in arguments:
        key, equals, text = argument.lstrip("+").partition("=")
        if not equals or not key:
            raise InputError(f"{argument!r} is not key=value. Put no spaces around =, and quote lists.")
        typed[key] = text
    sizes = {key: len(f"{key}={text}") for key, text in typed.items() if not _is_plain(key, text)}
    if sum(sizes.values()) > MAX_PARSED:
        raise InputError(
            f"The command's numbers and lists have over {MAX_PARSED:,} characters, most of them in "
            f"{values.shown(max(sizes, key=sizes.__getitem__))}. Put them into a YAML file."
        )
    return {key: _parse_value(key, text) for key, text in typed.items()}


def _is_plain(key: str, text: str) -> bool:
    """A long value that is no list is a plugin's text, or a number that its key's own check refuses."""
    return key in _FILES or takes_text(key) or (len(text) > MAX_PARSED / 2 and text[0] not in "[{")


def _parse_value(key: str, text: str) -> Any:
    if key in _FILES:
        return [name.strip(" '\"") for name in text.removeprefix("[").removesuffix("]").split(",") if name]
    if _is_plain(key, text):
        return text_or_null(key, text) if text == "null" else text
    try:
        [override] = OverridesParser.create().parse_overrides([f"key={text}"])
        if not override.is_sweep_override():
            return override.value()
    except (HydraException, RecursionError):
        pass
    listed = "seeds=[0,1]" if key in _SEEDS else f"space.{key.removeprefix(SPACE)}=[a,b]"
    raise InputError(
        f"{key}: cannot read {values.shown(text)}. Give one value, or a quoted list as in '{listed}'."
    )
