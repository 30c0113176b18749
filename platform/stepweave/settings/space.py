"""The values that a study tries for each searched key."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

from stepweave.errors import InputError
from stepweave.settings.schema import OPTIONS, SETTINGS, is_setting, likely_key, read_value
from stepweave.settings.values import FLAG, Value, shown

SPACE = "space."
MAX_GRID = 10_000

# Each value of these is prepared or reserved before the first trial starts, so they must be listed.
SET_UP_FIRST = (
    *("preset", "model", "variant", "use_materials", "encoder", "weights", "photo_features"),
    *("tokenizer", "min_count", "precision", "workers", "cpus", "gpus"),
    *("model_args.lm", "model_args.name", "model_args.resolution"),
)


@dataclass(frozen=True)
class Range:
    low: int | float  # both are ints for a key that takes whole numbers
    high: int | float
    log: bool = False


Space = dict[str, list[Value] | Range]


def searched(keys: Mapping[str, Any]) -> dict[str, Any]:
    """The raw values of a job's `space.` keys. With `space.lr=null`, lr is not searched."""
    given = {key: raw for key, raw in keys.items() if key.startswith(SPACE) and raw is not None}
    return {key.removeprefix(SPACE): raw for key, raw in given.items()}


def read_space(raw: dict[str, Any]) -> Space:
    return {key: _read_dimension(key, each) for key, each in raw.items()}


def grid_size(space: Space) -> float:
    return math.prod(math.inf if isinstance(each, Range) else len(each) for each in space.values())


def covering_points(space: Space, sampled: bool) -> list[dict[str, Value]]:
    """The whole grid. Of a sampled space, each way to set up, with each value or end of every other key."""
    ends: dict[str, list[Value]] = {
        key: [each.low, each.high] if isinstance(each, Range) else each for key, each in space.items()
    }
    crossed = {
        key: values if key in SET_UP_FIRST or not sampled else values[:1] for key, values in ends.items()
    }
    others = [{key: value} for key, values in ends.items() for value in values[len(crossed[key]) :]]
    points = (dict(zip(crossed, point, strict=True)) for point in product(*crossed.values()))
    return [point | other for point in points for other in [{}, *others]]


def space_to_json(space: Space) -> dict[str, Any]:
    return {key: asdict(each) if isinstance(each, Range) else each for key, each in space.items()}


def require_searchable(key: str) -> None:
    label = f"space.{key}"
    if key in ("seed", "seeds"):
        raise InputError(f"{label}: a seed is repeated over, never chosen. Give seeds=[0,1,2].")
    if key == "select":
        raise InputError(f"{label}: all settings of a study are ranked by one figure. Give select one value.")
    if key == "hide_step":
        raise InputError(f"{label}: one trial is scored with every position hidden. Give hide_step=each.")
    if key in OPTIONS:
        raise InputError(
            f"{label}: a study has one {key}, and cannot search it. Run a study for each value"
            + (", as scores on different corpora cannot be ranked." if key == "corpus" else ".")
        )
    if not is_setting(key):
        raise InputError(
            f"{label}: {key} is not a setting that a study can search.{likely_key(key, SETTINGS)}"
        )


def _read_dimension(key: str, raw: Any) -> list[Value] | Range:
    label = f"space.{key}"
    require_searchable(key)
    if isinstance(raw, dict):
        return _read_range(key, raw, label)
    if not isinstance(raw, list) or not raw:
        raise InputError(f"{label} is {shown(raw)}; give a list in brackets, as in '{label}=[a,b]'.")
    choices = [read_value(key, each, f"A value of {label}") for each in raw]
    if len(set(choices)) < len(choices):
        raise InputError(f"{label} has the same value twice in {raw}. List each once.")
    return choices


def _read_range(key: str, raw: dict[str, Any], label: str) -> Range:
    if not {"low", "high"} <= raw.keys() <= {"low", "high", "log"}:
        example = f"'{label}={{low:0.001,high:0.1,log:true}}'"
        raise InputError(f"{label} is {shown(raw)}; a range has low, high and perhaps log, as in {example}.")
    low, high = (read_value(key, raw[end], f"{label}.{end}") for end in ("low", "high"))
    log = FLAG.read(raw.get("log", False), f"{label}.log")
    if key in SET_UP_FIRST or not all(type(end) in (int, float) for end in (low, high)):
        raise InputError(f"{label} cannot be a range. List its values, as in '{label}=[a,b]'.")
    if low >= high or (log and low <= 0):
        raise InputError(f"{label} runs from {low} to {high}; low must be below high, and above 0 with log.")
    return Range(low, high, log)
