"""The kinds of value that a setting can take. pydantic checks them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any

from stepweave.errors import InputError

Value = str | int | float | bool | None

ANNEAL = "anneal"
AUTO = "auto"
EACH = "each"
DOMAIN = "domain"


@dataclass(frozen=True)
class Allowed:
    """The values of one key: `words` as they are, and whatever pydantic can read as `kind`."""

    wording: str  # completes "give …"
    kind: Any = None
    limits: Mapping[str, Any] = field(default_factory=dict)  # arguments of `pydantic.Field`
    before: Callable[[Any], Any] = lambda raw: raw
    after: Callable[[Any], Any] = lambda value: value
    words: Collection[str] = ()
    is_text: bool = False  # a path or a name stays as it was typed, whatever it looks like

    def read(self, raw: Any, label: str) -> Any:
        try:
            return self.check(raw)
        except (ValueError, ArithmeticError):
            wanted = self.wording.format(words=", ".join(self.words))
            raise InputError(f"{label} is {shown(raw)}; give {wanted}.") from None

    def check(self, raw: Any) -> Any:
        """Raises ValueError for any other value."""
        if isinstance(raw, str) and raw in self.words:
            return raw
        if self.kind is None:
            raise ValueError(raw)
        return self.after(self._adapter.validate_python(self.before(raw)))

    @cached_property
    def _adapter(self) -> Any:
        from pydantic import Field, TypeAdapter  # `python -m tests.gpu` uses `Settings` without pydantic

        limited: Any = Annotated[self.kind, Field(**self.limits)]
        return TypeAdapter(limited)


def one_of(words: Collection[str]) -> Allowed:
    """`words` may grow, as plugins are loaded."""
    return Allowed("one of {words}", words=words)


def either(word: str, allowed: Allowed) -> Allowed:
    return replace(allowed, wording=f"{allowed.wording}, or {word}", words=(word,))


def whole(low: int, high: int = 1_000_000) -> Allowed:
    return Allowed(f"a whole number from {low} to {high:,}", int, {"ge": low, "le": high}, _as_number)


def number(wording: str, **limits: float) -> Allowed:
    return Allowed(wording, float, {"allow_inf_nan": False, **limits}, _as_number)


def between(low: float, high: float) -> Allowed:
    return number(f"a number from {low} to {high}, such as 1", ge=low, le=high)


def several(item: Allowed, wording: str, after: Callable[[list[Any]], Any] = tuple) -> Allowed:
    """A list, for which one value may stand."""

    def read_each(raw: Any) -> list[Any]:
        return list(map(item.check, raw if isinstance(raw, list) else [raw]))

    return Allowed(wording, list, before=read_each, after=after, is_text=item.is_text)


def _as_number(raw: Any) -> float:
    """Through its text, so that True is no number and numpy's float32(0.1) is 0.1."""
    return float(Fraction(text) if "/" in (text := str(raw)) else text)


def _as_text(raw: Any) -> str:
    if type(raw) is bool or not isinstance(raw, str | int) or not str(raw).strip():
        raise ValueError(raw)
    return str(raw)


def _only_if(holds: Callable[[Any], bool]) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not holds(value):
            raise ValueError(value)
        return value

    return check


FLAG = Allowed("true or false", bool)
TEXT = Allowed("one path or name", Any, before=_as_text, is_text=True)
TEXT_OR_NULL = replace(TEXT, before=lambda raw: None if raw in (None, "null") else _as_text(raw))
PATHS = several(TEXT, "a file, or a list of files in brackets")
RUN_NAME = replace(
    TEXT,
    wording="a name of up to 250 characters, other than `last`, which stands for the latest run",
    after=_only_if(lambda name: len(name) <= 250 and name != "last"),
)
SCHEDULE = Allowed(
    "the number of photos to hide, such as 1, or a schedule such as 0-1-2-2",
    str,
    {"pattern": r"^[0-9]{1,3}(-[0-9]{1,3})*$"},
    before=str,
    after=lambda text: "-".join(str(int(count)) for count in text.split("-")),
)
SEED = whole(0, 2**31 - 1)
SEEDS = Allowed(
    "a list of different whole numbers, such as [0,1,2]",
    tuple,
    {"min_length": 1},
    before=lambda raw: list(map(SEED.check, raw)) if isinstance(raw, list) else None,
    after=_only_if(lambda seeds: len(set(seeds)) == len(seeds)),
)
POSITIVE = number("a number above 0", gt=0)
WEIGHT = number("a number from 0 up, such as 0.01", ge=0)
SHARE = number("a share from 0 to 1, such as 0.25 or 1/4", ge=0, le=1)
DECAY = number("a number from 0 to just under 1, such as 0.9", ge=0, lt=1)
PROBABILITY = replace(DECAY, wording="a number from 0 to just under 1, such as 0.1")
GPU_SHARE = replace(
    number("0, 1, or a share of one GPU such as 0.25", ge=0, le=1),
    after=_only_if(lambda share: not 0 < share < 0.001),
)


def nearest(word: str, known: Collection[str]) -> str:
    """A question that names the likely word, or nothing."""
    matches = get_close_matches(word.lower(), known, n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


def shown(raw: Any) -> str:
    """A wrong value, short enough for a message."""
    try:
        text = "null" if raw is None else repr(raw)
    except ValueError:  # Python refuses to print an int of over 4,300 digits
        return "thousands of digits long"
    return text if len(text) <= 200 else f"{text[:40]}…"
