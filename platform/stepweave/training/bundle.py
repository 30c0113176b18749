"""A model with its vocabulary and fitted tensors: built for a trial, saved when it is finished, read back."""

import platform
import re
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError

from stepweave.errors import InputError
from stepweave.extras import require_peft
from stepweave.features.fitting import load_fitted
from stepweave.features.language_models import CONFIG, WEIGHTS, after_line_break, line_end
from stepweave.features.messages import shot_places
from stepweave.features.rows import photos_of
from stepweave.features.shards import Prepared
from stepweave.features.snapshot import PART_SIZE
from stepweave.features.vocabulary import Vocabulary
from stepweave.storage import Location
from stepweave.storage.integrity import read_checked_json, read_checked_table, remove_checked, require_whole
from stepweave.training.checkpoint import Tensors, read_tensors, write_tensors
from stepweave.training.trial import History, Trial
from stepweave_models.chat import SHOTS, phrases
from stepweave_models.config import PHRASES, ModelConfig
from stepweave_models.generators.base import EncoderShape
from stepweave_models.generators.recurrent_decoder import RecurrentDecoder
from stepweave_models.model import Model, build_model
from stepweave_models.photo_words import PREFIX, without_held_out


@dataclass(frozen=True)
class ModelBundle:
    """A model with all that it needs to write text. Its file needs neither the corpus nor the shards."""

    model: Model
    fitted: Tensors
    vocabulary: Vocabulary
    max_words: int

    @staticmethod
    def untrained(trial: Trial) -> "ModelBundle":
        settings, prepared = trial.settings, trial.prepared
        vocabulary = prepared.vocabulary()
        described, shots = _describe(trial, vocabulary)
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
            language_model=described,
            precision=settings.precision,
            width=settings.width,
            dropout=settings.dropout,
            label_smoothing=settings.label_smoothing or 0.0,
        )
        fitted = load_fitted(prepared, trial.needs) | shots
        torch.manual_seed(settings.seed)
        model = build_model(config, fitted | _pretrained(prepared.language_model_folder))
        manifest = prepared.manifest()
        if model.generator and isinstance(model.generator.decoder, RecurrentDecoder):
            model.generator.decoder.start_from_counts(torch.tensor(manifest["counts"]))
        if prepared.tower and model.generator:
            _require_room(model.generator.decoder, prepared, manifest["max_words"])
        return ModelBundle(model, fitted, vocabulary, manifest["max_words"])

    @staticmethod
    def load(file: Location, language_model: Location | None = None) -> "ModelBundle":
        try:
            groups, facts = read_tensors(file)
        except FileNotFoundError:
            raise InputError(f"{file} is missing. Restore it, or run its job again.") from None
        except (SafetensorError, KeyError):
            raise InputError(f"{file} is damaged, or no model of Stepweave's. Restore it.") from None
        fitted = groups.get("fitted", {})
        encoder = EncoderShape(*facts["encoder"]) if "encoder" in facts else None
        model = Model(ModelConfig(**facts["config"]), fitted | _pretrained(language_model), encoder)
        try:
            model.load_state_dict(groups.get("model", {}))  # a zero-shot model has none of its own
        except RuntimeError:
            raise InputError(f"{file}: its weights do not fit the model that it names. Restore it.") from None
        return ModelBundle(model, fitted, Vocabulary(**facts["vocabulary"]), facts["max_words"])

    def save(self, file: Location) -> None:
        facts: dict[str, Any] = {
            "config": asdict(self.model.config),
            "vocabulary": asdict(self.vocabulary),
            "max_words": self.max_words,
        }
        if self.model.grown_encoder:  # a later release might grow it otherwise
            facts["encoder"] = self.model.grown_encoder
        write_tensors(
            file, {"model": self.model.state_dict(), "fitted": without_held_out(self.fitted)}, facts
        )

    @property
    def photo_words(self) -> Tensors:
        """The regression from photos to words, if the model has it."""
        return {name: each for name, each in without_held_out(self.fitted).items() if name.startswith(PREFIX)}

    @property
    def device(self) -> torch.device:
        return next(chain(self.model.parameters(), self.model.buffers())).device


def save_finished(trial: Trial, bundle: ModelBundle, history: History) -> None:
    if not trial.is_trained:  # another job may have been quicker
        bundle.save(trial.model_file)
        trial.save_record(history, bundle.model.parameter_count(), _hardware(bundle.device))
    for file in trial.checkpoints.children():
        remove_checked(file)


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    listing = Path("/proc/cpuinfo")  # on Linux, `platform.processor` says only x86_64
    named = re.search(r"model name\s*: (.+)", listing.read_text()) if listing.exists() else None
    return named[1] if named else f"{platform.machine()} CPU"


def _require_room(decoder: Any, prepared: Prepared, max_words: int) -> None:
    steps = max(length for split in prepared.snapshot.splits.values() for length in split.lengths)
    if (longest := decoder.longest_prompt(steps) + max_words) > decoder.model.most_positions:
        raise InputError(
            f"The model reads {decoder.model.most_positions:,} tokens, and a step with its prompt may have "
            f"{longest:,}. Lower model_args.history, neighbours, shots or resolution."
        )


def _describe(trial: Trial, vocabulary: Vocabulary) -> tuple[dict[str, Any] | None, Tensors]:
    """The language model, and the photos of the examples in its prompt."""
    prepared, arguments = trial.prepared, trial.settings.model_args
    if prepared.language_model_folder is None or vocabulary.pieces is None:
        return None, {}
    config = read_checked_json(prepared.language_model_folder / CONFIG)
    if not prepared.tower:
        return {"config": config, "line_end": line_end(vocabulary.pieces)}, {}
    chat, shots, photos = prepared.chat_format(), [], []
    for name, text in phrases(str(arguments["prompt"]), int(arguments["neighbours"])).items():
        if text != PHRASES[name]:
            chat["phrases"][name] = after_line_break(vocabulary.pieces, text)
    for source, step in shot_places(prepared.snapshot, prepared.workspace, int(arguments["shots"])):
        shard = prepared.shard("train", source // PART_SIZE)
        [row] = read_checked_table(shard).slice(source % PART_SIZE, 1).to_pylist()
        shots.append(
            {name: row[name] for name in ("source", "title", "materials")} | {"words": row["words"][step]}
        )
        photos.append(torch.tensor(photos_of(row, "tokens")[step]))
    described = {"config": config, "line_end": chat["end"], "chat": chat, "shots": shots}
    return described, {SHOTS: torch.stack(photos)} if photos else {}


def _pretrained(language_model: Location | None) -> Tensors:
    """These stay in their own files, which all trials share. They are mapped into memory, and not read."""
    if language_model is None:
        return {}
    require_peft("A pretrained generator")
    files = [each for each in language_model.children() if each.name.endswith(".safetensors")]
    weights: Tensors = {}
    for file in files or [language_model / WEIGHTS]:
        try:
            require_whole(file)
            with file.on_disk() as path:
                weights |= safetensors.torch.load_file(path)
        except (SafetensorError, FileNotFoundError):
            raise InputError(f"{file} is missing or damaged. Restore it.") from None
    return {f"lm.{name}": tensor for name, tensor in weights.items()}
