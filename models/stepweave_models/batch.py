"""The one input of every model.

B procedures, S steps, F photo width, M materials, T words of a material or a title, L words of a step,
Q numbers in a photo's tokens.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from stepweave_models.ragged import Ragged, send

PAD, UNK, BOS, EOS = range(4)
NO_PARENT = -1


@dataclass(frozen=True, kw_only=True)
class Batch:
    """A word's id may lie past the vocabulary only if the procedure's materials hold that word."""

    photos_BSF: Tensor  # the encoder's raw features; zeros where missing or padding
    step_mask_BS: Tensor
    has_photo_BS: Tensor
    materials_BMT: Tensor  # word ids, then PAD; M and T are at least 1
    words_BSL: Tensor | None = None  # a step's words, EOS, then PAD
    material_parents_BM: Tensor | None = None  # NO_PARENT where there is no label
    step_parents_BS: Tensor | None = None
    labeled_B: Tensor | None = None
    source_B: Tensor | None = None  # the index in the training split; -1 outside it
    tokens_BSQ: Tensor | None = None  # each photo's sequence from a vision tower, laid end to end
    title_BT: Tensor | None = None
    on_host: "Batch | None" = None  # the batch before `to` moved it

    def to(self, device: torch.device) -> "Batch":
        if device == self.photos_BSF.device:
            return self
        return replace(self, **self._mapped(lambda value: send(value, device)), on_host=self._host)

    def twice(self) -> "Batch":
        """With each procedure followed by itself."""
        doubled = self._mapped(lambda value: value.repeat_interleave(2, dim=0))
        return replace(self, **doubled, on_host=self.on_host and self.on_host.twice())

    @property
    def material_mask_BM(self) -> Tensor:
        return (self.materials_BMT != PAD).any(-1)

    @property
    def sources(self) -> list[int]:
        """`source_B`, without waiting for a device."""
        source_B = self._host.source_B
        return [-1] * len(self.step_mask_BS) if source_B is None else source_B.tolist()

    @property
    def targets_N(self) -> Tensor:
        """The N real words, in order."""
        words = self.words
        assert self.words_BSL is not None
        return words.take(self.words_BSL)

    @cached_property
    def steps(self) -> Ragged:
        return self._ragged(self._host.step_mask_BS)

    @cached_property
    def words(self) -> Ragged:
        if self._host.words_BSL is None:
            raise ValueError("This batch is for generation, and has no words.")
        return self._ragged(self._host.words_BSL != PAD)

    @cached_property
    def materials(self) -> Ragged:
        return self._ragged(_never_empty(self._host.material_mask_BM))

    @cached_property
    def material_words(self) -> Ragged:
        """Of `materials_BMT.flatten(1)`."""
        return self._ragged(_never_empty(self._host.materials_BMT.flatten(1) != PAD))

    @property
    def _host(self) -> "Batch":
        return self.on_host or self

    def _mapped(self, change: Callable[[Tensor], Tensor]) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: change(value) for name, value in values.items() if isinstance(value, Tensor)}

    def _ragged(self, mask: Tensor) -> Ragged:
        return Ragged(mask, self.photos_BSF.device)


def _never_empty(mask_BM: Tensor) -> Tensor:
    """A recurrent layer cannot read an empty list, so it gets one blank."""
    return mask_BM | (torch.arange(mask_BM.shape[1]) == 0)
