"""A trained model in this process, with no Ray: from photos to rows, and from rows to predictions."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from stepweave.corpus.photos import BadFile, decode_features
from stepweave.evaluation.predictions import Prediction
from stepweave.features.collate import Collator
from stepweave.features.encoders import Array, PhotoEncoder, build_encoder
from stepweave.features.shards import Row, input_row, tower_columns
from stepweave.features.tower import Tower, TowerEncoder
from stepweave.inference.inputs import StepInput
from stepweave.inference.origin import Origin
from stepweave.plugins import use_plugins
from stepweave.settings.defaults import has_tower
from stepweave.settings.schema import Settings
from stepweave.training.predict import as_prediction, search_for
from stepweave.training.writer import Writer
from stepweave_models.batch import Batch
from stepweave_models.layers import forbid_tf32
from stepweave_models.search import Guide

_PHOTOS_AT_ONCE = 16


class Engine:
    def __init__(self, origin: Origin) -> None:
        self.origin, self.settings = origin, origin.description.settings
        use_plugins(filter(None, [origin.plugin]))
        forbid_tf32()
        self.writer = Writer.load(origin.model_file, origin.language_model)
        self.writer.model.eval().to("cuda" if torch.cuda.is_available() else "cpu")

    def row(
        self,
        steps: Sequence[StepInput],
        materials: Sequence[str],
        language: str | None,
        title: str | None = None,
    ) -> Row:
        """A procedure as a shard would hold it."""
        has_photo = [step.file is not None for step in steps]
        language = language or self.origin.description.languages[0]
        tower = {}
        if has_tower(self.settings):
            tower = tower_columns(self.writer.vocabulary, self._tokens(steps), title)
        return input_row(self.writer.vocabulary, self._vectors(steps), has_photo, materials, language) | tower

    def batch(self, rows: Sequence[Row], max_steps: int | None) -> Batch:
        return Collator(self.writer.vocabulary.size, max_steps).inputs(rows).to(self.writer.device)

    def write(
        self, rows: Sequence[Row], settings: Settings, guides: dict[int, Guide] | None = None
    ) -> list[Prediction]:
        batch = self.batch(rows, settings.max_steps)
        outputs = self.writer.model.generate(batch, search_for(self.writer, settings), guides)
        pairs = zip(rows, outputs, strict=True)
        return [as_prediction(self.writer, settings, row, output, guides or ()) for row, output in pairs]

    @cached_property
    def _encoder(self) -> PhotoEncoder:
        return build_encoder(
            str(self.settings.encoder),
            self.origin.encoder_weights(),
            self.settings.precision,
            self.origin.description.as_timm,
        )

    @cached_property
    def _tower(self) -> PhotoEncoder:
        assert self.origin.language_model is not None
        return TowerEncoder(Tower.of(self.settings, ""), self.origin.language_model)

    def _tokens(self, steps: Sequence[StepInput]) -> Array:
        if vector := next((step for step in steps if step.file is not None and step.is_vector), None):
            raise vector.refusal("this model looks at the photo itself, and cannot read a vector")
        described = self.writer.model.config.language_model or {}
        tokens = np.zeros((len(steps), described["chat"]["numbers"]), np.float32)
        return _encode_images(steps, self._tower, tokens)

    def _vectors(self, steps: Sequence[StepInput]) -> Array:
        width = self.writer.model.config.photo_width
        vectors, has_images = np.zeros((len(steps), width), np.float32), False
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
                has_images |= step.file is not None and not step.is_vector
            except BadFile as reason:
                raise step.refusal(reason) from None
        return _encode_images(steps, self._encoder, vectors) if has_images else vectors


def _encode_images(steps: Sequence[StepInput], encoder: PhotoEncoder, features: Array) -> Array:
    """Fills in the rows of the steps that have an image."""
    shrunk = {}
    for at, step in enumerate(steps):
        try:
            if step.file is not None and not step.is_vector:
                shrunk[at] = encoder.shrink(step.file)
        except BadFile as reason:
            raise step.refusal(reason) from None
    for start in range(0, len(shrunk), _PHOTOS_AT_ONCE):
        places = list(shrunk)[start : start + _PHOTOS_AT_ONCE]
        features[places] = encoder.encode([shrunk[at] for at in places])
    return features
