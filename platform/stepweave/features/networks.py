"""The pretrained photo encoders, on the GPU if this process has one. N photos, C colours, H×W pixels."""

import io
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from stepweave.corpus.photos import decode_photo
from stepweave.errors import InputError
from stepweave.settings.schema import ENCODERS
from stepweave_models.layers import forbid_tf32
from stepweave_models.ragged import send

_CROP = 224  # pixels on each side of what a network reads
_DECODED = 256  # pixels that the shorter edge keeps at least while a JPEG is decoded
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's colours


class Network:
    def __init__(self, name: str, weights: bytes, precision: str, edge: int | None, resampling: str) -> None:
        """`edge` and `resampling` are those of a `Resizing`."""
        is_resnet = name.startswith("resnet")
        self._edge, self._resampling = edge, Image.Resampling[resampling.upper()]
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        forbid_tf32()
        self._type = torch.bfloat16 if precision == "bf16" else torch.float32
        try:
            model = (_resnet if is_resnet else _Transformer)(name, read_weights(weights))
        except Exception:  # Either reader, and the check of names and shapes, has its own errors.
            raise InputError(
                f"weights: the file does not hold the state dict of a {name} in "
                f"{'torchvision' if is_resnet else 'transformers'}'s layout. Give another file, or the "
                "encoder that this one belongs to."
            ) from None
        self._model = model.to(self._device, self._type).to(memory_format=torch.channels_last)
        colours = [[0.5] * 3] * 2 if name == "siglip" else [_MEAN, _DEVIATION]
        self._mean_C, self._deviation_C = 255 * torch.tensor(colours, device=self._device)

    def shrink(self, file: bytes) -> NDArray[Any]:
        photo = decode_photo(file, at_least=_DECODED)
        if self._edge is None:
            return np.asarray(photo.resize((_CROP, _CROP), self._resampling))
        box = []  # only what the crop keeps is scaled
        for side in photo.size:
            scaled = int(self._edge * side / min(photo.size))
            start = round((scaled - _CROP) / 2)
            box.append((start * side / scaled, (start + _CROP) * side / scaled))
        (left, right), (top, bottom) = box
        return np.asarray(photo.resize((_CROP, _CROP), self._resampling, (left, top, right, bottom)))

    @torch.inference_mode()
    def encode(self, shrunk: Sequence[NDArray[Any]]) -> NDArray[np.float32]:
        photos_NHWC = send(torch.from_numpy(np.stack(shrunk)), self._device)
        photos_NHWC = (photos_NHWC - self._mean_C).div_(self._deviation_C).to(self._type)
        return np.asarray(self._model(photos_NHWC.permute(0, 3, 1, 2)).float().cpu())


def read_weights(file: bytes) -> dict[str, Tensor]:
    if file[8:9] == b"{":
        return safetensors.torch.load(file)
    return dict(torch.load(io.BytesIO(file), map_location="cpu", weights_only=True))


def _resnet(name: str, weights: dict[str, Tensor]) -> nn.Module:
    """The pooled output of the last block. Each batch norm is folded into the convolution before it."""
    from torchvision.models import get_model

    with torch.device("meta"):  # no time is spent on random weights
        model: nn.Module = get_model(name)
    model.fc = nn.Identity()
    model.load_state_dict({k: v for k, v in weights.items() if not k.startswith("fc.")}, assign=True)
    for parent in list(model.eval().modules()):
        for (first, convolution), (second, norm) in pairwise(list(parent.named_children())):
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, first, nn.utils.fuse_conv_bn_eval(convolution, norm))
                setattr(parent, second, nn.Identity())
    return model


class _Transformer(nn.Module):
    """DINOv2, or the image side of SigLIP, whose vectors lie beside those of the texts that describe them."""

    def __init__(self, name: str, weights: dict[str, Tensor]) -> None:
        from transformers import Dinov2Config, Dinov2Model, SiglipVisionConfig, SiglipVisionModel

        super().__init__()
        self._is_siglip = name == "siglip"
        network: Any = SiglipVisionModel if self._is_siglip else Dinov2Model
        config: Any = SiglipVisionConfig()
        if not self._is_siglip:
            width = ENCODERS[name].width // 2
            config = Dinov2Config(hidden_size=width, num_attention_heads=width // 64, image_size=518)
        self.model, report = network.from_pretrained(
            None, config=config, state_dict=weights, output_loading_info=True
        )
        if report["missing_keys"]:
            raise KeyError

    def forward(self, photos_NCHW: Tensor) -> Tensor:
        output = self.model(photos_NCHW)
        if self._is_siglip:
            return torch.as_tensor(output.pooler_output)
        # DINOv2's class token joined to the mean of its patch tokens, as in its authors' linear probes.
        tokens = output.last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=-1)
