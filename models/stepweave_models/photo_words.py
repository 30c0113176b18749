"""Which words go with a photo: a ridge regression from a step's photos to the TF-IDF vector of its text.

A term is a word or a pair of words. B procedures, S steps, R steps in a row, K texts, L words, F photo width,
D regressors, T terms, of which the first U are single words, V vocabulary.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from stepweave_models.batch import EOS, PAD, Batch
from stepweave_models.fitted import Fitted, Frozen
from stepweave_models.layers import in_float32

PREFIX = "photo_words."
HELD_OUT = f"{PREFIX}held_out."  # starts the names of the tensors that only training reads
FIRST_PAIR = 2**21  # no vocabulary is this large

_WHOLE, _PLACE = math.sqrt(0.4), math.sqrt(0.1)  # beside 1 for the step's own photo
_SMOOTHING = 0.3  # of a word's mean weight, added to its predicted one
_COMMON = 0.25  # the share of the mean text that a step's text is still expected to match
_LISTED = 1.0  # the weight of the materials' names, beside 1 for what the photos predict


def without_held_out(fitted: Fitted) -> dict[str, Tensor]:
    return {name: each for name, each in fitted.items() if not name.startswith(HELD_OUT)}


def terms_of(words: Tensor) -> Tensor:
    """Maps word ids (…, L) to their different terms (…, 2L − 1), with PAD in the other places."""
    words = words.long().masked_fill(words <= EOS, PAD)
    firsts, seconds = words[..., :-1], words[..., 1:]
    pairs = (firsts * FIRST_PAIR + seconds) * ((firsts != PAD) & (seconds != PAD))
    terms = torch.cat([words, pairs], dim=-1).sort().values
    return terms.masked_fill(terms == F.pad(terms[..., :-1], (1, 0)), PAD)


def tf_idf(words: Tensor, terms_T: Tensor, idf_T: Tensor) -> tuple[Tensor, Tensor]:
    """Each text as a sparse vector of length 1: places in T, and their weights. A term counts once."""
    terms = terms_of(words)
    places = torch.searchsorted(terms_T, terms).clamp(max=len(terms_T) - 1)
    return places, F.normalize(idf_T[places] * (terms_T[places] == terms), dim=-1)


def regressors(batch: Batch, mean_F: Tensor, axes_FP: Tensor) -> Tensor:
    """(B, S, D): the step's photo, its procedure's mean photo, its place in the procedure, and a 1."""
    # An encoder's features are mostly their mean, which tells no photo from another.
    photos_BSF = F.normalize(F.normalize(batch.photos_BSF, dim=-1) - mean_F, dim=-1)
    photos_BSF = photos_BSF.masked_fill(~batch.has_photo_BS[..., None], 0)
    whole_B1F = F.normalize(photos_BSF.sum(1, keepdim=True), dim=-1)
    own_BSP, counted_BS = photos_BSF @ axes_FP, batch.step_mask_BS.cumsum(1) - 1
    place_BS = counted_BS / counted_BS[:, -1:].clamp(min=1)
    places_BS3 = torch.stack([place_BS == 0, place_BS, place_BS == 1], dim=-1)
    parts = own_BSP, _WHOLE * (whole_B1F @ axes_FP).expand_as(own_BSP), _PLACE * places_BS3
    return F.pad(torch.cat(parts, dim=-1), (0, 1), value=1)


class PhotoWords(Frozen):
    """A step without a photo is predicted from the other photos and its place."""

    mean_F: Tensor
    axes_FP: Tensor
    terms_T: Tensor
    idf_T: Tensor
    usual_T: Tensor
    weights_TD: Tensor
    held_out_KUD: Tensor

    def __init__(self, fitted: Fitted, reads_materials: bool = False) -> None:
        names = ("mean_F", "axes_FP", "terms_T", "idf_T", "usual_T", "weights_TD")
        super().__init__(**{name: fitted[PREFIX + name.partition("_")[0]] for name in names})
        self.reads_materials, self._words = reads_materials, int((self.terms_T < FIRST_PAIR).sum())
        self._folds: list[int] = []
        if f"{HELD_OUT}folds" in fitted:
            self.register_buffer("held_out_KUD", fitted[f"{HELD_OUT}weights"], persistent=False)
            self._folds = fitted[f"{HELD_OUT}folds"].tolist()

    def prior(self, batch: Batch, vocabulary_size: int) -> Tensor:
        """(B, S, V): the log of how many times its usual weight each word is expected to have.

        A training procedure is predicted without its own group, or a decoder would trust this too much.
        """
        words_U, usual_U = self.terms_T[: self._words], self.usual_T[: self._words]
        weights = [
            self.held_out_KUD[self._folds[source]] if source >= 0 else self.weights_TD[: self._words]
            for source in (batch.sources if self._folds else [-1] * len(batch.step_mask_BS))
        ]
        with in_float32(usual_U):
            procedures = zip(regressors(batch, self.mean_F, self.axes_FP), weights, strict=True)
            ratios_BSU = 1 + torch.stack([F.linear(*each) for each in procedures]) / usual_U
        logs_BSU = ((ratios_BSU.clamp(min=0) + _SMOOTHING) / (1 + _SMOOTHING)).log()
        zeros = logs_BSU.new_zeros(*logs_BSU.shape[:2], vocabulary_size + 1)  # the last takes the rare words
        return zeros.index_copy(2, words_U.clamp(max=vocabulary_size), logs_BSU)[..., :-1]

    def expected(self, batch: Batch) -> Tensor:
        """(B, S, T): what each step's text should be like, as a vector of length 1."""
        with in_float32(self.idf_T):
            changes_BST = F.linear(regressors(batch, self.mean_F, self.axes_FP), self.weights_TD)
        expected_BST = F.normalize(changes_BST + _COMMON * self.usual_T, dim=-1)
        if not self.reads_materials:
            return expected_BST
        names_BL = F.pad(batch.materials_BMT, (0, 1), value=PAD).flatten(1)
        places_BL, weights_BL = tf_idf(names_BL, self.terms_T, self.idf_T)
        listed_BT = torch.zeros_like(expected_BST[:, 0]).scatter_add(1, places_BL, weights_BL)
        return F.normalize(expected_BST + _LISTED * listed_BT[:, None], dim=-1)

    def cosines(self, texts_RKL: Tensor, expected_RT: Tensor) -> Tensor:
        places_RKL, weights_RKL = tf_idf(texts_RKL, self.terms_T, self.idf_T)
        return (expected_RT.gather(1, places_RKL.flatten(1)).view_as(weights_RKL) * weights_RKL).sum(-1)
