"""A photo as a vision-language model reads it: the tokens of its frozen vision tower, or else its pixels."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from PIL import Image

from stepweave.corpus.photos import decode_photo
from stepweave.errors import InputError
from stepweave.extras import require_peft
from stepweave.features.encoders import Array, Shrunk
from stepweave.features.language_models import as_one_folder, first_line, loading
from stepweave.keys import tower_key
from stepweave.settings.defaults import language_model
from stepweave.settings.schema import Settings
from stepweave.storage import Location

_USUAL_RESOLUTION = 448  # for a tower that names none, as Qwen-VL's
# Each photo is made one square here, so that all have the same number of tokens.
_RESHAPING = ("do_resize", "do_center_crop", "do_image_splitting", "crop_to_patches", "do_pan_and_scan")


@dataclass(frozen=True)
class Tower:
    name: str  # as the user gave it
    key: str
    resolution: int  # 0 is the model's own
    precision: str

    @staticmethod
    def of(settings: Settings, model_digest: str) -> "Tower":
        resolution, precision = int(settings.model_args["resolution"]), settings.precision
        key = tower_key(model_digest, resolution, precision)
        return Tower(str(language_model(settings)), key, resolution, precision)


class TowerEncoder:
    """A `PhotoEncoder`, on the GPU if this process has one. It keeps so many `layers` of the decoder.

    `layout` is that of the chat format, which says what a photo's row holds.
    """

    def __init__(
        self, tower: Tower, folder: Location, layout: Mapping[str, Any] | None = None, layers: int = 0
    ) -> None:
        require_peft("model=vlm")
        from transformers import AutoConfig, AutoProcessor

        self._tower, self._folder, self._layout, self._layers = tower, folder, layout, layers
        files = [each for each in folder.children() if not each.name.endswith(".safetensors")]
        with as_one_folder(files) as path, loading(f"model_args.name={tower.name}"):
            self.processor: Any = AutoProcessor.from_pretrained(path)  # type: ignore[no-untyped-call]
            self._config = AutoConfig.from_pretrained(path)
        own = getattr(self._config.vision_config, "image_size", None) or _USUAL_RESOLUTION
        self.side = tower.resolution or int(np.max(own))
        images = self.processor.image_processor
        for step in (each for each in _RESHAPING if hasattr(images, each)):
            setattr(images, step, False)
        if hasattr(images, "max_image_size"):  # SmolVLM scales to this whatever `do_resize` says
            images.max_image_size = {"longest_edge": self.side}

    @cached_property
    def model(self) -> Any:
        import torch
        from transformers import AutoModelForImageTextToText

        torch.backends.cuda.enable_cudnn_sdp(False)  # as for the decoder
        dtype = torch.bfloat16 if self._tower.precision == "bf16" else torch.float32
        load: Any = partial(
            AutoModelForImageTextToText.from_pretrained, dtype=dtype, output_loading_info=True
        )
        text, loaded = self._config.get_text_config(), None
        text.num_hidden_layers = min(text.num_hidden_layers, self._layers)
        if getattr(text, "layer_types", None):
            text.layer_types = text.layer_types[: self._layers]
        with as_one_folder(self._folder.children()) as path, loading(f"model_args.name={self._tower.name}"):
            with suppress(RuntimeError, ValueError, IndexError):  # some weights may span all layers
                loaded = load(path, config=self._config)
            model, report = loaded or load(path)
        if missing := report["missing_keys"]:  # transformers would leave them random
            raise InputError(
                f"model_args.name={self._tower.name}: its weights lack {min(missing)}. Download them again."
            )
        return model.eval().to("cuda" if torch.cuda.is_available() else "cpu")

    def shrink(self, file: bytes) -> Shrunk:
        photo = decode_photo(file, at_least=self.side)
        return np.asarray(photo.resize((self.side, self.side), Image.Resampling.LANCZOS))

    def encode(self, shrunk: Sequence[Shrunk]) -> Array:
        from stepweave_models.generators.photo_inputs import TOKENS, as_rows

        return np.asarray(as_rows(self.inputs(shrunk, self._layout or [TOKENS]), len(shrunk)).cpu())

    def inputs(self, shrunk: Sequence[Shrunk], names: Collection[str]) -> dict[str, Any]:
        """The tower's tokens, or else the named outputs of the image processor."""
        import torch

        from stepweave_models.generators.photo_inputs import TOKENS

        model = self.model if TOKENS in names else None
        try:
            inputs = self.processor.image_processor(list(map(Image.fromarray, shrunk)), return_tensors="pt")
            if model is None:
                return {name: inputs[name] for name in names if name in inputs}
            taken = inspect.signature(model.get_image_features).parameters
            moved = {
                name: each for name, each in inputs.to(model.device, model.dtype).items() if name in taken
            }
            with torch.inference_mode():
                return {TOKENS: model.get_image_features(**moved).pooler_output}
        except torch.OutOfMemoryError:
            raise InputError(
                f"The GPU is too small for photos of {self.side} pixels. Lower model_args.resolution."
            ) from None
        except (ValueError, RuntimeError) as error:
            raise InputError(
                f"model_args.name={self._tower.name} cannot read photos of {self.side} pixels: "
                f"{first_line(error)}\n"
                "Give model_args.resolution a size that this model takes, or 0 for its own."
            ) from None
