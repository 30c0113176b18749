"""The token-level unlikelihood loss of Welleck et al. 2020, over a whole procedure.

B procedures, W places for words in a procedure, N real words, V vocabulary.
"""

import torch
from torch import Tensor

from stepweave_models.parts import Batch

SPECIAL_WORDS = 4  # padding, unknown, start and end


def repeat_penalty(logits_NV: Tensor, batch: Batch) -> Tensor:
    """−Σ log(1 − p(c)), over the words c that the procedure has had so far, except the true next word."""
    assert batch.words_BSL is not None
    words_BW = batch.words_BSL.flatten(1)
    procedures_N, places_N = words_BW.nonzero(as_tuple=True)
    is_earlier_NW = torch.arange(words_BW.shape[1], device=words_BW.device) < places_N[:, None]
    is_repeat_NV = torch.zeros_like(logits_NV).scatter(1, words_BW[procedures_N] * is_earlier_NW, 1)
    is_repeat_NV = is_repeat_NV.scatter(1, batch.targets_N[:, None], 0)
    is_repeat_NV[:, :SPECIAL_WORDS] = 0
    return -((1 - logits_NV.softmax(-1)).clamp(min=1e-5).log() * is_repeat_NV).sum(-1)
