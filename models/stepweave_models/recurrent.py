"""Recurrent layers over sequences of unequal length.

B procedures, S positions, N real positions, D width.
"""

import torch
from torch import Tensor, nn

from stepweave_models.ragged import Ragged

Cell = type[nn.GRU] | type[nn.LSTM]


class BiRNN(nn.Module):
    """Reads each sequence in both directions."""

    def __init__(self, cell: Cell, input_width: int, hidden: int, layers: int = 1) -> None:
        super().__init__()
        self.width = 2 * hidden
        widths = [input_width] + [self.width] * (layers - 1)
        self.forwards = nn.ModuleList(cell(width, hidden) for width in widths)
        self.backwards = nn.ModuleList(cell(width, hidden) for width in widths)

    def forward(self, inputs_BSD: Tensor, real: Ragged) -> Tensor:
        """Reads the rows of a padded batch. Padding gives zeros."""
        return real.pad(self.read(real.take(inputs_BSD), real))

    def read(self, inputs_ND: Tensor, real: Ragged) -> Tensor:
        run = real.packing.run
        for forwards, backwards in zip(self.forwards, self.backwards, strict=True):
            inputs_ND = torch.cat(
                [run(forwards, inputs_ND), run(backwards, inputs_ND, backwards=True)], dim=-1
            )
        return inputs_ND
