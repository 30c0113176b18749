"""What a format's reader hands on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class PhotoName:
    """A photo that a data set knows by its file name alone, in whichever folder it lies."""

    stems: tuple[str, ...]  # the first that exists is taken
    url: str | None = None  # for when none does


@dataclass(frozen=True)
class Draft:
    """A line of the corpus, unchecked. A step's `image` is still the source's path, URL or PhotoName.

    A Path is a photo that the reader has taken out of the source's own file.
    """

    record: dict[str, Any]
    file: Path  # paths start from its folder
    place: str  # where a person finds it in the source
    parts: Sequence[str] = ()  # procedures that have a part in common get one group


class Unreadable(Exception):
    """A file or procedure that cannot be used. The message is the cause and the way out."""
