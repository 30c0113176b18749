"""A pretrained language model's files. They are copied into the workspace, where every node finds them."""

import json
from pathlib import Path
from typing import Any

from stepweave.digests import digest, digest_bytes
from stepweave.errors import InputError
from stepweave.extras import require_transformers
from stepweave.storage import DiskLocation, Location
from stepweave.workspace import Workspace

CONFIG, TOKENIZER, WEIGHTS = FILES = ("config.json", "tokenizer.json", "model.safetensors")


def fetch_language_model(name: str, workspace: Workspace) -> str:
    """`name` is a folder, or a model on the Hugging Face hub. Returns the digest that it is filed under."""
    require_transformers("model=pretrained")
    try:
        folder = Location.parse(name)
        files = {
            file: folder / file if folder.is_folder() else DiskLocation(from_hub(name, file))
            for file in FILES
        }
        contents = {name: file.read_bytes() for name, file in files.items()}
        config = json.loads(contents[CONFIG])
    except Exception as error:  # The hub's client fails with many kinds of error.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"model_args.lm={name}: cannot get the language model. {cause}\nGive its name on the "
            f"Hugging Face hub, or a folder with {', '.join(FILES)}."
        ) from None
    _require_causal(name, config)
    key = digest({name: digest_bytes(data) for name, data in contents.items()})
    for file, data in contents.items():
        if not (copy := workspace.language_model(key) / file).exists():
            copy.write_bytes(data)
    return key


def from_hub(repository: str, file: str) -> Path:
    """What is cached needs no network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))


def _require_causal(name: str, config: dict[str, Any]) -> None:
    kinds = config.get("architectures") or ["no architecture"]
    if config.get("is_encoder_decoder") or not str(kinds[0]).endswith(("ForCausalLM", "LMHeadModel")):
        raise InputError(
            f"model_args.lm={name} has {kinds[0]}. Give a causal language model, such as "
            "HuggingFaceTB/SmolLM2-135M or distilbert/distilgpt2."
        )
