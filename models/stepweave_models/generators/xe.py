"""XE: Chandu et al.'s baseline, which is the base model of Wang et al. 2018 (AREL).

B procedures, S steps, I input width, D width.
"""

from torch import Tensor, nn

from stepweave_models.batch import Batch
from stepweave_models.generators.base import EncoderShape, Generator, Plan
from stepweave_models.generators.decoder import Cue
from stepweave_models.generators.recurrent_decoder import RecurrentDecoder
from stepweave_models.layers import projection
from stepweave_models.ragged import Ragged
from stepweave_models.recurrent import BiRNN


class ResidualBiGRU(nn.Module):
    """Adds the narrative context of a biGRU to each step's own vector."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.rnn = BiRNN(nn.GRU, plan.width, *(plan.encoder or EncoderShape(plan.width // 2, layers=1)))
        self.out = nn.Linear(self.rnn.width, plan.width)

    def forward(self, steps_BSD: Tensor, steps: Ragged) -> Tensor:
        context_BSD: Tensor = self.out(self.rnn(steps_BSD, steps))
        return steps_BSD + context_BSD


def gru_decoder(plan: Plan) -> RecurrentDecoder:
    """Its readout narrows to half the width, which halves the cost of the output layer."""
    width, narrow = plan.width, plan.width // 2
    readout = nn.Sequential(nn.Linear(width, narrow), nn.Tanh())
    return RecurrentDecoder(nn.GRU, plan, width, width, readout=readout, readout_width=narrow)


class XE(Generator):
    """A photo reaches the decoder on two paths: through the encoder, and as its first state."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.local = projection(plan.input_width, plan.width, plan.dropout)
        self.encoder = ResidualBiGRU(plan)
        self.start = projection(plan.input_width, plan.width, plan.dropout)
        self.decoder = gru_decoder(plan)

    def forward(self, inputs_BSI: Tensor, batch: Batch) -> Cue:
        context_BSD = self.encoder(self.local(inputs_BSI), batch.steps).relu()
        return Cue(context_BSD, start_BSH=self.start(inputs_BSI).tanh())
