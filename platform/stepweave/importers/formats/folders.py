"""A folder for each procedure, with a numbered text file for each step and a photo of the same number."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from stepweave.importers.formats.headings import role_of
from stepweave.importers.plain_text import tidy
from stepweave.importers.source import RawProcedure, Source, Unreadable
from stepweave.importers.source_folder import PHOTO_SUFFIXES

_ALL_STEPS = ("steps", "instructions", "directions")
_MATERIALS = ("materials", "ingredients")
_NUMBERED = re.compile(r"(?:step|手順|步骤)?[ _-]*\d+", re.IGNORECASE)
_PHOTO_FOLDERS = ("photos", "images", "img", "pictures")
_COUNT = re.compile(r"\d{1,3}(?:[.)]\s|[．、](?!\d))")
_BULLET = re.compile(rf"^(?:[-*•]\s|・|{_COUNT.pattern})\s*")

_Number = tuple[int, ...]


def claims(source: Source, file: Path) -> bool:
    if file.stem.lower() in _ALL_STEPS or _NUMBERED.fullmatch(file.stem):
        return True
    # With no photos beside it, `12_apple_pie.txt` is more likely a whole recipe than a step.
    return bool(_number(file) and _photos(source, file.parent))


def read(source: Source, file: Path) -> Iterator[RawProcedure]:
    if source.file:
        raise Unreadable("a text file is one step of a procedure. Give its folder, or a folder of many such.")
    texts = _step_files(source, file.parent)
    if file not in texts and file.stem.lower() not in (*_MATERIALS, "title"):
        source.log.skip("file", "its name is not that of a step", source.name(file))
    if not texts or file != texts[0]:  # The first speaks for its folder.
        return
    folder = file.parent
    others = {each.stem.lower(): each for each in _files(source, folder) if each.suffix.lower() == ".txt"}
    name = source.name(folder) if folder != source.folder.root else folder.name
    record = {
        "id": name,
        "title": tidy(_text(source, others["title"])) if "title" in others else None,
        "split": source.split_of(folder.parent) if folder != source.folder.root else None,
        "materials": [name for stem in _MATERIALS if stem in others for name in _names(source, others[stem])],
        "steps": list(_steps(source, texts, _photos(source, folder))),
    }
    yield RawProcedure(record, file, name)


def _steps(source: Source, files: list[Path], photos: list[Path]) -> Iterator[dict[str, str | None]]:
    if _number(files[0]):
        texts = {_number(file): tidy(_text(source, file)) for file in files}
        if len(texts) < len(files):
            raise Unreadable("two text files in its folder have the same number. Renumber them.")
    else:
        lines = _listed_steps(source, files[0])
        # Lines count from 1. With a photo for each line, the photos may have any numbers, as a camera's do.
        numbers = sorted(set(map(_number, photos)))
        is_paired = len(numbers) == len(lines) and all(len(number) == 1 for number in numbers)
        texts = dict(zip(numbers if is_paired else [(n + 1,) for n in range(len(lines))], lines, strict=True))
    chosen: dict[_Number, str] = {}
    for photo in photos:  # 2.jpg, 2_1.jpg and 2b.jpg all belong to step 2.
        number = _number(photo)
        step = next((number[:size] for size in range(len(number), 0, -1) if number[:size] in texts), None)
        if step is None:
            source.log.skip("photo", "no text has its number", source.name(photo))
        elif step in chosen:
            source.log.unused_photos([photo.name], source.name(photo.parent))
        else:
            chosen[step] = photo.relative_to(files[0].parent).as_posix()
    for number in sorted(texts):
        yield {"text": texts[number], "image": chosen.get(number)}


def _listed_steps(source: Source, file: Path) -> list[str]:
    """A step a line or, where lines are numbered, from one number to the next."""
    lines = _lines(source, file)
    starts = [at for at, line in enumerate(lines) if _COUNT.match(line)] or list(range(len(lines)))
    if starts and starts[0]:
        source.log.skip("section", "it stands above the first numbered step", source.name(file))
    return [_BULLET.sub("", tidy("\n".join(lines[start:end]))) for start, end in pairwise([*starts, None])]


def _names(source: Source, file: Path) -> list[str]:
    lines = _lines(source, file)
    has_label = bool(lines) and lines[0].endswith((":", "：")) and role_of(lines[0]) == "materials"
    return [_BULLET.sub("", line) for line in lines[has_label:]]


def _lines(source: Source, file: Path) -> list[str]:
    return list(filter(None, map(tidy, _text(source, file).splitlines())))


def _text(source: Source, file: Path) -> str:
    try:
        return source.text(file)
    except Unreadable as fault:  # It is reported under the folder's first file.
        raise Unreadable(f"in {file.name}, {fault}") from None


def _number(file: Path) -> _Number:
    """That of `3_bake_20_minutes` is 3, and that of `tea2_step3` is (2, 3)."""
    leading = re.match(r"(?:step)?[ _-]*\d+(?:[ _.-]\d+)*", file.stem, re.IGNORECASE)
    return tuple(map(int, re.findall(r"\d+", leading[0] if leading else file.stem)))


@lru_cache(1)
def _step_files(source: Source, folder: Path) -> list[Path]:
    texts = [file for file in _files(source, folder) if file.suffix.lower() == ".txt"]
    numbered = [file for file in texts if _number(file) and claims(source, file)]
    return numbered or [file for file in texts if file.stem.lower() in _ALL_STEPS][:1]


@lru_cache(1)
def _photos(source: Source, folder: Path) -> list[Path]:
    below = [each for each in source.folder.contents(folder)[1] if each.name.lower() in _PHOTO_FOLDERS]
    files = [*_files(source, folder), *(file for each in below for file in source.folder.contents(each)[0])]
    photos = (file for file in files if file.suffix.lower() in PHOTO_SUFFIXES)
    return sorted(filter(_number, photos), key=lambda photo: (_number(photo), len(photo.stem), photo.name))


@lru_cache(1)
def _files(source: Source, folder: Path) -> list[Path]:
    return source.folder.contents(folder)[0]
