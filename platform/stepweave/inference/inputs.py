"""What a user may give for a step: a photo, a ready vector, or nothing, with or without words to use."""

import io
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from stepweave.corpus import limits
from stepweave.corpus.photos import BadFile, read_file
from stepweave.errors import InputError
from stepweave.storage import DiskLocation

T = TypeVar("T")

MISSING = "_"
Photo = str | os.PathLike[str] | bytes | Image.Image | np.ndarray | Mapping[str, Any] | None


@dataclass(frozen=True)
class StepInput:
    name: str  # for messages
    file: bytes | None = None  # the content of an image or .npy file
    starts_with: str = ""
    contains: tuple[str, ...] = ()

    @property
    def is_vector(self) -> bool:
        return (self.file or b"").startswith(b"\x93NUMPY") or self.name.lower().endswith(".npy")

    @property
    def is_image(self) -> bool:
        return self.file is not None and not self.is_vector

    def decoded(self, decode: Callable[[bytes], T]) -> T:
        try:
            return decode(self.file or b"")
        except BadFile as reason:
            raise self.refusal(reason) from None

    def refusal(self, reason: object) -> InputError:
        # What a corpus's reader advises does not fit a list of photos.
        return InputError(
            f"{self.name}: {str(reason).partition('. ')[0].rstrip('.')}. Give another photo, or {MISSING} "
            "for a step without one."
        )


def read_steps(photos: Sequence[Photo]) -> list[StepInput]:
    if isinstance(photos, str | bytes | os.PathLike | Mapping | Image.Image):
        raise InputError("photos is one photo; give a list, with an entry for each step.")
    if not 0 < len(photos := list(photos)) <= limits.STEPS:
        raise InputError(f"There are {len(photos)} photos; give from 1 to {limits.STEPS}, one for each step.")
    return [_read_step(photo, f"photo {number}") for number, photo in enumerate(photos, start=1)]


def read_names(given: str | Sequence[str] | None, key: str) -> tuple[str, ...]:
    """A list of names, or one text with commas between them."""
    names = re.split("[,、，]", given) if isinstance(given, str) else [] if given is None else list(given)
    fit = all(isinstance(name, str) and len(name) <= limits.TEXT_CHARACTERS for name in names)
    if not fit or len(names) > limits.MATERIALS:
        raise InputError(
            f"{key}: give up to {limits.MATERIALS} texts of up to {limits.TEXT_CHARACTERS:,} characters each."
        )
    return tuple(filter(None, map(str.strip, names)))


def read_title(given: str | None) -> str | None:
    if given is not None and not (isinstance(given, str) and len(given) <= limits.TEXT_CHARACTERS):
        raise InputError(f"title: give a text of up to {limits.TEXT_CHARACTERS:,} characters.")
    return given


def _read_step(photo: Photo, name: str) -> StepInput:
    buffer = io.BytesIO()
    if photo is None or (isinstance(photo, str) and photo == MISSING):
        return StepInput(name)
    if isinstance(photo, Mapping):
        if photo.keys() - {"starts_with", "contains"} or not isinstance(photo.get("starts_with", ""), str):
            raise InputError(f'{name}: a missing step takes a text "starts_with" and a list "contains".')
        return StepInput(name, None, photo.get("starts_with", ""), read_names(photo.get("contains"), name))
    if isinstance(photo, bytes):
        return StepInput(name, photo)
    if isinstance(photo, Image.Image):
        photo.save(buffer, "TIFF" if photo.mode in ("CMYK", "F") else "PNG", exif=photo.getexif())
    elif isinstance(photo, np.ndarray) and not photo.dtype.hasobject:
        np.save(buffer, photo)
    elif isinstance(photo, str | os.PathLike):
        return _read_path(Path(photo))
    else:
        raise InputError(f"{name} is a {type(photo).__name__}; give a path, an image, a vector or None.")
    return StepInput(name, buffer.getvalue())


def _read_path(path: Path) -> StepInput:
    file = DiskLocation.resolve(path).path
    try:
        return StepInput(str(path), read_file(DiskLocation(file.parent), file.name))
    except BadFile as reason:
        raise StepInput(str(path)).refusal(reason) from None
