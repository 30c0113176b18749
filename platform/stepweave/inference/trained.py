"""A trained model in this process, with no Ray."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from stepweave.corpus.photos import BadFile, decode_features
from stepweave.errors import InputError
from stepweave.evaluation.predictions import Prediction
from stepweave.features.collate import Collator
from stepweave.features.encoders import Array, PhotoEncoder, build_encoder
from stepweave.features.shards import Row, input_row
from stepweave.inference.exporting import write_export
from stepweave.inference.inputs import Photo, StepInput, read_names, read_steps
from stepweave.inference.origin import Origin
from stepweave.plugins import use_plugins
from stepweave.settings.schema import Settings, read_value
from stepweave.training.predicting import as_prediction, search_for
from stepweave.training.writer import Writer
from stepweave_models.batch import UNK, Batch
from stepweave_models.search import Guide

MOST_PHRASES = 5  # that one step must contain. The search doubles with each.
_PHOTOS_AT_ONCE = 16


class TrainedModel:
    """What `stepweave.load` returns. `generate` and `export` are public."""

    def __init__(self, origin: Origin) -> None:
        self.origin, self.settings = origin, origin.description.settings
        use_plugins(filter(None, [origin.plugin]))
        self.writer = Writer.load(origin.model_file, origin.language_model)
        self.writer.model.eval().to("cuda" if torch.cuda.is_available() else "cpu")

    def generate(
        self,
        photos: Sequence[Photo],
        materials: str | Sequence[str] = (),
        *,
        beam: int | None = None,
        length_penalty: float | None = None,
        no_repeat: int | None = None,
        language: str | None = None,
    ) -> dict[str, Any]:
        """Write a step for each photo. Options that are left out are those of the run.

        A photo is a path, a file's bytes, a Pillow image or a vector. For a missing one give None, or the
        words that its step must use: `{"starts_with": "Add the", "contains": ["salt"]}`.
        """
        options = {"beam": beam, "length_penalty": length_penalty, "no_repeat": no_repeat}
        chosen = {key: read_value(key, value) for key, value in options.items() if value is not None}
        steps, names = read_steps(photos), read_names(materials, "materials")
        row = self.row(steps, names, language)
        guides = {
            at: self._guide(step, row) for at, step in enumerate(steps) if step.starts_with or step.contains
        }
        for note in self._notes(steps, names):
            logging.getLogger("stepweave").warning("%s", note)
        [written] = self.write([row | {"id": ""}], replace(self.settings, **chosen), guides)
        return {"steps": list(written.steps or ())} | ({"tree": written.tree} if written.tree else {})

    def export(self, folder: str | os.PathLike[str]) -> Path:
        """Write a new folder that `stepweave.load` and MLflow open without the workspace."""
        return write_export(self.origin, folder)

    def row(self, steps: Sequence[StepInput], materials: Sequence[str], language: str | None) -> Row:
        """A procedure as a shard would hold it."""
        has_photo, language = (
            [step.file is not None for step in steps],
            language or self.origin.description.language,
        )
        return input_row(self.writer.vocabulary, self._vectors(steps), has_photo, materials, language)

    def batch(self, rows: Sequence[Row], max_steps: int | None) -> Batch:
        return Collator(self.writer.vocabulary.size, max_steps).inputs(rows).to(self.writer.device)

    def write(
        self, rows: Sequence[Row], settings: Settings, guides: dict[int, Guide] | None = None
    ) -> list[Prediction]:
        batch = self.batch(rows, settings.max_steps)
        outputs = self.writer.model.generate(batch, search_for(self.writer, settings), guides)
        return [as_prediction(self.writer, row, output) for row, output in zip(rows, outputs, strict=True)]

    @cached_property
    def _encoder(self) -> PhotoEncoder:
        return build_encoder(
            str(self.settings.encoder), self.origin.encoder_weights(), self.settings.precision
        )

    def _vectors(self, steps: Sequence[StepInput]) -> Array:
        width = self.writer.model.config.photo_width
        vectors, shrunk = np.zeros((len(steps), width), np.float32), {}
        for at, step in enumerate(steps):
            try:
                if step.file is not None and step.is_vector:
                    if len(vector := decode_features(step.file)) != width:
                        raise BadFile(f"the vector has {len(vector)} numbers, and this model reads {width}")
                    vectors[at] = vector
                elif step.file is not None and self.settings.encoder is None:
                    raise BadFile(
                        f"this model learned from ready vectors, and needs .npy files of {width} numbers"
                    )
                elif step.file is not None:
                    shrunk[at] = self._encoder.shrink(step.file)
            except BadFile as reason:
                raise step.refusal(reason) from None
        for start in range(0, len(shrunk), _PHOTOS_AT_ONCE):
            places = list(shrunk)[start : start + _PHOTOS_AT_ONCE]
            vectors[places] = self._encoder.encode([shrunk[at] for at in places])
        return vectors

    def _guide(self, step: StepInput, row: Row) -> Guide:
        vocabulary = self.writer.vocabulary
        copied = {word for name in row["materials"] for word in name} if self.settings.copy else set()

        def ids(text: str) -> tuple[int, ...]:
            tokens = vocabulary.tokenizer_for(row["language"]).split(text)
            words = vocabulary.encode(tokens, row["unseen"])
            for token, word in zip(tokens, words, strict=True):
                if word == UNK or not (word < vocabulary.size or word in copied):
                    way_out = ", or list it among the materials" * bool(self.settings.copy)
                    raise InputError(
                        f"{step.name}: this model cannot write {token!r}. Use another word{way_out}."
                    )
            return tuple(words)

        if self.writer.model.generator is None:
            raise InputError(f"model={self.settings.model} writes no text, so it cannot be given words.")
        if len(step.contains) > MOST_PHRASES:
            raise InputError(f"{step.name}: give up to {MOST_PHRASES} words or phrases to contain.")
        return Guide(ids(step.starts_with), tuple(filter(None, map(ids, step.contains))))

    def _notes(self, steps: Sequence[StepInput], materials: Sequence[str]) -> Iterator[str]:
        settings = self.settings
        if self.origin.description.synthetic:
            yield "This model learned from a synthetic corpus."
        if settings.max_steps and len(steps) > settings.max_steps:
            yield f"This model has max_steps={settings.max_steps}, and leaves out the later photos."
        if materials and not settings.use_materials:
            yield "This model does not read materials."
        if settings.use_materials and not materials:
            yield "This model reads materials, and none are given."
        if any(step.file is None for step in steps) and not settings.infill.strip("0-"):
            yield "This model trained with no photo hidden. One with infill=1 has learned to fill a gap."
