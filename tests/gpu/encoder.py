"""A ResNet with random weights, as `prepare` runs it, against timm's own model and resizing on the CPU."""

import io
import sys
from importlib.util import find_spec
from unittest.mock import Mock

import numpy as np
import safetensors.torch
import torch

TOLERANCE = {"fp32": 1e-3, "bf16": 5e-2}  # relative. In fp32 it allows for pixels that round the other way.


def check(encoder, precision):
    import timm
    from PIL import Image

    if "pillow_heif" not in sys.modules and not find_spec("pillow_heif"):
        sys.modules["pillow_heif"] = Mock()  # only HEIC photos need it
    from stepweave.features.networks import Network

    torch.manual_seed(0)
    reference = timm.create_model(f"{encoder}.a1_in1k", num_classes=0, zero_init_last=False).eval()
    resize = timm.data.create_transform(**timm.data.resolve_model_data_config(reference))
    photo = Image.fromarray(np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8))
    photo, file = photo.resize((400, 300), Image.Resampling.BICUBIC), io.BytesIO()
    photo.save(file, "PNG")
    with torch.no_grad():
        expected = reference(resize(photo)[None]).numpy()
    network = Network(encoder, safetensors.torch.save(reference.state_dict()), precision, 235, "bicubic")
    found = network.encode([network.shrink(file.getvalue())])
    gap = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    assert gap < TOLERANCE[precision], f"its features differ from timm's by {gap:.3g}"
    return {"feature_gap": gap}
