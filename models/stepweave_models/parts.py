"""What a plugin builds a generator from. These names are public, and all else in this package is private."""

from stepweave_models.batch import Batch
from stepweave_models.generators.base import EncoderShape, Generator, Plan
from stepweave_models.generators.decoder import Cue
from stepweave_models.generators.recurrent_decoder import RecurrentDecoder
from stepweave_models.losses import Loss
from stepweave_models.recurrent import BiRNN

__all__ = ["Batch", "BiRNN", "Cue", "EncoderShape", "Generator", "Loss", "Plan", "RecurrentDecoder"]
