"""All that a trained model consists of, wherever it is kept."""

from dataclasses import dataclass

from stepweave.digests import digest_bytes
from stepweave.errors import InputError
from stepweave.features.encoders import Resizing, find_encoder
from stepweave.plugins import load_plugin
from stepweave.settings.defaults import without
from stepweave.settings.schema import Settings
from stepweave.storage import Location
from stepweave.training.trial import Trial


@dataclass(frozen=True)
class Description:
    run_id: str
    settings: Settings
    languages: tuple[str | None, ...]  # of its corpus, in the order in which they first come
    synthetic: bool
    encoder_content: str | None  # the digest of the encoder's weights, if it has any
    resizing: Resizing | None


@dataclass(frozen=True)
class ModelFiles:
    description: Description
    model_file: Location
    encoder_file: Location | None
    encoder_source: str | None = None  # the `weights` setting, for a file that this machine lacks
    language_model: Location | None = None
    plugin: Location | None = None  # the file that defines its generator

    @staticmethod
    def of_trial(run_id: str, trial: Trial) -> "ModelFiles":
        snapshot, encoder = trial.prepared.snapshot, trial.prepared.encoder
        settings = without(trial.settings, "weights", "tagger")  # paths that mean nothing elsewhere
        plugin = next(
            (file for file in trial.plugin_files if settings.model in load_plugin(file).generators), None
        )
        content = encoder.content if encoder else None
        resizing = encoder.resizing if encoder else None
        languages = tuple(snapshot.languages)
        description = Description(run_id, settings, languages, snapshot.synthetic, content, resizing)
        return ModelFiles(
            description,
            trial.model_file,
            encoder.weights if encoder else None,
            trial.settings.weights,
            trial.prepared.language_model_folder,
            plugin,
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
