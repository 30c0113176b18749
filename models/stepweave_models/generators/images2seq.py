"""Images2seq: a biLSTM over the photos, and an LSTM decoder that starts afresh at each step.

B procedures, S steps, I input width, C context width.
"""

from torch import Tensor, nn

from stepweave_models.batch import Batch
from stepweave_models.generators.base import EncoderShape, Generator, Plan
from stepweave_models.generators.decoder import Cue
from stepweave_models.generators.recurrent_decoder import RecurrentDecoder
from stepweave_models.layers import projection
from stepweave_models.recurrent import BiRNN


class Images2seq(Generator):
    def __init__(self, plan: Plan, readout: nn.Module | None = None) -> None:
        super().__init__()
        width = plan.width
        self.local = projection(plan.input_width, width, plan.dropout)
        self.encoder = BiRNN(nn.LSTM, width, *(plan.encoder or EncoderShape(width, layers=1)))
        self.start = nn.Linear(self.encoder.width, width)
        self.decoder = RecurrentDecoder(nn.LSTM, plan, self.encoder.width, width, readout=readout)

    def forward(self, inputs_BSI: Tensor, batch: Batch) -> Cue:
        context_BSC = self.encoder(self.local(inputs_BSI), batch.steps)
        return Cue(context_BSC, start_BSH=self.start(context_BSC).tanh())
