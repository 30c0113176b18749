"""Readers for the value of one setting. Each raises ValueError with what it would have accepted."""

import math
import re
from collections.abc import Callable, Collection
from difflib import get_close_matches
from fractions import Fraction
from typing import Any

Value = str | int | float | bool | None
Reader = Callable[[Any], Any]

ANNEAL = "anneal"
EACH = "each"
DOMAIN = "domain"


def nearest(word: str, known: Collection[str]) -> str:
    """A question that names the likely word, or nothing."""
    matches = get_close_matches(word.lower(), known, n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


def one_of(names: Collection[str]) -> Reader:
    def read(raw: Any) -> str:
        if not isinstance(raw, str) or raw not in names:
            raise ValueError(f"one of {', '.join(names)}")
        return raw

    return read


def whole(low: int, high: int = 1_000_000) -> Reader:
    def read(raw: Any) -> int:
        number = _as_number(raw)
        if not (low <= number <= high and number == int(number)):
            raise ValueError(f"a whole number from {low} to {high:,}")
        return int(number)

    return read


def number(accepts: Callable[[float], bool], wanted: str) -> Reader:
    def read(raw: Any) -> float:
        if not (math.isfinite(value := _as_number(raw)) and accepts(value)):
            raise ValueError(wanted)
        return value

    return read


def either(word: str, reader: Reader) -> Reader:
    def read(raw: Any) -> Any:
        try:
            return word if raw == word else reader(raw)
        except ValueError as wanted:
            raise ValueError(f"{wanted}, or {word}") from None

    return read


def flag(raw: Any) -> bool:
    if str(raw).lower() not in ("true", "false"):
        raise ValueError("true or false")
    return str(raw).lower() == "true"


def text(raw: Any) -> str:
    if isinstance(raw, bool) or not isinstance(raw, str | int) or not str(raw).strip():
        raise ValueError("one path or name")
    return str(raw)


def job_name(raw: Any) -> str:
    if len(name := text(raw)) > 250 or name == "last":
        raise ValueError("a name of up to 250 characters, other than `last`, which stands for the latest run")
    return name


def paths(raw: Any) -> tuple[str, ...]:
    try:
        return tuple(map(text, raw if isinstance(raw, list) else [raw]))
    except ValueError:
        raise ValueError("a file, or a list of files in brackets") from None


def schedule(raw: Any) -> str:
    if not re.fullmatch(r"[0-9]{1,3}(-[0-9]{1,3})*", str(raw)):
        raise ValueError("the number of photos to hide, such as 1, or a schedule such as 0-1-2-2")
    return "-".join(str(int(count)) for count in str(raw).split("-"))


def seed_list(raw: Any) -> tuple[int, ...]:
    try:
        if isinstance(raw, list) and raw and len(set(seeds := [seed(each) for each in raw])) == len(seeds):
            return tuple(seeds)
    except ValueError:
        pass
    raise ValueError("a list of different whole numbers, such as [0,1,2]")


seed = whole(0, 2**31 - 1)
finite = number(lambda _: True, "a number")
positive = number(lambda value: value > 0, "a number above 0")
weight = number(lambda value: value >= 0, "a number from 0 up, such as 0.01")
share = number(lambda value: 0 <= value <= 1, "a share from 0 to 1, such as 0.25 or 1/4")
exponent = number(lambda value: 0 <= value <= 5, "a number from 0 to 5, such as 1")
guidance = number(lambda value: 0 <= value <= 100, "a number from 0 to 100, such as 1")
decay = number(lambda value: 0 <= value < 1, "a number from 0 to just under 1, such as 0.9")
gpu_share = number(
    lambda value: value == 0 or 0.001 <= value <= 1, "0, 1, or a share of one GPU such as 0.25"
)


def _as_number(raw: Any) -> float:
    """NaN, which is in no range, for what is not a number."""
    try:
        return float(Fraction(raw)) if isinstance(raw, str) and "/" in raw else float(str(raw))
    except (ValueError, ArithmeticError):
        return math.nan
