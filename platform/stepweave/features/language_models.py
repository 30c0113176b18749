"""A pretrained model's files, copied into the workspace for all nodes, and a language model's tokeniser."""

import hashlib
import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatch
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from stepweave.corpus.tokenizers import Tokenizer, visible
from stepweave.digests import DIGEST_LENGTH, digest
from stepweave.errors import InputError
from stepweave.extras import require_peft
from stepweave.storage import DiskLocation, Location, parse_location
from stepweave.storage.integrity import is_whole, require_whole, write_checked
from stepweave.workspace import Workspace

CONFIG, TOKENIZER, WEIGHTS = FILES = ("config.json", "tokenizer.json", "model.safetensors")
# A processor's files go by many names, and large weights come in several. No code is ever taken.
_VISION_FILES = ("*.json", "*.jinja", "*.model", "merges.txt", "model*.safetensors")
_SAVED = "a folder that its model and its processor were saved to"
_CHUNK = 2**26  # bytes that are hashed at a time. On S3 each is a request.


def fetch_language_model(name: str, workspace: Workspace) -> str:
    """`name` is a folder, or a model on the Hugging Face hub. Returns the digest that it is filed under."""
    require_peft("model=pretrained")
    with fetching(f"model_args.lm={name}", f"a folder with {', '.join(FILES)}"):
        files = find_files(name, FILES)
        key, config = content_of(files), dict(files[0].read_json())
    kind = str((config.get("architectures") or ["no architecture"])[0])
    if config.get("is_encoder_decoder") or not kind.endswith(("ForCausalLM", "LMHeadModel")):
        raise InputError(
            f"model_args.lm={name} has {kind}. Give a causal language model, such as "
            "HuggingFaceTB/SmolLM2-135M or distilbert/distilgpt2."
        )
    copy_files(files, workspace.language_model(key))
    return key


def vision_language_config(name: str) -> tuple[dict[str, Any], bool]:
    """Its config.json, and whether its weights are yet to be downloaded."""
    require_peft("model=vlm")
    with fetching(f"model_args.name={name}", _SAVED):
        if not (file := find_files(name, [CONFIG])[0]).exists():
            raise FileNotFoundError(f"It has no {CONFIG}.")
        config = dict(file.read_json())
    if "vision_config" not in config or config.get("is_encoder_decoder"):
        raise InputError(
            f"model_args.name={name} is of the type {config.get('model_type')}. Give a vision-language "
            "model without a text encoder, such as HuggingFaceTB/SmolVLM-256M-Instruct."
        )
    return config, not any(each.name.endswith(".safetensors") for each in file.parent.children())


def fetch_vision_language_model(name: str, workspace: Workspace) -> str:
    """As `fetch_language_model`, with the files of the model's processor."""
    from huggingface_hub import snapshot_download

    with fetching(f"model_args.name={name}", _SAVED):
        if not (folder := parse_location(name)).is_folder():
            # It keeps to the revision that is cached: an edit on the hub would else retrain every trial.
            if not any((cached := from_hub(name, CONFIG).parent).glob("*.safetensors")):
                tell_of_download(name)
            found = snapshot_download(
                name, revision=cached.name, allow_patterns=list(_VISION_FILES), ignore_patterns=["*/*"]
            )
            folder = DiskLocation(Path(found))
        files = [
            file
            for file in folder.children()
            if any(fnmatch(file.name, each) for each in _VISION_FILES) and not file.name.startswith(".")
        ]
        for wanted in (TOKENIZER, "model*.safetensors"):
            if not any(fnmatch(file.name, wanted) for file in files):
                raise FileNotFoundError(f"It has no {wanted}.")
        key = content_of(files)
    copy_files(files, workspace.language_model(key))
    return key


def find_files(name: str, files: Sequence[str]) -> tuple[Location, ...]:
    """`name` is a folder, or a model on the Hugging Face hub."""
    folder = parse_location(name)
    return tuple(
        folder / file if folder.is_folder() else DiskLocation(from_hub(name, file)) for file in files
    )


@contextmanager
def fetching(setting: str, folder: str) -> Iterator[None]:
    from huggingface_hub.errors import GatedRepoError, HFValidationError

    try:
        yield
    except Exception as error:  # The hub's client fails with many kinds of error.
        cause = first_line(error)
        if isinstance(error, HFValidationError):
            cause = "There is no such folder, and it is not a name that the hub allows."
        if isinstance(error, GatedRepoError):
            cause = "It is gated: accept its terms on its page of the hub, and run `hf auth login`."
        raise InputError(
            f"{setting}: cannot get the model. {cause}\nGive its name on the Hugging Face hub, or {folder}."
        ) from None


@contextmanager
def loading(setting: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a wrong file fails in many ways
        raise InputError(f"{setting} does not load: {first_line(error)}") from None


def first_line(error: Exception) -> str:
    """A library's message may run to pages."""
    return str(error).strip().partition("\n")[0]


def content_of(files: Iterable[Location]) -> str:
    return digest({file.name: sha256_of(file)[:DIGEST_LENGTH] for file in files})


def sha256_of(file: Location) -> str:
    hashed = hashlib.sha256()
    with file.open() as stream:
        for chunk in iter(partial(stream.read, _CHUNK), b""):
            hashed.update(chunk)
    return hashed.hexdigest()


def copy_files(files: Sequence[Location], folder: Location) -> tuple[Location, ...]:
    """Into a folder that is named by their content, where every node finds them."""
    for file in files:
        if not is_whole(folder / file.name):
            write_checked(folder / file.name, file.read_bytes())
    return tuple(folder / file.name for file in files)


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

    if isinstance(cached := try_to_load_from_cache(repository, file), str):
        return Path(cached)
    if file == WEIGHTS:
        tell_of_download(repository)
    return Path(hf_hub_download(repository, file))


def tell_of_download(name: str) -> None:
    """It may take minutes, and comes before a job shows any progress."""
    logging.getLogger("stepweave").warning("Downloading the weights of %s. Later jobs reuse them.", name)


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


def after_line_break(definition: str, text: str) -> list[int]:
    """The ids of a text that starts a line. SentencePiece puts a space before one that stands alone."""
    whole, lead = (
        _parsed(definition).encode(each, add_special_tokens=False).ids for each in (f"\n{text}", "\n")
    )
    return list(whole[len(lead) :])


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
