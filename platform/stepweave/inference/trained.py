"""What `stepweave.load` returns."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from stepweave.corpus.languages import language_code
from stepweave.errors import InputError
from stepweave.features.rows import Row
from stepweave.inference.engine import Engine
from stepweave.inference.exporting import write_export
from stepweave.inference.inputs import Photo, StepInput, read_names, read_steps, read_title
from stepweave.inference.model_files import ModelFiles
from stepweave.settings.defaults import about_length, reads_titles, retrieves
from stepweave.settings.schema import SEARCH_KEYS, read_value
from stepweave_models.batch import UNK
from stepweave_models.search_options import Guide

MOST_PHRASES = 5  # that one step must contain. The search doubles with each.


class TrainedModel:
    def __init__(self, files: ModelFiles) -> None:
        self._engine = Engine(files)

    def generate(
        self,
        photos: Sequence[Photo],
        materials: str | Sequence[str] | None = None,
        *,
        language: str | None = None,
        title: str | None = None,
        **search: Any,
    ) -> dict[str, Any]:
        """Write a step for each photo. `search` changes the run's `decoding`, `beam` and the like.

        A photo is a path, a file's bytes, a Pillow image or a vector. For a missing one give None, or the
        words that its step must use: `{"starts_with": "Add the", "contains": ["onion"]}`.
        """
        if unknown := search.keys() - SEARCH_KEYS:
            raise InputError(f"There is no option {min(unknown)}. Choose from {', '.join(SEARCH_KEYS)}.")
        chosen = {key: read_value(key, value) for key, value in search.items() if value is not None}
        settings = self._engine.files.settings_with(chosen)
        steps, names = read_steps(photos), read_names(materials, "materials")
        row = self._engine.row(steps, names, language, read_title(title))
        guides = {
            at: self._guide(step, row) for at, step in enumerate(steps) if step.starts_with or step.contains
        }
        longest = self._engine.writer(settings).search.max_words
        notes = [*self._notes(steps, names, language, title), *self._engine.files.about_fit(settings)]
        for note in [*notes, *about_length(settings, longest)]:
            logging.getLogger("stepweave").warning("%s", note)
        [written] = self._engine.write([row | {"id": ""}], settings, guides)
        return {"steps": list(written.steps or ())} | ({"tree": written.tree} if written.tree else {})

    def export(self, folder: str | os.PathLike[str]) -> Path:
        """Write a new folder that `stepweave.load` and MLflow open without the workspace."""
        return write_export(self._engine.files, folder)

    def _guide(self, step: StepInput, row: Row) -> Guide:
        vocabulary = self._engine.bundle.vocabulary
        copied = {word for name in row["materials"] for word in name} if self._engine.settings.copy else set()
        unknown: dict[str, None] = {}

        def ids(text: str) -> tuple[int, ...]:
            tokens = vocabulary.tokenizer_for(row["language"]).split(text)
            words = vocabulary.encode(tokens, row["unseen"])
            for token, word in zip(tokens, words, strict=True):
                if word == UNK or not (word < vocabulary.size or word in copied):
                    unknown[token] = None
            return tuple(words)

        if self._engine.bundle.model.generator is None:
            raise InputError(
                f"model={self._engine.settings.model} writes no text of its own, so it cannot be given words."
            )
        if len(step.contains) > MOST_PHRASES:
            raise InputError(f"{step.name}: give up to {MOST_PHRASES} words or phrases to contain.")
        guide = Guide(ids(step.starts_with), tuple(filter(None, map(ids, step.contains))))
        if unknown:
            way_out = ", or list them among the materials" if self._engine.settings.copy else ""
            raise InputError(
                f"{step.name}: this model cannot write {', '.join(map(repr, unknown))}. "
                f"Use words of its training text{way_out}."
            )
        return guide

    def _notes(
        self, steps: Sequence[StepInput], materials: Sequence[str], language: str | None, title: str | None
    ) -> Iterator[str]:
        settings = self._engine.settings
        learned = list(filter(None, self._engine.files.description.languages))
        if self._engine.files.description.synthetic:
            yield "This model learned from a synthetic corpus."
        if language and learned and language_code(language) not in map(language_code, learned):
            yield f"This model learned {', '.join(learned)}, and not {language}."
        if settings.max_steps and len(steps) > settings.max_steps:
            yield f"This model has max_steps={settings.max_steps}, and leaves out the later photos."
        if materials and not settings.use_materials:
            yield "This model does not read materials."
        if settings.use_materials and not materials:
            yield "This model expects materials (ingredients or parts), and none are given."
        if title and not reads_titles(settings):
            yield "This model does not read a title."
        if reads_titles(settings) and not title:
            yield "This model reads a title, and none is given."
        is_missing = any(step.file is None for step in steps) and not retrieves(settings)
        if is_missing and not settings.infill.strip("0-"):
            yield (
                "This model trained with no photo hidden, so its text for a missing one may be poor. Train "
                "it with infill=1."
            )
