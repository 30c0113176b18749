"""Clusters the training steps into phases, and counts how phases follow one another.

B procedures, S steps, N sampled steps, K phases, E word width.
"""

import torch
from torch import Tensor

from stepweave_models.fitted import Batches, with_sentences

PHASES = 40
SAMPLE = 50_000  # k-means sees at most about this many steps


def fit_phases(batches: Batches, word_vectors: Tensor, seed: int) -> dict[str, Tensor]:
    centres_KE = _cluster(_sample_sentences(batches, word_vectors, seed), seed)
    count = len(centres_KE)
    # One imagined visit, spread over all phases, leaves no transition impossible.
    first_K = torch.full((count,), 1 / count)
    transitions_KK = torch.full((count, count), 1 / count)
    for batch, sentences_BSE in with_sentences(batches, word_vectors):
        phases_BS = torch.cdist(sentences_BSE, centres_KE[None]).argmin(-1)
        moves = (phases_BS[:, :-1] * count + phases_BS[:, 1:])[batch.step_mask_BS[:, 1:]]
        first_K += phases_BS[:, 0].bincount(minlength=count)
        transitions_KK += moves.bincount(minlength=count * count).view(count, count)
    return {
        "phases.centres": centres_KE,
        "phases.first": first_K / first_K.sum(),
        "phases.transitions": transitions_KK / transitions_KK.sum(1, keepdim=True),
    }


def _sample_sentences(batches: Batches, word_vectors: Tensor, seed: int) -> Tensor:
    share = SAMPLE / sum(int(batch.step_mask_BS.sum()) for batch in batches())
    generator = torch.Generator().manual_seed(seed)
    sample = []
    for batch, sentences_BSE in with_sentences(batches, word_vectors):
        drawn_BS = torch.rand(batch.step_mask_BS.shape, generator=generator) < share
        sample.append(sentences_BSE[batch.step_mask_BS & drawn_BS])
    return torch.cat(sample)


def _cluster(sentences_NE: Tensor, seed: int) -> Tensor:
    from sklearn.cluster import KMeans  # nothing else in this package needs more than torch
    from threadpoolctl import threadpool_limits

    distinct = len(sentences_NE.round(decimals=3).unique(dim=0))
    with threadpool_limits(1):  # threads add up their sums in no fixed order
        clusters = KMeans(min(PHASES, distinct), n_init=3, random_state=seed).fit(sentences_NE.numpy())
    return torch.from_numpy(clusters.cluster_centers_).float().contiguous()
