"""Fits the tensors of `stepweave_models.fitted`, from the training split as a stream of batches."""

from stepweave_models.fitting.examples import fit_examples
from stepweave_models.fitting.joint import fit_joint
from stepweave_models.fitting.phases import fit_phases
from stepweave_models.fitting.photo_words import fit_photo_words

__all__ = ["fit_examples", "fit_joint", "fit_phases", "fit_photo_words"]
