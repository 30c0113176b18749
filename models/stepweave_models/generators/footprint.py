"""The memory that a language model with LoRA needs, from its shapes alone. tests/gpu checks the factors."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

# The most that are read at once, in prompts with their texts. The words are those that get logits.
POSITIONS_AT_ONCE, WORDS_AT_ONCE = {"cpu": 768, "cuda": 8192}, 1024
_USED = 0.6  # of the free memory. The allocator's blocks never fit exactly.
_BESIDE = 1.5e9  # bytes of a batch's photos, a variant's layers and CUDA's own
_COPIES = 7  # of the adapter: itself, the best epoch's, Adam's two moments and three gradients


@dataclass(frozen=True)
class Footprint:
    """All in bytes."""

    fixed: float
    per_position: float  # in training, with checkpointed layers
    per_position_on_cpu: float  # without
    per_word: float
    per_written: float  # for each position of a text that is being written, or of its prompt

    @staticmethod
    def of(whole: Any, rank: int) -> "Footprint":
        """`whole` has no adapter yet, and may be on the meta device."""
        config, size = whole.config.get_text_config(), whole.dtype.itemsize
        width, layers, heads = config.hidden_size, config.num_hidden_layers, config.num_attention_heads
        shapes = [each.weight.shape for each in whole.get_decoder().modules() if isinstance(each, nn.Linear)]
        widest = max(map(max, shapes), default=4 * width)
        head = getattr(config, "head_dim", None) or width // heads  # some configs have None
        keys = head * (getattr(config, "num_key_value_heads", None) or heads)
        return Footprint(
            sum(each.nbytes for each in whole.parameters()) + 4 * _COPIES * rank * sum(map(sum, shapes)),
            # Each layer's input, and one layer's activations with their gradients.
            size * (layers * width + 7 * widest + 24 * width),
            size * layers * (4 * widest + 10 * width),
            (size + 12) * config.vocab_size,  # the logits, their softmax in 32 bits, and two gradients
            size * (2 * layers * keys + 4 * widest + 8 * width),
        )

    def least(self, positions: int, on_gpu: bool, held: float = 0) -> float:
        """To train on one prompt at a time, whose text has an eighth of its positions.

        `held` counts the words whose logits are all kept, as `variant=full` keeps those of a whole batch.
        """
        each = self.per_position if on_gpu else self.per_position_on_cpu
        return _BESIDE + self.fixed + positions * each + max(positions / 8, held) * self.per_word

    def most(self, on_gpu: bool, held: float = 0) -> float:
        """What training takes where more is free."""
        positions = POSITIONS_AT_ONCE["cuda" if on_gpu else "cpu"]
        return self.least(positions, on_gpu, held)

    def limits(self, device: torch.device) -> tuple[float, float, bool]:
        """The positions and the words that are read at once, and whether layers are checkpointed."""
        positions, free = POSITIONS_AT_ONCE.get(device.type, 0), free_memory(device)
        share = (
            1
            if free is None
            else min(1, _USED * free / (positions * self.per_position + WORDS_AT_ONCE * self.per_word))
        )
        return share * positions, share * WORDS_AT_ONCE, free is not None


def free_memory(device: torch.device) -> int | None:
    """Of a GPU, with what torch holds and does not use."""
    if device.type != "cuda":
        return None
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused
