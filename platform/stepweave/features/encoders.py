"""Photos to vectors, and the pretrained weights for that. There is no falling back to random ones.

N photos, F features.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stepweave.corpus.photos import decode_photo
from stepweave.digests import digest_bytes
from stepweave.errors import InputError
from stepweave.extras import quiet_transformers
from stepweave.features.language_models import first_line, from_hub, tell_of_download
from stepweave.keys import encoder_key
from stepweave.settings.schema import ENCODERS
from stepweave.storage import DiskLocation, LocationInJson, parse_location

_WAYS = (
    "Supply them in one of three ways:\n"
    "  weights=hub          from the Hugging Face hub (the default); once cached, they work offline\n"
    "  weights=torchvision  by torchvision's own download, for a ResNet\n"
    "  weights=FILE         a .safetensors or .pth file that holds the encoder's state dict\n"
    'Or give each step a ready vector as "features".'
)


@dataclass(frozen=True)
class Resizing:
    """How a photo becomes the square that a network reads. A model keeps the one that it was trained with."""

    edge: (
        int | None
    )  # the shorter edge is scaled to this, and the centre is cut out. None squeezes the whole.
    resampling: Literal["bilinear", "bicubic"]


_TIMM = Resizing(235, "bicubic")  # its a1_in1k weights were evaluated on a crop of 0.95


def published_resizing(name: str, has_timm_weights: bool) -> Resizing | None:
    """As the weights' authors do it."""
    if name.startswith("resnet"):
        return _TIMM if has_timm_weights else Resizing(256, "bilinear")
    return None if name == "pixels" else Resizing(None if name == "siglip" else 256, "bicubic")


@dataclass(frozen=True)
class Encoder:
    name: str
    key: str  # of the weights' content, the resizing, and the version of the code that applies them
    weights: LocationInJson | None = None
    content: str | None = None  # the digest of that file
    precision: str = "fp32"
    resizing: Resizing | None = None

    def with_todays_key(self) -> "Encoder":
        unusual = "timm" if self.resizing == _TIMM else None
        return replace(self, key=encoder_key(self.name, self.content, self.precision, unusual))

    @property
    def width(self) -> int:
        return ENCODERS[self.name].width


def find_encoder(name: str, weights: str, precision: str, resizing: Resizing | None = None) -> Encoder:
    """`resizing` is that of a stored model."""
    if name == "pixels":
        return Encoder(name, encoder_key(name, None, precision))
    quiet_transformers()
    try:
        file = DiskLocation(SOURCES[weights](name)) if weights in SOURCES else parse_location(weights)
        content = digest_bytes(file.read_bytes())
    except Exception as error:  # The two download clients fail with many kinds of error.
        cause = first_line(error)
        raise InputError(f"weights={weights}: cannot get the weights of {name}. {cause}\n{_WAYS}") from None
    resizing = resizing or published_resizing(name, has_timm_weights=weights == "hub")
    return Encoder(name, "", file, content, precision, resizing).with_todays_key()


def _from_hub(name: str) -> Path:
    return from_hub(str(ENCODERS[name].on_hub), "model.safetensors")


def _from_torchvision(name: str) -> Path:
    import torch.hub
    from torchvision.models import get_model_weights

    url: str = get_model_weights(name).DEFAULT.url
    file = Path(torch.hub.get_dir()) / "checkpoints" / url.rpartition("/")[2]
    if not file.exists():
        tell_of_download(name)
        torch.hub.load_state_dict_from_url(url, progress=False, check_hash=True, weights_only=True)
    return file


SOURCES = {"hub": _from_hub, "torchvision": _from_torchvision}


PHOTOS_AT_ONCE = 16
Array = NDArray[np.float32]
Shrunk = NDArray[Any]


class PhotoEncoder(Protocol):
    def shrink(self, file: bytes) -> Shrunk:
        """The little of a photo that the encoder reads, so that a batch never holds whole photos."""

    def encode(self, shrunk: Sequence[Shrunk]) -> Array:
        """N×F features."""


def build_encoder(
    name: str, weights: bytes | None, precision: str, resizing: Resizing | None
) -> PhotoEncoder:
    if weights is None or resizing is None:
        return Pixels()
    from stepweave.features.networks import Network

    return Network(name, weights, precision, resizing.edge, resizing.resampling)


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
