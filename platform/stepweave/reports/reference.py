"""The row that others are tested against. No test score has a say in it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from stepweave.errors import InputError
from stepweave.keys import GENERATOR_VERSIONS
from stepweave.reports.labels import value_name
from stepweave.reports.rows import Row
from stepweave.runs.selectors import spelled, typed_pairs
from stepweave.settings.schema import read_value
from stepweave.settings.values import Value, shown

_SHOWN = 30  # choices, in a message


def find_reference(typed: str, rows: Mapping[str, Mapping[str, Value]]) -> str:
    """`rows` has all settings of each row, by its name. `typed` is a name, or enough of `key=value,…`."""
    pairs = sorted(typed_pairs(typed))
    found = [name for name in rows if sorted(typed_pairs(name)) == pairs] or [
        name
        for name, settings in rows.items()
        if all(_is_typed_as(key, settings.get(key), text) for key, text in pairs)
    ]
    if len(found) == 1:
        return found[0]
    choices = found or list(rows)
    more = f"\n  and {len(choices) - _SHOWN:,} more" if choices[_SHOWN:] else ""
    listed = "".join(f"\n  {name}" for name in choices[:_SHOWN])
    fault = "several rows" if found else "no row"
    raise InputError(f"reference is {shown(typed)}, which matches {fault}. Give one of:{listed}{more}")


def generator_named(typed: str, models: Iterable[Value]) -> dict[str, Value] | None:
    """`model=NAME` alone stands for that generator's best setting, if the study searches generators."""
    return next(({"model": each} for each in models if typed_pairs(typed) == [("model", each)]), None)


def setting_name(params: Mapping[str, Value]) -> str:
    return spelled({key: value for key, value in params.items() if value is not None})


def _is_typed_as(key: str, value: Value, text: str) -> bool:
    """The plugins that would make a stored run's values valid may not be loaded, so the text comes first."""
    if value is None:
        return False
    with suppress(InputError):
        return text in (str(value), value_name(key, value)) or read_value(key, text) == value
    return False


def bundled_rivals(rows: Sequence[Row]) -> list[Row]:
    """Beside a plugin's generator: the rows of the first bundled one, which writes text if any does."""
    bundled = [row for row in rows if row.effective.get("model") in GENERATOR_VERSIONS]
    if not bundled or all(row.params.get("model") in (None, *GENERATOR_VERSIONS) for row in rows):
        return []
    first = min(bundled, key=lambda row: row.tree_only)
    return [row for row in bundled if row.effective["model"] == first.effective["model"]]


def plain_peer(row: Row, rows: Sequence[Row]) -> Row:
    """The same generator without the idea that the study tries. It may be the row itself."""
    peers = [each for each in rows if each.group == row.group]
    by_preference = [
        *(each for each in rows if each.baseline and each.params.get("model") == row.params.get("model")),
        *(each for each in peers if each.params.get("variant") == "original"),
        # An ablation's tree table has no original, and this is the paper's baseline there.
        *(each for each in rows if each.tree_only and "variant" in row.params),
        *(each for each in peers if each.params.get("infill") == "0"),
        *(each for each in peers if each.finished),
    ]
    return by_preference[0] if by_preference else row
