"""A model with all that it needs to write text. Its file stands alone, without the corpus or the shards."""

from dataclasses import asdict, dataclass

import torch
from safetensors import SafetensorError

from stepweave.errors import InputError
from stepweave.features.fitting import load_fitted
from stepweave.features.vocabulary import Vocabulary
from stepweave.storage import Location
from stepweave.training.checkpoints import Tensors, read_tensors, write_tensors
from stepweave.training.trial import Trial
from stepweave_models.config import ModelConfig
from stepweave_models.generators.recurrent_decoder import RecurrentDecoder
from stepweave_models.model import Model, build_model


@dataclass(frozen=True)
class Writer:
    model: Model
    fitted: Tensors
    vocabulary: Vocabulary
    max_words: int

    @staticmethod
    def untrained(trial: Trial) -> "Writer":
        settings, prepared = trial.settings, trial.prepared
        vocabulary = prepared.vocabulary()
        config = ModelConfig(
            generator=settings.model,
            variant=settings.variant or "original",
            size=settings.size,
            photo_width=prepared.photo_width,
            vocabulary_size=vocabulary.size,
            use_materials=bool(settings.use_materials),
            photo_features=settings.photo_features,
            forget_gate=settings.forget_gate or "per_child",
            copy=bool(settings.copy),
        )
        fitted = load_fitted(prepared, trial.needs)
        torch.manual_seed(settings.seed)
        model, manifest = build_model(config, fitted), prepared.manifest()
        if model.generator and isinstance(model.generator.decoder, RecurrentDecoder):
            model.generator.decoder.start_from_counts(torch.tensor(manifest["counts"]))
        return Writer(model, fitted, vocabulary, manifest["max_words"])

    @staticmethod
    def load(file: Location) -> "Writer":
        try:
            groups, facts = read_tensors(file)
        except (SafetensorError, KeyError):
            raise InputError(f"{file} is damaged, or no model of Stepweave's. Restore it.") from None
        fitted = groups.get("fitted", {})
        model = build_model(ModelConfig(**facts["config"]), fitted)
        model.load_state_dict(groups["model"])
        return Writer(model, fitted, Vocabulary(**facts["vocabulary"]), facts["max_words"])

    def save(self, file: Location) -> None:
        facts = {
            "config": asdict(self.model.config),
            "vocabulary": asdict(self.vocabulary),
            "max_words": self.max_words,
        }
        write_tensors(file, {"model": self.model.state_dict(), "fitted": self.fitted}, facts)

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device
