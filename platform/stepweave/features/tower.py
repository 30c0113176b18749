"""A vision-language model's frozen vision tower, which turns a photo into tokens that its decoder reads.

N photos, Q numbers in all the tokens of one.
"""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from stepweave.corpus.photos import decode_photo
from stepweave.errors import InputError
from stepweave.extras import require_peft
from stepweave.features.encoders import Array, Shrunk
from stepweave.features.language_models import as_one_folder, first_line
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
    """A `PhotoEncoder`, on the GPU if this process has one. Only a `whole` one keeps the decoder."""

    def __init__(self, tower: Tower, folder: Location, whole: bool = False) -> None:
        require_peft("model=vlm")
        import torch
        import transformers

        self._tower = tower
        with as_one_folder(folder.children()) as path:
            try:
                self.processor: Any = transformers.AutoProcessor.from_pretrained(path)  # type: ignore[no-untyped-call]
                loaded: Any = transformers.AutoModelForImageTextToText.from_pretrained(
                    path,
                    dtype=torch.bfloat16 if tower.precision == "bf16" else torch.float32,
                    output_loading_info=True,
                )
            except Exception as error:  # a wrong file fails in many ways
                raise InputError(f"model_args.name={tower.name} does not load: {first_line(error)}") from None
        self.model: Any = loaded[0]
        if missing := loaded[1]["missing_keys"]:  # transformers would leave them random
            raise InputError(
                f"model_args.name={tower.name}: its weights lack {min(missing)}. Download them again."
            )
        if not whole:
            self.model.set_output_embeddings(None)
            for name, _ in list((decoder := self.model.get_decoder()).named_children()):
                setattr(decoder, name, None)
        self.model.eval().to("cuda" if torch.cuda.is_available() else "cpu")

        own = getattr(self.model.config.vision_config, "image_size", _USUAL_RESOLUTION)
        self.side = tower.resolution or int(np.max(own))
        images = self.processor.image_processor
        for step in (each for each in _RESHAPING if hasattr(images, each)):
            setattr(images, step, False)
        if hasattr(images, "max_image_size"):  # SmolVLM scales to this whatever `do_resize` says
            images.max_image_size = {"longest_edge": self.side}

    def shrink(self, file: bytes) -> Shrunk:
        photo = decode_photo(file, at_least=self.side)
        return np.asarray(photo.resize((self.side, self.side), Image.Resampling.LANCZOS))

    def encode(self, shrunk: Sequence[Shrunk]) -> Array:
        import torch

        try:
            inputs = self.processor.image_processor(list(map(Image.fromarray, shrunk)), return_tensors="pt")
            with torch.inference_mode():
                tokens = self.model.get_image_features(**self._for_the_tower(inputs)).pooler_output
        except torch.OutOfMemoryError:
            raise
        except (ValueError, RuntimeError) as error:
            raise InputError(
                f"model_args.name={self._tower.name} cannot read photos of {self.side} pixels: "
                f"{first_line(error)}\n"
                "Give model_args.resolution a size that this model takes, or 0 for its own."
            ) from None
        tokens_NQ = torch.cat(list(tokens)).reshape(len(shrunk), -1)
        return np.asarray(tokens_NQ.float().cpu())

    def _for_the_tower(self, inputs: Any) -> Mapping[str, Any]:
        taken = inspect.signature(self.model.get_image_features).parameters
        moved = inputs.to(self.model.device, self.model.dtype)
        return {name: value for name, value in moved.items() if name in taken}
