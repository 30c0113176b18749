"""A pretrained language model's files, copied into the workspace for all nodes, and its own tokeniser."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path
from typing import Any

from stepweave.corpus.tokenizers import Tokenizer, visible
from stepweave.digests import digest, digest_file
from stepweave.errors import InputError
from stepweave.extras import require_transformers
from stepweave.storage import DiskLocation, Location
from stepweave.storage.integrity import is_whole, require_whole, write_checked
from stepweave.workspace import Workspace

CONFIG, TOKENIZER, WEIGHTS = FILES = ("config.json", "tokenizer.json", "model.safetensors")
# A processor's files go by many names, and large weights come in several. No code is ever taken.
_VISION_FILES = ("*.json", "*.jinja", "*.model", "merges.txt", "model*.safetensors")
_CACHED_ATTENTION = {"full_attention", "sliding_attention"}


def fetch_language_model(name: str, workspace: Workspace) -> str:
    """`name` is a folder, or a model on the Hugging Face hub. Returns the digest that it is filed under."""
    require_transformers("model=pretrained")
    with _fetching(f"model_args.lm={name}", f"a folder with {', '.join(FILES)}"):
        folder = Location.parse(name)
        files = {
            file: folder / file if folder.is_folder() else DiskLocation(from_hub(name, file))
            for file in FILES
        }
        key, config = content_of(files.values()), dict(files[CONFIG].read_json())
    _require_causal(name, config)
    return _keep(files, key, workspace)


def fetch_vision_language_model(name: str, workspace: Workspace) -> str:
    """As `fetch_language_model`, with the files of the model's processor."""
    require_transformers("model=vlm")
    from huggingface_hub import snapshot_download

    with _fetching(f"model_args.name={name}", "a folder that its model and its processor were saved to"):
        if not (folder := Location.parse(name)).is_folder():
            # It keeps to the revision that is cached: an edit on the hub would else retrain every trial.
            revision = from_hub(name, CONFIG).parent.name
            found = snapshot_download(
                name, revision=revision, allow_patterns=list(_VISION_FILES), ignore_patterns=["*/*"]
            )
            folder = DiskLocation(Path(found))
        files = {
            file.name: file
            for file in folder.children()
            if any(fnmatch(file.name, each) for each in _VISION_FILES) and not file.name.startswith(".")
        }
        for wanted in (CONFIG, TOKENIZER, "model*.safetensors"):
            if not any(fnmatch(each, wanted) for each in files):
                raise FileNotFoundError(f"It has no {wanted}.")
        key, config = content_of(files.values()), dict(files[CONFIG].read_json())
    kinds = set(config.get("text_config", config).get("layer_types") or ())
    if "vision_config" not in config or config.get("is_encoder_decoder") or kinds - _CACHED_ATTENTION:
        raise InputError(
            f"model_args.name={name} is of the type {config.get('model_type')}. Give a vision-language "
            "model whose decoder is a causal transformer, such as HuggingFaceTB/SmolVLM-256M-Instruct."
        )
    return _keep(files, key, workspace)


@contextmanager
def _fetching(setting: str, folder: str) -> Iterator[None]:
    from huggingface_hub.errors import HFValidationError

    try:
        yield
    except Exception as error:  # The hub's client fails with many kinds of error.
        cause = str(error).strip().partition("\n")[0]
        if isinstance(error, HFValidationError):
            cause = "There is no such folder, and it is not a name that the hub allows."
        raise InputError(
            f"{setting}: cannot get the language model. {cause}\nGive its name on the Hugging Face hub, or "
            f"{folder}."
        ) from None


def content_of(files: Iterable[Location]) -> str:
    digests = {}
    for file in files:
        with file.open() as stream:
            digests[file.name] = digest_file(stream)
    return digest(digests)


def _keep(files: dict[str, Location], key: str, workspace: Workspace) -> str:
    for name, file in files.items():
        if not is_whole(copy := workspace.language_model(key) / name):
            write_checked(copy, file.read_bytes())
    return key


@contextmanager
def as_one_folder(files: Sequence[Location]) -> Iterator[Path]:
    """transformers loads from a folder on a disk, and a workspace may be on S3."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for file in files:
            require_whole(file)
            (folder / file.name).symlink_to(stack.enter_context(file.on_disk()))
        yield folder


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


@lru_cache(maxsize=2)
def piece_tokenizer(definition: str) -> Tokenizer:
    """`definition` is the content of a tokenizer.json. Steps become single lines: a line break ends one."""
    library = _parsed(definition)

    def split(text: str) -> list[str]:
        line = "".join(f" {word}" for word in visible(text).split())
        return list(library.encode(line, add_special_tokens=False).tokens)

    def join(pieces: Sequence[str]) -> str:
        return " ".join(library.decode(list(map(library.token_to_id, pieces))).split())

    return Tokenizer("pieces", f"pieces@{digest(definition)[:8]}", split, join)


def all_pieces(definition: str) -> list[str]:
    library = _parsed(definition)
    return [library.id_to_token(index) for index in range(library.get_vocab_size())]


def line_end(definition: str) -> int:
    return int(_parsed(definition).encode("\n", add_special_tokens=False).ids[-1])


@lru_cache(maxsize=2)
def _parsed(definition: str) -> Any:
    import tokenizers

    library = tokenizers.Tokenizer.from_str(definition)
    library.encode_special_tokens = True  # a text that spells out "<|endoftext|>" holds ordinary pieces
    library.no_truncation()
    library.no_padding()
    return library
