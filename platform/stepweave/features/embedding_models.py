"""The pretrained models of `meaning` and `grounding`: finding their files, and running them.

N texts or photos, L tokens, D the width of an embedding.
"""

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
from stepweave.features.language_models import as_one_folder, fetching, find_files, first_line, sha256_of
from stepweave.keys import embeddings_key
from stepweave.storage import Location

_TEXT_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
FILES = {"meaning": _TEXT_FILES, "grounding": (*_TEXT_FILES, "preprocessor_config.json")}

_MOST_TOKENS = 128  # of a text for `meaning`: sentence encoders are trained on no more
_MOST_CHARACTERS = 4000  # that are cut into tokens at all
_BATCH_SIZE = 32


@dataclass(frozen=True)
class EmbeddingModel:
    metric: str
    name: str  # as the user gave it
    key: str  # of its files' content, and of the version of the code that applies them
    files: tuple[Location, ...]
    signature: str  # the same wherever the files are

    @staticmethod
    def find(metric: str, name: str) -> "EmbeddingModel":
        """`name` is a folder, or a model on the Hugging Face hub."""
        quiet_transformers()
        with fetching(f"{metric}_model={name}", f"a folder with {', '.join(FILES[metric])}"):
            files = find_files(name, FILES[metric])
            content, config = digest(list(map(sha256_of, files))), dict(files[0].read_json())
        if ("vision_config" in config) != (metric == "grounding"):
            wanted = (
                "an image-text model such as SigLIP or CLIP"
                if metric == "grounding"
                else "a sentence encoder"
            )
            raise InputError(
                f"{metric}_model={name} is of the type {config.get('model_type')}. Give {wanted}."
            )
        key = embeddings_key(metric, content)
        return EmbeddingModel(metric, name, key, files, f"{config.get('model_type')}@{key[:8]}")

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


class _Network:
    def __init__(self, model: EmbeddingModel) -> None:
        quiet_transformers()
        import torch
        import transformers

        self._has_photos = model.metric == "grounding"
        with as_one_folder(model.files) as folder:
            try:
                self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
                self._model: Any = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
                if self._has_photos:
                    self._images: Any = transformers.AutoImageProcessor.from_pretrained(folder)
            except Exception as error:  # a wrong file fails in many ways
                raise InputError(
                    f"{model.metric}_model={model.name} does not load: {first_line(error)}"
                ) from None
        self._model.eval().to("cuda" if torch.cuda.is_available() else "cpu")

    def embed(self, batch: Sequence[Any]) -> Array:
        import torch

        with torch.inference_mode():
            vectors_ND = self._of_photos(batch) if isinstance(batch[0], Photo) else self._of_texts(batch)
            return torch.nn.functional.normalize(vectors_ND, dim=1).cpu().numpy()

    def _of_photos(self, photos: Sequence[Photo]) -> Any:
        import torch

        # One at a time, so that a batch never holds whole photos.
        pixels = [self._images(_decoded(photo), return_tensors="pt")["pixel_values"] for photo in photos]
        return self._model.get_image_features(torch.cat(pixels).to(self._model.device)).pooler_output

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
        sums_ND = (self._model(**inputs).last_hidden_state * mask_NL1).sum(dim=1)
        return sums_ND / mask_NL1.sum(dim=1).clamp(min=1)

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
