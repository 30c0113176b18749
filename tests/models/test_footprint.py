import pytest
import torch

from stepweave_models.generators.footprint import Footprint
from stepweave_models.generators.language_model import without_weights


@pytest.mark.parametrize("kind", ["ministral", "mixtral"])
def test_a_config_may_leave_the_width_of_a_head_open(kind):
    config = {"model_type": kind, "num_hidden_layers": 1, "hidden_size": 64, "num_attention_heads": 8}
    stated = without_weights(config | {"head_dim": 8}, torch.float32)
    expected, stated.config.head_dim = Footprint.of(stated, 4), None
    assert Footprint.of(stated, 4) == expected
