"""What is fitted on the training split before a model trains, and stays frozen.

B procedures, S steps, W words, E word width, K phases, F photo width, J joint width, N training steps.

word_vectors         W×E   word2vec, centred
phases.centres       K×E   k-means centres of the steps' sentence vectors
phases.first         K     the distribution of a procedure's first phase
phases.transitions   K×K   row k: the distribution of the phase that follows phase k
joint.weight         J×F   the photo side of the joint embedding
joint.bias           J
retrieval.steps      N×J   each training step's text in the joint space, of length 1
retrieval.owners     N     the training procedure that each came from
examples.*                 training steps for a language model to be shown: see `fit_examples`
photo_words.*              the regression from photos to words: see `fit_photo_words`
training_texts       N×L   the steps that `model=retrieval` copies
"""

from collections.abc import Callable, Iterator, Mapping

import torch.nn.functional as F
from torch import Tensor, nn

from stepweave_models.batch import EOS, PAD, UNK, Batch
from stepweave_models.layers import in_float32, standardise

Fitted = Mapping[str, Tensor]

Batches = Callable[[], Iterator[Batch]]  # each call streams the split afresh, in the same order


class Frozen(nn.Module):
    """Holds fitted tensors. They move with the model, but are no part of its checkpoint."""

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor, persistent=False)


class PhraseVectors(Frozen):
    """F_mat, and the sentence vectors: the direction of a phrase's mean word vector. Padding gives zeros."""

    vectors_WE: Tensor

    def __init__(self, vectors_WE: Tensor) -> None:
        super().__init__(vectors_WE=vectors_WE)
        self.width = vectors_WE.shape[1]

    def forward(self, phrases: Tensor) -> Tensor:
        """Maps word ids (…, L) to unit vectors (…, E)."""
        known = phrases.masked_fill(phrases >= len(self.vectors_WE), UNK)
        words_PL = known.masked_fill(known == EOS, PAD).flatten(end_dim=-2)
        means_PE = F.embedding_bag(words_PL, self.vectors_WE, mode="mean", padding_idx=PAD)
        return F.normalize(means_PE, dim=-1).view(*phrases.shape[:-1], self.width)


class JointPhotos(Frozen):
    """F_v: photos as unit vectors in the joint photo-and-step space. A missing photo gives zeros."""

    weight_JF: Tensor
    bias_J: Tensor

    def __init__(self, fitted: Fitted) -> None:
        super().__init__(weight_JF=fitted["joint.weight"], bias_J=fitted["joint.bias"])
        self.width = len(self.bias_J)

    def forward(self, photos_BSF: Tensor, has_photo_BS: Tensor) -> Tensor:
        with in_float32(photos_BSF):  # the same neighbours at any precision
            joint_BSJ = F.linear(standardise(photos_BSF), self.weight_JF, self.bias_J)
        return F.normalize(joint_BSJ, dim=-1).masked_fill(~has_photo_BS[..., None], 0)


def with_sentences(batches: Batches, word_vectors: Tensor) -> Iterator[tuple[Batch, Tensor]]:
    """Each batch, and the sentence vectors (B, S, E) of its steps."""
    sentences = PhraseVectors(word_vectors)
    for batch in batches():
        yield batch, sentences(batch.words_BSL)
