"""RecipeQA: a record for each question, which repeats its whole recipe."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stepweave.corpus.importers.draft import Draft, PhotoName
from stepweave.corpus.importers.json_files import list_entries, objects
from stepweave.corpus.importers.source import Source
from stepweave.corpus.importers.texts import tidy

SUFFIXES: tuple[str, ...] = (".json",)
IS_DATA_SET = True
_PHOTOS_OF_A_STEP = 20


def claims(source: Source, file: Path) -> bool:
    head = source.head(file)
    return '"recipe_id"' in head and '"context"' in head


def read(source: Source, file: Path) -> Iterator[Draft]:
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
                "steps": [_step(recipe, step) for step in objects(question.get("context"))],
            }
            yield Draft(record, file, f"{source.name(file)}, recipe {recipe}")


def _step(recipe: str, step: dict[str, Any]) -> dict[str, Any]:
    # The questions name photos too, but only some, and among them other recipes' as wrong answers.
    stems = tuple(f"{recipe}_{tidy(step.get('id'))}_{number}" for number in range(_PHOTOS_OF_A_STEP))
    title = tidy(step.get("title"))
    return {"text": tidy(step.get("body")) or title, "image": PhotoName(stems), "heading": title}
