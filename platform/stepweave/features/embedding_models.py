"""The pretrained models of `meaning` and `grounding`: finding their files, and running them.

N texts or photos, L tokens, D the width of an embedding.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from stepweave.corpus.photos import BadFile, decode_photo
from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.evaluation.formulas import Array
from stepweave.evaluation.ranks import Item, Photo
from stepweave.extras import quiet_transformers
from stepweave.features.language_models import as_one_folder, fetching, find_files, loading, sha256_of
from stepweave.keys import embeddings_key
from stepweave.settings.schema import MEANING_MODEL
from stepweave.storage import Location

_TEXT_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
FILES = {"meaning": _TEXT_FILES, "grounding": (*_TEXT_FILES, "preprocessor_config.json")}

_MOST_TOKENS = 128  # of a text for `meaning`: sentence encoders are trained on no more
_MOST_CHARACTERS = 4000  # that are cut into tokens at all
_BATCH_SIZE = 32
_MEAN, _FIRST = ["mean"], ["cls"]


@dataclass(frozen=True)
class EmbeddingModel:
    metric: str
    name: str  # as the user gave it
    key: str  # of its files' content, and of the version of the code that applies them
    files: tuple[Location, ...]
    signature: str  # the same wherever the files are
    reads_first_token: bool = False  # as BGE does. Others take the mean of all tokens.

    @staticmethod
    def find(metric: str, name: str) -> "EmbeddingModel":
        """`name` is a folder, or a model on the Hugging Face hub."""
        quiet_transformers()
        with fetching(f"{metric}_model={name}", f"a folder with {', '.join(FILES[metric])}"):
            files = find_files(name, FILES[metric])
            content, config = digest(list(map(sha256_of, files))), dict(files[0].read_json())
            pooling = _pooling(name) if metric == "meaning" else _MEAN
        if ("vision_config" in config) != (metric == "grounding"):
            wanted = (
                "an image-text model such as SigLIP or CLIP"
                if metric == "grounding"
                else "a sentence encoder"
            )
            raise InputError(
                f"{metric}_model={name} is of the type {config.get('model_type')}. Give {wanted}."
            )
        if pooling not in (_MEAN, _FIRST):
            raise InputError(
                f"meaning_model={name} makes its vector by {' and '.join(pooling)}. Give a sentence encoder "
                f"that takes the mean or the first token, such as {MEANING_MODEL}."
            )
        key = embeddings_key(metric, content if pooling == _MEAN else digest(content, pooling))
        signature = f"{config.get('model_type')}@{key[:8]}"
        return EmbeddingModel(metric, name, key, files, signature, pooling == _FIRST)

    def of(self, items: Sequence[Item]) -> Array:
        """Unit vectors. Texts of like length share a batch, and so need little padding."""
        texts = sorted({item for item in items if isinstance(item, str)}, key=lambda text: (len(text), text))
        photos = list(dict.fromkeys(item for item in items if isinstance(item, Photo)))
        vectors: dict[Item, Array] = {}
        for kind in (texts, photos):
            for start in range(0, len(kind), _BATCH_SIZE):
                batch: Sequence[Any] = kind[start : start + _BATCH_SIZE]
                vectors.update(zip(batch, _loaded(self).embed(batch), strict=True))
        return np.stack([vectors[item] for item in items])


def _pooling(name: str) -> list[str]:
    """The steps after the network that sentence-transformers' files list, apart from scaling to length 1."""
    from huggingface_hub.errors import RemoteEntryNotFoundError

    if name == MEANING_MODEL:  # a cache that lacks these files must still do without a network
        return _MEAN
    try:
        modules = find_files(name, ["modules.json"])[0].read_json()
    except (FileNotFoundError, RemoteEntryNotFoundError) as error:
        if type(error) not in (FileNotFoundError, RemoteEntryNotFoundError):  # the hub was out of reach
            raise
        return _MEAN
    steps = []
    for module in modules:
        if (kind := module["type"].rpartition(".")[2]) == "Pooling":
            config = find_files(name, [f"{module['path']}/config.json"])[0].read_json()
            flags = [key for key, is_set in config.items() if key.startswith("pooling_mode_") and is_set]
            modes = [re.sub("^pooling_mode_|_tokens?$", "", flag) for flag in flags]
            steps += modes or [str(config.get("pooling_mode"))]
        elif kind not in ("Transformer", "Normalize"):
            steps.append(kind)
    return steps or _MEAN


class _Network:
    def __init__(self, model: EmbeddingModel) -> None:
        quiet_transformers()
        import torch
        import transformers

        self._has_photos = model.metric == "grounding"
        self._reads_first_token = model.reads_first_token
        with as_one_folder(model.files) as folder, loading(f"{model.metric}_model={model.name}"):
            self._model: Any = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
            # The class that SigLIP 1 names needs SentencePiece, and reads no tokenizer.json.
            named = model.files[_TEXT_FILES.index("tokenizer_config.json")].read_json().get("tokenizer_class")
            kind: Any = (
                transformers.PreTrainedTokenizerFast
                if named == "SiglipTokenizer"
                else transformers.AutoTokenizer
            )
            self._tokenizer = kind.from_pretrained(folder)
            if self._has_photos:
                self._images: Any = transformers.AutoImageProcessor.from_pretrained(folder)
        self._model.eval().to("cuda" if torch.cuda.is_available() else "cpu")

    def embed(self, batch: Sequence[Any]) -> Array:
        import torch

        with torch.inference_mode():
            vectors_ND = self._of_photos(batch) if isinstance(batch[0], Photo) else self._of_texts(batch)
            return torch.nn.functional.normalize(vectors_ND, dim=1).cpu().numpy()

    def _of_photos(self, photos: Sequence[Photo]) -> Any:
        import torch

        # One at a time, so that a batch never holds whole photos.
        each = [self._images(_decoded(photo), return_tensors="pt") for photo in photos]
        inputs = {name: torch.cat([one[name] for one in each]).to(self._model.device) for name in each[0]}
        return self._model.get_image_features(**inputs).pooler_output

    def _of_texts(self, texts: Sequence[str]) -> Any:
        # The words' scores ignore case too, and models write in small letters.
        texts = [" ".join(text[:_MOST_CHARACTERS].lower().split()) for text in texts]
        if self._has_photos:
            # SigLIP reads its last position, so it needs the padding that it was trained with.
            length = self._model.config.text_config.max_position_embeddings
            inputs = self._tokens(texts, padding="max_length", max_length=length)
            return self._model.get_text_features(inputs["input_ids"]).pooler_output
        length = min(_MOST_TOKENS, self._model.config.max_position_embeddings)
        inputs = self._tokens(texts, padding=True, max_length=length)
        mask_NL1 = inputs["attention_mask"][..., None]
        hidden_NLD = self._model(**inputs).last_hidden_state
        if self._reads_first_token:
            return hidden_NLD[:, 0]
        return (hidden_NLD * mask_NL1).sum(dim=1) / mask_NL1.sum(dim=1).clamp(min=1)

    def _tokens(self, texts: list[str], **options: Any) -> Mapping[str, Any]:
        inputs = self._tokenizer(texts, truncation=True, return_tensors="pt", **options)
        return dict(inputs.to(self._model.device))


def _decoded(photo: Photo) -> Any:
    try:
        return decode_photo(photo.read(), at_least=512)
    except BadFile as reason:
        raise InputError(
            f"grounding cannot read a photo: {reason} `stepweave check` names the file."
        ) from None


_loaded = lru_cache(maxsize=1)(_Network)
