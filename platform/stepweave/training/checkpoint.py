"""The two files of a model: the checkpoint after an epoch, and the finished model.

Training goes on from a checkpoint exactly as if it had never stopped. No random state is stored: each epoch
seeds itself from the seed, its number and the worker's rank.
"""

import io
import json
import platform
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError

from stepweave.errors import InputError
from stepweave.extras import require_transformers
from stepweave.features.fitting import load_fitted
from stepweave.features.language_models import CONFIG, WEIGHTS, line_end
from stepweave.features.shards import Prepared
from stepweave.features.vocabulary import Vocabulary
from stepweave.storage import Location
from stepweave.storage.integrity import is_whole, readable, safetensors_header
from stepweave.training.trial import History, Trial
from stepweave_models.config import ModelConfig
from stepweave_models.generators.base import EncoderShape
from stepweave_models.generators.recurrent_decoder import RecurrentDecoder
from stepweave_models.model import Model, build_model

Tensors = dict[str, torch.Tensor]

_FORMAT = 1
_KEPT = 2  # the one before the newest is for when the newest is cut short


@dataclass
class State:
    model: torch.nn.Module
    optimizer: torch.optim.Optimizer
    history: History = field(default_factory=list)
    best_weights: Tensors = field(default_factory=dict)
    kept_epoch: int = 0  # whose weights those are


def save_epoch(folder: Location, state: State) -> None:
    groups = {"model": state.model.state_dict(), "best": state.best_weights}
    groups |= {f"adam{index}": moments for index, moments in state.optimizer.state_dict()["state"].items()}
    facts = {"history": state.history, "kept_epoch": state.kept_epoch}
    write_tensors(folder / f"{len(state.history):05}.safetensors", groups, facts)
    for file in folder.children():
        if file.name < f"{len(state.history) - _KEPT + 1:05}":
            file.remove()


def newest_epoch(folder: Location) -> tuple[dict[str, Tensors], dict[str, Any]] | None:
    for file in filter(is_whole, reversed(folder.children())):
        with suppress(SafetensorError, FileNotFoundError):  # a second job may have removed it
            return read_tensors(file)
    return None


def restore(state: State, groups: dict[str, Tensors], facts: dict[str, Any]) -> None:
    state.model.load_state_dict(groups["model"])
    moments = {
        int(name.removeprefix("adam")): each for name, each in groups.items() if name.startswith("adam")
    }
    state.optimizer.load_state_dict(state.optimizer.state_dict() | {"state": moments})
    state.history, state.best_weights = facts["history"], groups["best"]


def write_tensors(file: Location, groups: dict[str, Tensors], facts: dict[str, Any]) -> None:
    """Named groups of tensors and some JSON, in safetensors, which runs no code when it is opened."""
    tensors = {
        f"{group}/{name}": tensor.detach().to("cpu", copy=True).contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    file.write_bytes(
        safetensors.torch.save(tensors, {"stepweave": json.dumps({"version": _FORMAT, **facts})})
    )


def read_tensors(file: Location) -> tuple[dict[str, Tensors], dict[str, Any]]:
    data = file.read_bytes()
    groups: dict[str, Tensors] = {}
    for key, tensor in safetensors.torch.load(data).items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor
    _, header = safetensors_header(io.BytesIO(data))
    return groups, readable(json.loads(header["__metadata__"]["stepweave"]), _FORMAT, file)


@dataclass(frozen=True)
class Writer:
    """A model with all that it needs to write text. Its file needs neither the corpus nor the shards."""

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
            language_model=_describe(prepared, vocabulary),
            precision=settings.precision,
        )
        fitted = load_fitted(prepared, trial.needs)
        torch.manual_seed(settings.seed)
        model = build_model(config, fitted | _pretrained(prepared.language_model_folder))
        manifest = prepared.manifest()
        if model.generator and isinstance(model.generator.decoder, RecurrentDecoder):
            model.generator.decoder.start_from_counts(torch.tensor(manifest["counts"]))
        if prepared.tower and model.generator:
            _require_room(model.generator.decoder, prepared, manifest["max_words"])
        return Writer(model, fitted, vocabulary, manifest["max_words"])

    @staticmethod
    def load(file: Location, language_model: Location | None = None) -> "Writer":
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
        return next(chain(self.model.parameters(), self.model.buffers())).device


def save_finished(trial: Trial, writer: Writer, history: History) -> None:
    if not trial.is_trained:  # another job may have been quicker
        writer.save(trial.model_file)
        trial.save_record(history, writer.model.parameter_count(), _hardware(writer.device))
    for file in trial.checkpoints.children():
        file.remove()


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
            f"{longest:,}. Lower model_args.history, model_args.neighbours or model_args.resolution."
        )


def _describe(prepared: Prepared, vocabulary: Vocabulary) -> dict[str, Any] | None:
    if prepared.language_model_folder is None or vocabulary.pieces is None:
        return None
    config = (prepared.language_model_folder / CONFIG).read_json()
    if not prepared.tower:
        return {"config": config, "line_end": line_end(vocabulary.pieces)}
    return {"config": config, "line_end": (chat := prepared.chat_format())["end"], "chat": chat}


def _pretrained(language_model: Location | None) -> Tensors:
    """These stay in their own files, which all trials share."""
    if language_model is None:
        return {}
    require_transformers("A pretrained generator")
    files = [each for each in language_model.children() if each.name.endswith(".safetensors")]
    weights: Tensors = {}
    for file in files or [language_model / WEIGHTS]:
        try:
            weights |= safetensors.torch.load(file.read_bytes())
        except (SafetensorError, FileNotFoundError):
            raise InputError(f"{file} is missing or damaged. Restore it.") from None
    return {f"lm.{name}": tensor for name, tensor in weights.items()}
