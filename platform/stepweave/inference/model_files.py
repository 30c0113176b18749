"""All that a trained model consists of, wherever it is kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import safetensors.torch

from stepweave.digests import digest_bytes
from stepweave.errors import InputError
from stepweave.features.encoders import Resizing, find_encoder
from stepweave.features.fitting import photo_words_of
from stepweave.features.shards import Prepared
from stepweave.plugins import load_plugin
from stepweave.settings.defaults import chooses, restated, without
from stepweave.settings.schema import Settings
from stepweave.settings.values import AUTO
from stepweave.storage import Location
from stepweave.storage.integrity import is_whole, read_checked
from stepweave.training.checkpoint import Tensors
from stepweave.training.trial import SearchFit, Trial


@dataclass(frozen=True)
class Description:
    run_id: str
    settings: Settings
    languages: tuple[str | None, ...]  # of its corpus, in the order in which they first come
    synthetic: bool
    encoder_content: str | None  # the digest of the encoder's weights, if it has any
    resizing: Resizing | None
    search_fit: SearchFit = field(default_factory=SearchFit)


@dataclass(frozen=True)
class ModelFiles:
    description: Description
    model_file: Location
    encoder_file: Location | None
    encoder_source: str | None = None  # the `weights` setting, for a file that this machine lacks
    language_model: Location | None = None
    plugin: Location | None = None  # the file that defines its generator
    reranker: Location | Prepared | None = None  # for a model that lacks one: its file, or what to fit it on
    served: Trial | None = None  # that of `model=api`, which has none of the files above

    @staticmethod
    def of_trial(run_id: str, trial: Trial) -> "ModelFiles":
        prepared, encoder = trial.prepared, trial.prepared.encoder
        settings = without(trial.settings, "weights", "tagger")  # paths that mean nothing elsewhere
        plugins = (file for file in trial.plugin_files if settings.model in load_plugin(file).generators)
        content, resizing = (encoder.content, encoder.resizing) if encoder else (None, None)
        languages, synthetic = tuple(prepared.snapshot.languages), prepared.snapshot.synthetic
        if (fit := trial.read_search_fit()) is None:
            raise InputError(f"Run {run_id} has lost files in {trial.folder}. Run its job again.")
        return ModelFiles(
            Description(run_id, settings, languages, synthetic, content, resizing, fit),
            trial.model_file,
            encoder.weights if encoder else None,
            trial.settings.weights,
            prepared.language_model_folder,
            next(plugins, None),
            trial.reranker_file if is_whole(trial.reranker_file) else prepared.trained_on or prepared,
            trial if trial.server else None,
        )

    def settings_with(self, changes: Mapping[str, Any]) -> Settings:
        own = self.description.settings
        for key in ("min_words", "no_repeat"):
            if changes.get(key) == AUTO != getattr(own, key):
                raise InputError(
                    f"{key} is auto, and this run has not fitted it. Give a number, or use the run that "
                    f"`stepweave run evaluate run={self.description.run_id} {key}=auto` makes."
                )
        return restated(own, changes)

    def about_fit(self, settings: Settings) -> list[str]:
        """Fitting a length takes the validation split, which an export lacks."""
        own = self.description
        is_fitted = own.search_fit.decoding == settings.decoding
        if is_fitted or not chooses(settings) or settings.min_words != AUTO:
            return []
        return [
            f"The length of the texts is not fitted for decoding={settings.decoding}. To fit it, use the run "
            f"that `stepweave run evaluate run={own.run_id} decoding={settings.decoding}` makes."
        ]

    def photo_words(self) -> Tensors:
        if isinstance(self.reranker, Location):
            return safetensors.torch.load(read_checked(self.reranker))
        if self.reranker and (self.reranker.has_shards() or not self.reranker.unfitted(["photo_words"])):
            return photo_words_of(self.reranker)
        raise InputError(
            "decoding is rerank, which needs this model's training split. Use or export the run that "
            f"`stepweave run evaluate run={self.description.run_id} decoding=rerank` makes."
        )

    def encoder_weights(self) -> bytes | None:
        """The very weights that the model was trained with."""
        settings, file = self.description.settings, self.encoder_file
        if file is None or settings.encoder is None:
            return None
        if not file.exists() and self.encoder_source:
            file = find_encoder(settings.encoder, self.encoder_source, settings.precision).weights or file
        if not file.exists() or digest_bytes(data := file.read_bytes()) != self.description.encoder_content:
            raise InputError(
                f"{file} does not hold the {settings.encoder} weights that run {self.description.run_id} was "
                "trained with. Restore that file, or give ready vectors as .npy files."
            )
        return data
