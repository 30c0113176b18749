"""What a plugin builds a generator from. These names are public, and all else in this package is private."""

from stepweave_models.batch import Batch
from stepweave_models.generators.base import EncoderShape, Generator, Plan
from stepweave_models.generators.decoder import Cue
from stepweave_models.generators.glac import GLACNet
from stepweave_models.generators.images2seq import Images2seq
from stepweave_models.generators.inet import INet
from stepweave_models.generators.recurrent_decoder import RecurrentDecoder
from stepweave_models.generators.retattn import RetAttn
from stepweave_models.generators.ssid import SSiD
from stepweave_models.generators.ssil import SSiL
from stepweave_models.generators.word_prior import WordPrior
from stepweave_models.generators.xe import XE
from stepweave_models.losses import Loss
from stepweave_models.recurrent import BiRNN

__all__ = ["Batch", "BiRNN", "Cue", "EncoderShape", "Generator", "Loss", "Plan", "RecurrentDecoder"]
__all__ += ["XE", "GLACNet", "INet", "Images2seq", "RetAttn", "SSiD", "SSiL", "WordPrior"]  # to extend
