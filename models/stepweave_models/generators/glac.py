"""GLAC Net (Kim et al. 2018): global and local vectors joined, and a decoder that cascades from step to step.

B procedures, S steps, I input width, H hidden width.
"""

import torch
from torch import Tensor, nn

from stepweave_models.batch import Batch
from stepweave_models.generators.base import EncoderShape, Generator, Plan
from stepweave_models.generators.decoder import Cue
from stepweave_models.generators.recurrent_decoder import RecurrentDecoder
from stepweave_models.layers import projection
from stepweave_models.recurrent import BiRNN


class GLACNet(Generator):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.hidden = hidden = 2 * plan.width
        self.local = projection(plan.input_width, hidden, plan.dropout)
        self.encoder = BiRNN(nn.LSTM, hidden, *(plan.encoder or EncoderShape(hidden, layers=2)))
        self.glocal = projection(hidden + self.encoder.width, hidden, plan.dropout)
        self.decoder = RecurrentDecoder(nn.LSTM, plan, hidden, hidden)

    def forward(self, inputs_BSI: Tensor, batch: Batch) -> Cue:
        local_BSH = self.local(inputs_BSI)
        joined = torch.cat([local_BSH, self.encoder(local_BSH, batch.steps)], dim=-1)
        return Cue(self.glocal(joined), start_BSH=None)  # each step starts where the last one's text ended
