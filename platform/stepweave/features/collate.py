"""Rows of a shard to the batch that a model takes.

B procedures, S steps, M materials, L words of a step, T words of a material, F photo features,
Q numbers in a photo's tokens.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from stepweave.features.rows import Row, photos_of
from stepweave_models.batch import EOS, NO_PARENT, PAD, UNK, Batch


@dataclass(frozen=True)
class Collator:
    vocabulary_size: int
    max_steps: int | None = None
    is_labeled: Callable[[Row], bool] = lambda _: False
    copy: bool = False  # whether a model can write a word of the materials that its vocabulary lacks

    def inputs(self, rows: Sequence[Row]) -> Batch:
        """What generation may see: neither the text nor the tree."""
        steps = [len(row["has_photo"][: self.max_steps]) for row in rows]
        step_mask_BS = torch.arange(max(steps)) < torch.tensor(steps)[:, None]
        present = [each for row in rows for each in row["has_photo"][: self.max_steps]]
        has_tokens = "tokens" in rows[0]
        return Batch(
            photos_BSF=self._padded(rows, "photos"),
            step_mask_BS=step_mask_BS,
            has_photo_BS=step_mask_BS.masked_scatter(step_mask_BS, torch.tensor(present)),
            materials_BMT=_pad_words([row["materials"] for row in rows]),
            source_B=torch.tensor([row["source"] for row in rows]),
            tokens_BSQ=self._padded(rows, "tokens") if has_tokens else None,
            title_BT=_pad_words([[row["title"]] for row in rows])[:, 0] if has_tokens else None,
        )

    def with_targets(self, rows: Sequence[Row]) -> Batch:
        batch = self.inputs(rows)
        words_BSL = _pad_words([[[*step, EOS] for step in row["words"][: self.max_steps]] for row in rows])
        unknown_BSL = words_BSL >= self.vocabulary_size
        if self.copy:
            unknown_BSL &= torch.stack(list(map(torch.isin, words_BSL, batch.materials_BMT))).logical_not()
        labeled = [self.is_labeled(row) for row in rows]
        material_parents_BM = torch.full(batch.materials_BMT.shape[:2], NO_PARENT)
        step_parents_BS = torch.full(batch.step_mask_BS.shape, NO_PARENT)
        for index, row in enumerate(rows):
            if labeled[index]:
                links = row["material_parents"], row["step_parents"][: self.max_steps]
                for parents, given in zip((material_parents_BM, step_parents_BS), links, strict=True):
                    parents[index, : len(given)] = torch.tensor(given)
        # A link to a step that was cut off is no label.
        steps = step_parents_BS.shape[1]
        return replace(
            batch,
            words_BSL=words_BSL.masked_fill(unknown_BSL, UNK),
            material_parents_BM=material_parents_BM.masked_fill(material_parents_BM >= steps, NO_PARENT),
            step_parents_BS=step_parents_BS.masked_fill(step_parents_BS >= steps, NO_PARENT),
            labeled_B=torch.tensor(labeled),
        )

    def _padded(self, rows: Sequence[Row], column: str) -> torch.Tensor:
        photos = [photos_of(row, column)[: self.max_steps] for row in rows]
        padded = np.zeros((len(rows), max(map(len, photos)), photos[0].shape[1]), np.float32)
        for index, vectors in enumerate(photos):
            padded[index, : len(vectors)] = vectors
        return torch.from_numpy(padded)


def _pad_words(procedures: Sequence[Sequence[Sequence[int]]]) -> torch.Tensor:
    """No dimension is ever empty: a batch without materials has one that is all padding."""
    longest = max((len(words) for texts in procedures for words in texts), default=1)
    padded = np.full((len(procedures), max(1, *map(len, procedures)), longest), PAD, np.int64)
    for index, texts in enumerate(procedures):
        for place, words in enumerate(texts):
            padded[index, place, : len(words)] = words
    return torch.from_numpy(padded)
