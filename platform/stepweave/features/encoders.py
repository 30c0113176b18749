"""Photos to vectors. N photos, F features."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stepweave.corpus.photos import decode_photo

Array = NDArray[np.float32]
Shrunk = NDArray[Any]


class PhotoEncoder(Protocol):
    def shrink(self, file: bytes) -> Shrunk:
        """The little of a photo that the encoder reads, so that a batch never holds whole photos."""

    def encode(self, shrunk: Sequence[Shrunk]) -> Array:
        """N×F features."""


def build_encoder(name: str, weights: bytes | None, precision: str) -> PhotoEncoder:
    if weights is None:
        return Pixels()
    from stepweave.features.networks import Network

    return Network(name, weights, precision)


class Pixels:
    """A colour histogram and a 4×4 thumbnail. It has no weights, and suits drawings rather than photos."""

    def shrink(self, file: bytes) -> Shrunk:
        # Nearest-neighbour sampling invents no colours.
        sampled = decode_photo(file).resize((96, 96), Image.Resampling.NEAREST)
        return np.asarray(sampled, np.float32) / np.float32(256)

    def encode(self, shrunk: Sequence[Shrunk]) -> Array:
        return np.stack([self._describe(pixels) for pixels in shrunk])

    def _describe(self, pixels: Array) -> Array:
        bins = (pixels * 6).astype(int) @ [36, 6, 1]
        shares = np.bincount(bins.ravel(), minlength=216) / bins.size
        thumbnail = pixels.reshape(4, 24, 4, 24, 3).mean(axis=(1, 3))
        # The logarithm keeps the background from drowning out small objects.
        return np.asarray(np.concatenate([np.log1p(1000 * shares), thumbnail.ravel()]), np.float32)
