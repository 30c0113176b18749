"""The full model's second look: the tree and the photos again, from the generated text (section IV-B).

B procedures, S steps, N real words, V vocabulary, D width, F photo width.
"""

import torch
from torch import Tensor, nn

from stepweave_models.batch import NO_PARENT, PAD, Batch
from stepweave_models.losses import Loss
from stepweave_models.recurrent import BiRNN
from stepweave_models.tree.links import Links
from stepweave_models.tree.sampling import embed_sample
from stepweave_models.tree.vae import PhotoVAE


class Reprediction(nn.Module):
    def __init__(self, vocabulary_size: int, width: int, photo_width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, width)
        self.reader = BiRNN(nn.LSTM, width, width)  # E_y
        self.step2image = PhotoVAE(2 * width, width, photo_width)

    def forward(
        self, logits_NV: Tensor, tau: float | None, links: Links, photos_BSF: Tensor, batch: Batch
    ) -> dict[str, Loss]:
        """It reads a straight-through sample of the decoder's words, so that its losses reach the decoder."""
        assert batch.words_BSL is not None
        # A word that only a pointer can write has no embedding, and is passed over.
        written_ND = embed_sample(logits_NV[:, : self.embedding.num_embeddings], self.embedding.weight, tau)
        read_ND = self.reader.read(written_ND, batch.words)
        lengths_BS, steps_N = (batch.words_BSL != PAD).sum(-1), batch.words.sequences_N
        sums = read_ND.new_zeros(lengths_BS.numel(), read_ND.shape[1]).index_add(0, steps_N, read_ND)
        texts_BSD = sums.unflatten(0, lengths_BS.shape) / lengths_BS.clamp(min=1)[..., None]  # z_ŷ
        true_BC = links.true_parents(batch)
        target_BC = torch.where(true_BC == NO_PARENT, links.best_parents(), true_BC)
        return {
            "tc": links.towards(texts_BSD).loss(target_BC),
            "s2i": self.step2image(texts_BSD, photos_BSF, batch),
        }
