import pytest

from stepweave.plugins import use_plugins

PLUGIN = """
import torch
import stepweave
from stepweave_models.parts import XE

class Counting(torch.optim.SGD):
    '''It keeps plain numbers, for each weight and for each group.'''
    def step(self):
        super().step()
        for group in self.param_groups:
            group["calls"] = group.get("calls", 0) + 1
            for each in group["params"]:
                state = self.state[each]
                state["seen"] = state.get("seen", 0) + 1
                each.data *= 1 - 1e-3 / (state["seen"] + group["calls"])

@stepweave.generator("own", arguments={"optimizer": "sgd"})
class Own(XE):
    def __init__(self, plan):
        super().__init__(plan)
        self.kind = plan.arguments["optimizer"]

    def word_losses(self, logits_NV, batch):
        return super().word_losses(logits_NV, batch) ** 2 / 10

    def configure_optimizer(self, groups, lr):
        first, *rest = groups[0]["params"]
        groups = [{"params": [first], "lr": lr / 4}, {"params": rest}]
        if self.kind == "odd":
            groups[0]["note"] = {1, 2}
        return (Counting if self.kind == "counting" else torch.optim.SGD)(groups, lr, momentum=0.9)
"""


@pytest.fixture
def own(prepared):
    """Makes trials of a plugin with its own loss and optimiser."""
    (file := prepared.folder / "own.py").write_text(PLUGIN)
    yield lambda **settings: prepared.trial([str(file)], model="own", **settings)
    use_plugins([], only=True)
