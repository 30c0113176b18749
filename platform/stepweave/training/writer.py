"""A model with all that it needs to write text. Its file needs neither the corpus nor the shards."""

from dataclasses import asdict, dataclass
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError

from stepweave.errors import InputError
from stepweave.extras import require_transformers
from stepweave.features.fitting import load_fitted
from stepweave.features.language_models import CONFIG, WEIGHTS
from stepweave.features.pieces import line_end
from stepweave.features.vocabulary import Vocabulary
from stepweave.storage import Location
from stepweave.training.checkpoints import Tensors, read_tensors, write_tensors
from stepweave.training.trial import Trial
from stepweave_models.config import ModelConfig
from stepweave_models.generators.base import EncoderShape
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
            arguments=settings.model_args,
            language_model=_describe(prepared.language_model_folder, vocabulary),
            precision=settings.precision,
        )
        fitted = load_fitted(prepared, trial.needs)
        torch.manual_seed(settings.seed)
        model = build_model(config, fitted | _pretrained(prepared.language_model_folder))
        manifest = prepared.manifest()
        if model.generator and isinstance(model.generator.decoder, RecurrentDecoder):
            model.generator.decoder.start_from_counts(torch.tensor(manifest["counts"]))
        return Writer(model, fitted, vocabulary, manifest["max_words"])

    @staticmethod
    def load(file: Location, language_model: Location | None = None) -> "Writer":
        try:
            groups, facts = read_tensors(file)
        except (SafetensorError, KeyError):
            raise InputError(f"{file} is damaged, or no model of Stepweave's. Restore it.") from None
        fitted = groups.get("fitted", {})
        encoder = EncoderShape(*facts["encoder"]) if "encoder" in facts else None
        model = Model(ModelConfig(**facts["config"]), fitted | _pretrained(language_model), encoder)
        try:
            model.load_state_dict(groups["model"])
        except RuntimeError:
            raise InputError(f"{file}: its weights do not fit the model that it names. Restore it.") from None
        return Writer(model, fitted, Vocabulary(**facts["vocabulary"]), facts["max_words"])

    def save(self, file: Location) -> None:
        facts: dict[str, Any] = {
            "config": asdict(self.model.config),
            "vocabulary": asdict(self.vocabulary),
            "max_words": self.max_words,
        }
        if self.model.grown_encoder:  # a later release might grow it otherwise
            facts["encoder"] = self.model.grown_encoder
        write_tensors(file, {"model": self.model.state_dict(), "fitted": self.fitted}, facts)

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device


def _describe(language_model: Location | None, vocabulary: Vocabulary) -> dict[str, Any] | None:
    if language_model is None or vocabulary.pieces is None:
        return None
    return {"config": (language_model / CONFIG).read_json(), "line_end": line_end(vocabulary.pieces)}


def _pretrained(language_model: Location | None) -> Tensors:
    """These stay in their own file, which all trials share."""
    if language_model is None:
        return {}
    require_transformers("model=pretrained")
    try:
        weights = safetensors.torch.load((language_model / WEIGHTS).read_bytes())
    except (SafetensorError, FileNotFoundError):
        raise InputError(f"{language_model / WEIGHTS} is missing or damaged. Restore it.") from None
    return {f"lm.{name}": tensor for name, tensor in weights.items()}
