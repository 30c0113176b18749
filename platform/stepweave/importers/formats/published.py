"""Published data sets, in the JSON files that their authors distribute."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stepweave.importers.json_files import list_entries, listed, objects, values
from stepweave.importers.plain_text import position, tidy
from stepweave.importers.source import PhotoName, RawProcedure, Source, gathered

_SIZES = ("url_o", "url_m")  # of VIST's photos, the larger first
_PHOTOS_OF_A_STEP = 20  # that are looked for in RecipeQA
# iFixit's wiki: a link such as [guide|42|its words|an option], and the marks around emphasis.
_LINK = re.compile(r"\[(?:\[|[a-z]+\||(?=https?:|/))[^\[\]|]++\|(?!\w+=)([^\[\]|]*+)[^\[\]]*+\]\]?")
_EMPHASIS = re.compile(r"((?<!\d)'{2,5}+|\*\*\*|\+\+|``|\^\^)(?! *\1)(.{1,500}?)\1")


def is_vist(source: Source, file: Path) -> bool:
    # In a whole file, the annotations start many megabytes in.
    head = source.head(file)
    return '"worker_arranged_photo_order"' in head or ('"album_id"' in head and '"images"' in head)


def read_vist(source: Source, file: Path) -> Iterator[RawProcedure]:
    """A story-in-sequence file has an annotation for each sentence, in any order, and a list of photos."""
    urls: dict[str, str] = {}
    titles: dict[str, str] = {}

    def sentences() -> Iterator[tuple[str, dict[str, Any]]]:
        for key, value in list_entries(source, file):
            for entry in objects(value):
                if key == "annotations" and "story_id" in entry:
                    yield tidy(entry["story_id"]), entry
                elif key == "images" and (url := next(filter(None, map(entry.get, _SIZES)), None)):
                    urls[tidy(entry.get("id"))] = tidy(url)
                elif key == "albums":
                    titles[tidy(entry.get("id"))] = tidy(entry.get("title"))

    for story, entries in gathered(sentences(), source.scratch):
        place = f"{source.name(file)}, story {story}"
        ordered = {position(entry.get("worker_arranged_photo_order")): entry for entry in entries}
        if None in ordered or len(ordered) < len(entries):
            source.log.skip("procedure", "worker_arranged_photo_order is absent or repeated", place)
            continue
        album = tidy(entries[0].get("album_id"))
        record = {
            "id": story,
            "title": titles.get(album),
            "language": "en",
            "domain": "stories",
            "group": album,
            "split": source.split_of(file),
            "steps": [
                _vist_step(ordered[order], urls) for order in sorted(o for o in ordered if o is not None)
            ],
        }
        yield RawProcedure(record, file, place)


def _vist_step(entry: dict[str, Any], urls: dict[str, str]) -> dict[str, Any]:
    photo = tidy(entry.get("photo_flickr_id"))
    # `text`, with its masked names, is what published scores are measured against.
    step = {"text": tidy(entry.get("text")), "image": PhotoName((photo,), urls.get(photo))}
    return step | ({"original_text": typed} if (typed := tidy(entry.get("original_text"))) else {})


def is_recipeqa(source: Source, file: Path) -> bool:
    head = source.head(file)
    return '"recipe_id"' in head and '"context"' in head


def read_recipeqa(source: Source, file: Path) -> Iterator[RawProcedure]:
    """Each question has a record, which repeats its whole recipe."""
    seen = set()
    for key, value in list_entries(source, file):
        for question in objects(value) if key == "data" else ():
            if (recipe := tidy(question.get("recipe_id"))) and recipe in seen:
                continue
            seen.add(recipe)
            record = {
                "id": recipe,
                "language": "en",
                "domain": "recipes",
                "split": question.get("split") or source.split_of(file),
                "steps": [_recipeqa_step(recipe, step) for step in objects(question.get("context"))],
            }
            yield RawProcedure(record, file, f"{source.name(file)}, recipe {recipe}")


def _recipeqa_step(recipe: str, step: dict[str, Any]) -> dict[str, Any]:
    # The questions name photos too, but only some, and among them other recipes' as wrong answers.
    stems = tuple(f"{recipe}_{tidy(step.get('id'))}_{number}" for number in range(_PHOTOS_OF_A_STEP))
    title = tidy(step.get("title"))
    return {"text": tidy(step.get("body")) or title, "image": PhotoName(stems), "heading": title}


def is_myfixit(source: Source, file: Path) -> bool:
    return '"Guidid"' in source.head(file)


def read_myfixit(source: Source, file: Path) -> Iterator[RawProcedure]:
    """One repair guide a line. Guides repeat each other's steps, under the same StepId."""
    for place, guide in values(source, file):
        if not isinstance(guide, dict) or "Guidid" not in guide:
            source.log.skip("procedure", 'it is no object with a "Guidid"', place)
            continue
        steps = sorted(objects(guide.get("Steps")), key=lambda step: position(step.get("Order")) or 0)
        toolbox = objects(guide.get("Toolbox"))
        tools = (tidy(name) for tool in toolbox for name in listed(tool.get("Name"))[:1])
        record = {
            "id": guide["Guidid"],
            "title": tidy(guide.get("Title")),
            "language": "en",
            "domain": "repairs",
            "materials": [tool for tool in tools if tool not in ("", "NA")],
            "steps": [_myfixit_step(step) for step in steps],
            **({"url": url} if (url := tidy(guide.get("Url"))) else {}),
        }
        source.log.unused_photos((each for step in steps for each in listed(step.get("Images"))[1:]), place)
        yield RawProcedure(
            record, file, place, parts=[part for step in steps if (part := tidy(step.get("StepId")))]
        )


def _myfixit_step(step: dict[str, Any]) -> dict[str, Any]:
    lines = " ".join(tidy(line.get("Text")) for line in objects(step.get("Lines")))
    photos = map(tidy, listed(step.get("Images")))
    text = _LINK.sub(r"\1", tidy(step.get("Text_raw")) or lines).replace("[br]", " ")
    for _ in range(2):  # as in '''++both++'''
        text = _EMPHASIS.sub(r"\2", text)
    return {"text": tidy(text), "image": next(filter(None, photos), None)}
