"""A trained model in this process, with no Ray: from photos to rows, and from rows to predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from stepweave.corpus.inspection import file_of
from stepweave.corpus.photos import BadFile, decode_features
from stepweave.corpus.records import Step
from stepweave.evaluation.predictions import Prediction, write_predictions
from stepweave.features.collate import Collator
from stepweave.features.encoders import PHOTOS_AT_ONCE, Array, PhotoEncoder, build_encoder
from stepweave.features.rows import Row, input_row, tower_columns
from stepweave.features.snapshot import Snapshot, SnapshotEntry, read_part
from stepweave.features.tower import Tower, TowerEncoder
from stepweave.inference.inputs import StepInput
from stepweave.inference.model_files import ModelFiles
from stepweave.plugins import use_plugins
from stepweave.settings.defaults import RERANK, has_tower
from stepweave.settings.schema import Settings
from stepweave.storage import Location
from stepweave.training.bundle import ModelBundle
from stepweave.training.writer import Writer
from stepweave.workspace import Workspace
from stepweave_models.batch import Batch
from stepweave_models.layers import forbid_tf32
from stepweave_models.photo_words import PhotoWords
from stepweave_models.search_options import Guide


class Engine:
    def __init__(self, files: ModelFiles) -> None:
        self.files, self.settings = files, files.description.settings
        use_plugins(filter(None, [files.plugin]))
        forbid_tf32()
        self.bundle = ModelBundle.load(files.model_file, files.language_model)
        self.bundle.model.eval().to("cuda" if torch.cuda.is_available() else "cpu")

    def row(
        self,
        steps: Sequence[StepInput],
        materials: Sequence[str],
        language: str | None,
        title: str | None = None,
    ) -> Row:
        """A procedure as a shard would hold it."""
        has_photo = [step.file is not None for step in steps]
        language = language or self.files.description.languages[0]
        tower = {}
        if has_tower(self.settings):
            tower = tower_columns(self.bundle.vocabulary, self._tokens(steps), title)
        return input_row(self.bundle.vocabulary, self._vectors(steps), has_photo, materials, language) | tower

    def batch(self, rows: Sequence[Row], max_steps: int | None) -> Batch:
        return Collator(self.bundle.vocabulary.size, max_steps).inputs(rows).to(self.bundle.device)

    def write(
        self, rows: Sequence[Row], settings: Settings, guides: dict[int, Guide] | None = None
    ) -> list[Prediction]:
        return self.writer(settings).write(rows, self.batch(rows, settings.max_steps), guides)

    def writer(self, settings: Settings) -> Writer:
        reranker = self._reranker if settings.decoding == RERANK else None
        return Writer(self.bundle, settings, self.files.description.search_fit, reranker)

    @cached_property
    def _reranker(self) -> PhotoWords:
        tensors = self.bundle.photo_words or self.files.photo_words()
        return PhotoWords(tensors, bool(self.settings.use_materials)).to(self.bundle.device)

    @cached_property
    def _encoder(self) -> PhotoEncoder:
        weights, resizing = self.files.encoder_weights(), self.files.description.resizing
        return build_encoder(str(self.settings.encoder), weights, self.settings.precision, resizing)

    @cached_property
    def _tower(self) -> PhotoEncoder:
        assert self.files.language_model is not None
        layout = (self.bundle.model.config.language_model or {})["chat"].get("layout")
        return TowerEncoder(Tower.of(self.settings, ""), self.files.language_model, layout)

    def _tokens(self, steps: Sequence[StepInput]) -> Array:
        if vector := next((step for step in steps if step.file is not None and step.is_vector), None):
            raise vector.refusal("this model looks at the photo itself, and cannot read a vector")
        described = self.bundle.model.config.language_model or {}
        tokens = np.zeros((len(steps), described["chat"]["numbers"]), np.float32)
        return _encode_images(steps, self._tower, tokens)

    def _vectors(self, steps: Sequence[StepInput]) -> Array:
        width = self.bundle.model.config.photo_width
        vectors = np.zeros((len(steps), width), np.float32)
        for at, step in enumerate(steps):
            if step.file is None:
                continue
            if step.is_vector:
                if len(vector := step.decoded(decode_features)) != width:
                    raise step.refusal(f"the vector has {len(vector)} numbers, and this model reads {width}")
                vectors[at] = vector
            elif self.settings.encoder is None:
                raise step.refusal(
                    f"this model learned from ready vectors, and needs .npy files of {width} numbers"
                )
        has_images = any(step.is_image for step in steps)
        return _encode_images(steps, self._encoder, vectors) if has_images else vectors


def _encode_images(steps: Sequence[StepInput], encoder: PhotoEncoder, features: Array) -> Array:
    """Fills in the rows of the steps that have an image."""
    images = [at for at, step in enumerate(steps) if step.is_image]
    for start in range(0, len(images), PHOTOS_AT_ONCE):
        places = images[start : start + PHOTOS_AT_ONCE]
        features[places] = encoder.encode([steps[at].decoded(encoder.shrink) for at in places])
    return features


@dataclass
class PartWriter:
    """The work of one actor: it writes a whole corpus, a part of its snapshot at a time."""

    files: ModelFiles
    settings: Settings
    snapshot: Snapshot
    workspace: Workspace

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self.files)

    def __call__(self, part: str, file: Location) -> None:
        entries = read_part(self.workspace, part)
        predictions: list[Prediction] = []
        count = self._engine.writer(self.settings).procedures_at_once
        for start in range(0, len(entries), count):
            rows = list(map(self._row, entries[start : start + count]))
            predictions += self._engine.write(rows, self.settings)
        write_predictions(file, predictions)

    def _row(self, entry: SnapshotEntry) -> Row:
        own = entry.procedure
        steps = self.snapshot.photo_folder.map(self._read, zip(own.steps, entry.photos, strict=True))
        return self._engine.row(steps, own.materials, own.language, own.title) | {"id": own.id}

    def _read(self, given: tuple[Step, str | None]) -> StepInput:
        path, photo = file_of(given[0]), given[1]
        try:
            return StepInput(path, self.snapshot.read_photo(path, photo) if photo else None)
        except BadFile as reason:
            raise StepInput(path).refusal(reason) from None
