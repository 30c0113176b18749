"""The copy mechanism (Gu et al. 2016) over the materials list, which Nishimura et al. leave to future work.

A word of the list that the vocabulary lacks is *foreign*. Inside the model its id is V plus the place where
the list first has it.

B procedures, S steps, L words of a step, P places in the list, R rows, V vocabulary, E, H and K widths.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stepweave_models.batch import EOS, PAD, UNK, Batch
from stepweave_models.fitted import PhraseVectors
from stepweave_models.layers import standardise
from stepweave_models.recurrent import BiRNN
from stepweave_models.search_options import Guide

# The share of listed words that training passes off as never seen. Without any, the model would know every
# material of its training set by heart, and have no reason to learn to point.
FORGOTTEN = 0.15


@dataclass(frozen=True)
class Sources:
    keys_BPK: Tensor
    ids_BP: Tensor  # what pointing at each place writes


def relabel(batch: Batch, vocabulary_size: int, forgotten: float) -> tuple[Batch, Tensor]:
    """The batch with the inner ids of foreign words in its text, and the inner ids (B, P) of its list."""
    listed_BP = batch.materials_BMT.flatten(1)
    firsts_BP = (listed_BP[:, :, None] == listed_BP[:, None]).byte().argmax(-1)
    lots_BP = torch.rand_like(listed_BP, dtype=torch.float) if forgotten else torch.ones_like(listed_BP)
    forgotten_BP = (lots_BP.gather(1, firsts_BP) < forgotten) & (listed_BP > EOS)
    ids_BP = torch.where(
        forgotten_BP | (listed_BP >= vocabulary_size), vocabulary_size + firsts_BP, listed_BP
    )

    words_BSL = batch.words_BSL
    if words_BSL is not None:
        words_BW = words_BSL.flatten(1)
        is_listed_BW, places_BW = (words_BW[:, :, None] == listed_BP[:, None]).max(-1)
        words_BSL = torch.where(is_listed_BW, ids_BP.gather(1, places_BW), words_BW).view_as(words_BSL)
    materials_BMT = listed_BP.masked_fill(forgotten_BP, UNK).view_as(batch.materials_BMT)
    return replace(batch, materials_BMT=materials_BMT, words_BSL=words_BSL), ids_BP


def outer_ids(words: Sequence[int], listed: Sequence[int], vocabulary_size: int) -> list[int]:
    return [word if word < vocabulary_size else listed[word - vocabulary_size] for word in words]


def inner_guide(guide: Guide, listed: Sequence[int], vocabulary_size: int) -> Guide:
    def inner(words: Sequence[int]) -> tuple[int, ...]:
        return tuple(w if w < vocabulary_size else vocabulary_size + listed.index(w) for w in words)

    return Guide(inner(guide.start), tuple(map(inner, guide.phrases)))


class Pointer(nn.Module):
    """Lets a decoder choose among the words of the list and those of the vocabulary, in one softmax."""

    def __init__(self, words: PhraseVectors, hidden: int, width: int) -> None:
        super().__init__()
        self.words = words
        self.reader = BiRNN(nn.LSTM, words.width + 1, math.ceil(width / 2))
        self.query = nn.Linear(hidden, width)

    def read(self, batch: Batch, ids_BP: Tensor) -> Sources:
        """A word never seen has no vector, and is known by its neighbours and its place."""
        vectors_BMTE = standardise(self.words(batch.materials_BMT[..., None]))
        opens_BMT1 = torch.zeros_like(vectors_BMTE[..., :1])
        opens_BMT1[:, :, 0] = 1
        inputs_BPE = torch.cat([vectors_BMTE, opens_BMT1], dim=-1).flatten(1, 2)
        return Sources(self.reader(inputs_BPE, batch.material_words)[..., : self.query.out_features], ids_BP)

    def forward(self, logits_RV: Tensor, hidden_RH: Tensor, keys_RPK: Tensor, ids_RP: Tensor) -> Tensor:
        """Log-probabilities (R, V + P). A word's is the sum over all the ways to write it."""
        size, places = logits_RV.shape[1], ids_RP.shape[1]
        pointing_RP = torch.einsum("rk,rpk->rp", self.query(hidden_RH), keys_RPK).float()
        choices = torch.cat([logits_RV.float(), pointing_RP.masked_fill(ids_RP == PAD, -math.inf)], dim=-1)
        generated_RV, copied_RP = choices.softmax(-1).split([size, places], dim=-1)
        merged = F.pad(generated_RV, (0, places)).scatter_add(1, ids_RP, copied_RP)
        unused_RP = ids_RP != size + torch.arange(places, device=ids_RP.device)
        return merged.clamp(min=1e-30).log().masked_fill(F.pad(unused_RP, (size, 0)), -math.inf)
