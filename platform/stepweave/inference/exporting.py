"""A trained model as a folder that stands alone, and that is an MLflow model too."""

import os
from dataclasses import replace
from pathlib import Path

import safetensors.torch
from pydantic import TypeAdapter

from stepweave.cluster.shipping import copy_code
from stepweave.corpus.records import PROCEDURES_FILE
from stepweave.digests import digest_bytes
from stepweave.errors import InputError
from stepweave.features.encoders import published_resizing
from stepweave.inference.model_files import Description, ModelFiles
from stepweave.settings.defaults import RERANK, language_model
from stepweave.storage import DiskLocation, Location
from stepweave.storage.disk import new_folder
from stepweave.storage.integrity import (
    read_checked,
    read_checked_json,
    readable,
    require_whole,
    write_checked,
    write_checked_json,
)
from stepweave_models.config import GENERATORS

DESCRIPTION_FILE = "stepweave.json"

_FORMAT = 3  # which states the encoder's resizing
_MODEL_FILE, _ENCODER_FILE, _CODE = "model.safetensors", "encoder.safetensors", "code"
_LANGUAGE_MODEL, _RERANKER = "language_model", "reranker.safetensors"
_PLUGINS = {"py": "plugin.py", "zip": "plugin.zip"}


def write_export(files: ModelFiles, destination: str | os.PathLike[str]) -> Path:
    """The folder appears whole or not at all."""
    from stepweave.features.networks import read_weights
    from stepweave.tracking.models import describe_model

    with new_folder(destination) as path:
        draft, description = DiskLocation(path), files.description
        write_checked(draft / _MODEL_FILE, read_checked(files.model_file))
        if weights := files.encoder_weights():  # they may have come as a .pth file
            write_checked(draft / _ENCODER_FILE, weights := safetensors.torch.save(read_weights(weights)))
            description = replace(description, encoder_content=digest_bytes(weights))
        for file in files.language_model.children() if files.language_model else ():
            write_checked(draft / _LANGUAGE_MODEL / file.name, read_checked(file))
        if files.plugin:
            write_checked(draft / _PLUGINS[files.plugin.name.rpartition(".")[2]], read_checked(files.plugin))
        settings = description.settings
        if settings.decoding == RERANK and "photo_words" not in GENERATORS[settings.model].needs:
            write_checked(draft / _RERANKER, safetensors.torch.save(files.photo_words()))
        stored = TypeAdapter(Description).dump_python(description, mode="json")
        write_checked_json(draft / DESCRIPTION_FILE, {"version": _FORMAT, **stored})
        copy_code(draft.path / _CODE)
        describe_model(draft.path, "stepweave.inference.serving", DESCRIPTION_FILE, _CODE)
    return DiskLocation.resolve(destination).path


def read_export(folder: Location, trust_code: bool = False) -> ModelFiles:
    again = "Give the folder that `stepweave export` wrote, or export the run again."
    if (folder / PROCEDURES_FILE).exists():
        raise InputError(f"{folder} is a corpus, and no model. To export a corpus, add --format chat.")
    for name in (DESCRIPTION_FILE, _MODEL_FILE):
        if not (folder / name).exists():
            raise InputError(f"{folder} is no exported model: it has no {name}. {again}")
    try:
        stored = readable(read_checked_json(folder / DESCRIPTION_FILE), _FORMAT, folder)
        if "resizing" not in stored:  # before version 3
            encoder = stored["settings"].get("encoder")
            stored["resizing"] = encoder and published_resizing(encoder, stored.get("as_timm", False))
        description = TypeAdapter(Description).validate_python(stored)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / DESCRIPTION_FILE} is damaged. {again}") from None
    plugin = next((folder / name for name in _PLUGINS.values() if (folder / name).exists()), None)
    if plugin and not trust_code:
        raise InputError(
            f"This model's generator is the program {plugin}, which opening it would run. If you "
            "trust that file, use `generate --trust-code` or `load(trust_code=True)`. Other commands "
            "take the run's id."
        )
    if plugin:
        require_whole(plugin)
    encoder_file = folder / _ENCODER_FILE if description.encoder_content else None
    pretrained = folder / _LANGUAGE_MODEL if not plugin and language_model(description.settings) else None
    reranker = folder / _RERANKER if (folder / _RERANKER).exists() else None
    return ModelFiles(description, folder / _MODEL_FILE, encoder_file, None, pretrained, plugin, reranker)
