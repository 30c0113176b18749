"""XE with a changed loss: stepweave run train corpus=DIR plugins=[examples/unlikelihood] model=unlikelihood

N real words, V vocabulary.
"""

from torch import Tensor

import stepweave
from stepweave_models.parts import XE, Batch, Plan

from .repeats import repeat_penalty


@stepweave.generator("unlikelihood", arguments={"alpha": 0.5})
class Unlikelihood(XE):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.alpha = float(plan.arguments["alpha"])

    def word_losses(self, logits_NV: Tensor, batch: Batch) -> Tensor:
        return super().word_losses(logits_NV, batch) + self.alpha * repeat_penalty(logits_NV, batch)
