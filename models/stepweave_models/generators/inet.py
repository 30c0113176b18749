"""INet: Jung et al. 2020, "Hide-and-Tell". Its hiding of photos is left to the `infill` setting.

B procedures, S steps, I input width, D width, A attention width.
"""

import torch.nn.functional as F
from torch import Tensor, nn

from stepweave_models.batch import Batch
from stepweave_models.generators.base import Generator, Plan
from stepweave_models.generators.decoder import Cue
from stepweave_models.generators.xe import ResidualBiGRU, gru_decoder
from stepweave_models.layers import projection


class RelationalBlock(nn.Module):
    """A biGRU, then a non-local layer in which every step attends to every other."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.recurrent = ResidualBiGRU(plan)
        self.query_key_value = nn.Linear(plan.width, 3 * (plan.width // 2), bias=False)
        self.out = nn.Linear(plan.width // 2, plan.width)

    def forward(self, steps_BSD: Tensor, batch: Batch) -> Tensor:
        steps_BSD = self.recurrent(steps_BSD, batch.steps)
        queries_BSA, keys_BSA, values_BSA = self.query_key_value(steps_BSD).chunk(3, dim=-1)
        related_BSA = F.scaled_dot_product_attention(
            queries_BSA, keys_BSA, values_BSA, batch.step_mask_BS[:, None]
        )
        related_BSD: Tensor = steps_BSD + self.out(related_BSA)
        return related_BSD


class INet(Generator):
    """The first block imagines what hidden photos showed, and the second prepares to tell it."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.local = projection(plan.input_width, plan.width, plan.dropout)
        self.imagine = RelationalBlock(plan)
        self.tell = RelationalBlock(plan)
        self.start = nn.Linear(plan.width, plan.width)
        self.decoder = gru_decoder(plan)

    def forward(self, inputs_BSI: Tensor, batch: Batch) -> Cue:
        imagined_BSD = self.imagine(self.local(inputs_BSI), batch)
        context_BSD = self.tell(imagined_BSD, batch)
        return Cue(context_BSD, start_BSH=self.start(context_BSD).tanh())
