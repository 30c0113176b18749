"""What a generator is given, and what it must provide.

B procedures, S steps, I input width.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from stepweave_models.batch import Batch
from stepweave_models.config import Argument
from stepweave_models.fitted import Fitted
from stepweave_models.generators.decoder import Cue, Decoder


class EncoderShape(NamedTuple):
    hidden: int  # per direction
    layers: int


@dataclass(frozen=True, kw_only=True)
class Plan:
    input_width: int
    width: int
    dropout: float
    vocabulary_size: int
    encoder: EncoderShape | None  # set for wide and deep; otherwise the generator chooses
    fitted: Fitted
    arguments: Mapping[str, Argument] = field(default_factory=dict)  # its `model_args`, with their defaults
    reads_materials: bool = False
    has_tree: bool = False  # whether the inputs hold tree states
    language_model: Mapping[str, Any] | None = None
    frozen_type: torch.dtype = torch.float32  # for large weights that are not trained


class Generator(nn.Module, ABC):
    """Built from a `Plan`. It knows nothing of variants or infilling: both arrive through its inputs."""

    decoder: Decoder

    @abstractmethod
    def forward(self, inputs_BSI: Tensor, batch: Batch) -> Cue:
        """Each input is a step's photo, joined to its tree state or to the mean material vector.

        The batch's text may be used for `Cue.losses`, and for nothing else.
        """
