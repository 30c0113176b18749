"""Fits the regression of `stepweave_models.photo_words`, in two passes and in constant memory.

N steps, L words, F photo width, P its main axes, D regressors, T terms, K folds, Z terms of all N steps.
"""

from collections import Counter
from collections.abc import Hashable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from stepweave_models.batch import EOS, PAD
from stepweave_models.fitted import Batches
from stepweave_models.photo_words import FIRST_PAIR, HELD_OUT, PREFIX, regressors, terms_of, tf_idf

RIDGE = 3.0  # The least squared error asks for more, which makes every step's words too much alike.
AXES = 128
FOLDS = 10
MOST_TERMS = 2**14
MOST_STEPS = 2**15  # that give the terms, the axes and the texts to retrieve. The regression reads all.
MOST_WORDS = 256  # of such a step


def fit_photo_words(batches: Batches, groups: Sequence[Hashable], steps: int) -> dict[str, Tensor]:
    """`groups` has the group of each training procedure, and `steps` counts the steps of them all."""
    photos_NF, texts_NL = _sample(batches, every=-(-steps // MOST_STEPS))
    mean_F, axes_FP = _main_axes(photos_NF)
    terms_T, idf_T = _terms(texts_NL)
    folds, width = _folds(groups), 2 * axes_FP.shape[1] + 4

    # The normal equations, XᵀX and YᵀX, of each fold by itself.
    squares_KDD = torch.zeros(int(folds.max()) + 1, width, width, dtype=torch.float64)
    products_KTD = torch.zeros(len(squares_KDD), len(terms_T), width)
    for batch in batches():
        assert batch.source_B is not None
        assert batch.words_BSL is not None
        inputs_ND = regressors(batch, mean_F, axes_FP)[batch.step_mask_BS]
        folds_N = folds[batch.source_B].repeat_interleave(batch.step_mask_BS.sum(1))
        for fold in folds_N.unique():
            squares_KDD[fold] += inputs_ND[folds_N == fold].T @ inputs_ND[folds_N == fold]
        places_NL, weights_NL = tf_idf(batch.words_BSL[batch.step_mask_BS], terms_T, idf_T)
        rows_Z, at_Z = weights_NL.nonzero(as_tuple=True)
        products_KTD.flatten(0, 1).index_add_(
            0,
            folds_N[rows_Z] * len(terms_T) + places_NL[rows_Z, at_Z],
            weights_NL[rows_Z, at_Z, None] * inputs_ND[rows_Z],
        )
    usual_T = products_KTD[..., -1].sum(0) / steps  # the last regressor is 1
    products_KTD -= usual_T[:, None] * squares_KDD[:, None, -1].float()  # Y is now its difference from that
    squares_DD, products_TD = squares_KDD.sum(0), products_KTD.sum(0)
    words = int((terms_T < FIRST_PAIR).sum())
    held_out = [
        (products_TD[:words] - own_TD[:words]) @ _inverse(squares_DD - own_DD)
        for own_DD, own_TD in zip(squares_KDD, products_KTD, strict=True)
    ]
    tensors = {"mean": mean_F, "axes": axes_FP, "terms": terms_T, "idf": idf_T, "usual": usual_T}
    return {PREFIX + name: each for name, each in tensors.items()} | {
        f"{PREFIX}weights": products_TD @ _inverse(squares_DD),
        f"{HELD_OUT}weights": torch.stack(held_out),
        f"{HELD_OUT}folds": folds,
        "training_texts": texts_NL.unique(dim=0),
    }


def _inverse(squares_DD: Tensor) -> Tensor:
    return (squares_DD + RIDGE * torch.eye(len(squares_DD))).inverse().float()


def _sample(batches: Batches, every: int) -> tuple[Tensor, Tensor]:
    """The photos and the texts of every so many procedures."""
    photos, texts = [], []
    for batch in batches():
        assert batch.source_B is not None
        assert batch.words_BSL is not None
        kept_BS = batch.step_mask_BS & (batch.source_B % every == 0)[:, None]
        photos.append(F.normalize(batch.photos_BSF[kept_BS & batch.has_photo_BS], dim=-1))
        words_NL = batch.words_BSL[kept_BS].int()
        texts.append(F.pad(words_NL.masked_fill(words_NL == EOS, PAD), (0, MOST_WORDS - words_NL.shape[1])))
    texts_NL = torch.cat(texts)
    return torch.cat(photos), texts_NL[:, (texts_NL != PAD).any(0)]


def _main_axes(photos_NF: Tensor) -> tuple[Tensor, Tensor]:
    """Their mean and their principal components, which bound the cost whatever the encoder's width."""
    mean_F = photos_NF.sum(0) / max(1, len(photos_NF))
    if photos_NF.shape[1] <= AXES:
        return mean_F, torch.eye(len(mean_F))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        centred_NF = F.pad(photos_NF - mean_F, (0, 0, 0, max(0, AXES - len(photos_NF))))
        return mean_F, torch.svd_lowrank(centred_NF, AXES, niter=4)[2]


def _terms(texts_NL: Tensor) -> tuple[Tensor, Tensor]:
    """The commonest terms in ascending order, and their inverse document frequencies."""
    found = torch.cat([(terms := terms_of(each))[terms != PAD] for each in texts_NL.split(1024)])
    terms, counts = found.unique(return_counts=True)
    # A term that only one step has cannot be told from chance, but in a tiny corpus there may be no other.
    count = min(MOST_TERMS, int((counts > 1).sum()) or len(counts))
    kept_T = counts.argsort(descending=True, stable=True)[:count].sort().values
    return terms[kept_T], 1 + ((1 + len(texts_NL)) / (1 + counts[kept_T])).log()


def _folds(groups: Sequence[Hashable]) -> Tensor:
    """Each procedure's fold. The groups are dealt out in turn, from the largest down."""
    if 2 * max(Counter(groups).values()) > len(groups):  # without that group, too little would be left
        groups = range(len(groups))
    fold_of = {group: rank % FOLDS for rank, (group, _) in enumerate(Counter(groups).most_common())}
    return torch.tensor([fold_of[group] for group in groups])
