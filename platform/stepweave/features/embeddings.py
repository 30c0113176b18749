"""The embeddings of texts and photos, filed in the workspace by content."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stepweave.evaluation.formulas import Array
from stepweave.evaluation.ranks import Item, name_of
from stepweave.evaluation.scores import Scores
from stepweave.features.embedding_models import EmbeddingModel
from stepweave.features.language_models import copy_files
from stepweave.features.photo_cache import PhotoCache
from stepweave.storage import Location
from stepweave.workspace import Workspace

_PACK_SIZE = 256  # texts or photos that an actor embeds and stores at a time


@dataclass(frozen=True)
class StoredEmbeddings:
    model: EmbeddingModel
    folder: Location

    @staticmethod
    def find(metric: str, name: str, workspace: Workspace) -> "StoredEmbeddings":
        """Copies the model into the workspace, where every node finds it."""
        found = EmbeddingModel.find(metric, name)
        copies = copy_files(found.files, workspace.embedding_model(found.key))
        return StoredEmbeddings(replace(found, files=copies), workspace.embeddings(found.key))

    @staticmethod
    def behind(metric: str, scores: Scores, workspace: Workspace) -> "StoredEmbeddings":
        """For finding other stored scores by the same model. It has no files, and cannot embed."""
        signature = scores.signatures[metric].partition("|")[0].removeprefix("model:")
        model = EmbeddingModel(metric, signature, signature, (), signature)
        return StoredEmbeddings(model, workspace.embeddings(signature))

    @property
    def signature(self) -> str:
        return self.model.signature

    @cached_property
    def _cache(self) -> PhotoCache:
        return PhotoCache(self.folder)

    def of(self, items: Sequence[Item]) -> Array:
        """What is not stored is embedded here and not kept, as is each epoch's text under `select`."""
        names, pack_of = list(map(name_of, items)), self._cache.index()
        vectors = self._cache.read({pack_of[name] for name in names if name in pack_of}, set(names))
        if missing := {name: item for name, item in zip(names, items, strict=True) if name not in vectors}:
            vectors.update(zip(missing, self.model.of(list(missing.values())), strict=True))
        return np.stack([vectors[name] for name in names])

    def missing_packs(self, items: Iterable[Item]) -> list[list[Item]]:
        stored = self._cache.index()
        missing = [item for item in dict.fromkeys(items) if name_of(item) not in stored]
        return [missing[start : start + _PACK_SIZE] for start in range(0, len(missing), _PACK_SIZE)]

    def add_pack(self, items: Sequence[Item]) -> None:
        self._cache.add(list(map(name_of, items)), list(self.model.of(items)))
