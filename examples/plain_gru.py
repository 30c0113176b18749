"""A plugin with a generator: stepweave run train corpus=DIR plugins=[examples/plain_gru.py] model=plain_gru

B procedures, S steps, I input width, C context width.
"""

from torch import Tensor, nn

import stepweave
from stepweave_models.parts import Batch, BiRNN, Cue, EncoderShape, Generator, Plan, RecurrentDecoder


@stepweave.generator("plain_gru", arguments={"layers": 1})
class PlainGRU(Generator):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        shape = plan.encoder or EncoderShape(plan.width, int(plan.arguments["layers"]))
        self.encoder = BiRNN(nn.GRU, plan.input_width, *shape)
        self.start = nn.Linear(self.encoder.width, plan.width)
        self.decoder = RecurrentDecoder(nn.GRU, plan, self.encoder.width, plan.width)

    def forward(self, inputs_BSI: Tensor, batch: Batch) -> Cue:
        context_BSC = self.encoder(inputs_BSI, batch.steps)
        return Cue(context_BSC, start_BSH=self.start(context_BSC).tanh())
