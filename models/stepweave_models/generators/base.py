"""What a generator is given, and what it must provide.

B procedures, S steps, I input width, N real words, V vocabulary.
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
from stepweave_models.losses import cross_entropy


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
    _label_smoothing = 0.0

    @abstractmethod
    def forward(self, inputs_BSI: Tensor, batch: Batch) -> Cue:
        """Each input is a step's photo, joined to its tree state or to the mean material vector.

        The batch's text may be used for `Cue.losses`, and for nothing else.
        """

    def word_losses(self, logits_NV: Tensor, batch: Batch) -> Tensor:
        """The training loss (N) of each word of `batch.targets_N`. Validation never calls this.

        An update minimises their mean over all its batches and workers.
        """
        return cross_entropy(logits_NV, batch.targets_N, self._label_smoothing)

    def configure_optimizer(self, groups: list[dict[str, Any]], lr: float) -> torch.optim.Optimizer | None:
        """None stands for AdamW. `groups` hold the whole model's weights, with their `weight_decay`."""
        return None
