"""What a vision-language model's processor makes of a prompt, taken apart once so that batches need none.

T positions, D the decoder's width, A axes of a position.
"""

from typing import Any

import numpy as np
import torch
from jinja2 import TemplateError
from PIL import Image
from torch import Tensor

from stepweave.errors import InputError
from stepweave.features.language_models import first_line
from stepweave.features.tower import Tower, TowerEncoder
from stepweave.storage import Location
from stepweave_models.config import PHRASES

_ANSWER = "Stir."
_ROPE_AXES = 3  # time, height and width, where a model places a photo's tokens on a grid
_TOLERANCE = {"fp32": 1e-3, "bf16": 5e-2}  # of the logits' range


@torch.inference_mode()
def find_chat_format(tower: Tower, folder: Location) -> dict[str, Any]:
    """All ids are the model's own. A model is refused unless these parts give its own logits."""
    encoder = TowerEncoder(tower, folder, whole=True)
    try:
        return _taken_apart(tower, encoder)
    except (ValueError, RuntimeError, TypeError, TemplateError) as error:
        raise InputError(
            f"model_args.name={tower.name} fails on one photo of {encoder.side} pixels: {first_line(error)}\n"
            "Leave model_args.resolution out, or choose another model."
        ) from None


def _taken_apart(tower: Tower, encoder: TowerEncoder) -> dict[str, Any]:
    processor, model = encoder.processor, encoder.model
    if not processor.chat_template:
        raise InputError(
            f"model_args.name={tower.name} has no chat template. Give its instruction-tuned form."
        )
    pixels = np.random.default_rng(0).integers(256, size=(encoder.side, encoder.side, 3), dtype=np.uint8)
    width = model.get_input_embeddings().embedding_dim
    tokens_TD = torch.from_numpy(encoder.encode([pixels])).view(-1, width).to(model.device, model.dtype)

    chat, placeholder = _Chat(processor), model.config.image_token_id
    plain = chat.inputs([PHRASES["opening"], PHRASES["request"]])["input_ids"][0].tolist()
    inputs = chat.inputs([PHRASES["opening"], Image.fromarray(pixels), PHRASES["request"]])
    ids = _with_count(inputs["input_ids"][0].tolist(), placeholder, len(tokens_TD))
    start = next(at for at, pair in enumerate(zip(ids, plain, strict=False)) if pair[0] != pair[1])
    photo = slice(start, start + len(ids) - len(plain))

    inputs = inputs.to(model.device, model.dtype)
    inputs["input_ids"] = ids_1T = torch.tensor([ids], device=model.device)
    inputs["attention_mask"] = torch.ones_like(ids_1T)
    expected, positions = _own_logits(model, inputs)
    embedded_1TD = model.get_input_embeddings()(ids_1T.masked_fill(ids_1T == placeholder, 0))
    embedded_1TD[ids_1T == placeholder] = tokens_TD
    hidden_1TD = model.get_decoder()(inputs_embeds=embedded_1TD, position_ids=positions).last_hidden_state
    error = (model.get_output_embeddings()(hidden_1TD) - expected).abs().max() / expected.abs().max()
    if not error < _TOLERANCE[tower.precision]:
        raise InputError(
            f"model_args.name={tower.name}: a {model.config.model_type} does more with a photo than read its "
            "tokens among the words, so its tokens cannot be cached. Give a model of the kind of SmolVLM, "
            "LLaVA or Qwen2.5-VL."
        )

    request = chat.ids(chat.text([PHRASES["opening"], PHRASES["request"]]).partition(PHRASES["opening"])[2])
    phrases = {name: chat.ids(text) for name, text in PHRASES.items()}
    return {
        "phrases": phrases | {"opening": plain[: -len(request)], "request": request},
        "photo": [None if each == placeholder else each for each in ids[photo]],
        "strides": None
        if positions is None
        else positions[:, 0].diff().T[photo.start - 1 : photo.stop - 1].tolist(),
        "end": chat.end(),
        "numbers": tokens_TD.numel(),
    }


class _Chat:
    def __init__(self, processor: Any) -> None:
        self._processor, self._tokenizer = processor, processor.tokenizer

    def inputs(self, parts: list[Any]) -> Any:
        tiles = (
            {"crop_to_patches": False} if hasattr(self._processor.image_processor, "crop_to_patches") else {}
        )
        return self._processor.apply_chat_template(
            [_message("user", parts)],
            processor_kwargs=tiles,  # InternVL's processor overrules its image processor
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )

    def text(self, parts: list[Any], answer: str | None = None) -> str:
        messages = [_message("user", parts), *([_message("assistant", [answer])] if answer else [])]
        return str(self._processor.apply_chat_template(messages, add_generation_prompt=not answer))

    def ids(self, text: str) -> list[int]:
        """In the middle of a prompt: SentencePiece puts a space before a text that stands alone."""
        lead = self._tokenizer.eos_token + "a"[: text.startswith("\n")]
        lead += "" if text[0].isspace() else "\n"
        whole, before = (
            self._tokenizer.encode(each, add_special_tokens=False) for each in (lead + text, lead)
        )
        return list(whole[len(before) :])

    def end(self) -> int:
        """The special token that the template puts after an answer, if it has one."""
        after = self.text([PHRASES["request"]], _ANSWER).partition(_ANSWER)[2]
        ids = self._tokenizer.encode(after, add_special_tokens=False)
        special = self._tokenizer.added_tokens_decoder
        return int(next((each for each in ids if each in special), self._tokenizer.eos_token_id))


def _message(role: str, parts: list[Any]) -> dict[str, Any]:
    typed = [
        {"type": "text", "text": part} if isinstance(part, str) else {"type": "image", "image": part}
        for part in parts
    ]
    return {"role": role, "content": typed}


def _with_count(ids: list[int], placeholder: int, count: int) -> list[int]:
    """SmolVLM's processor writes as many placeholders as at its own resolution."""
    first, found = ids.index(placeholder), ids.count(placeholder)
    return ids if found == count else [*ids[:first], *[placeholder] * count, *ids[first + found :]]


def _own_logits(model: Any, inputs: Any) -> tuple[Tensor, Tensor | None]:
    """With the positions (A, 1, T) that the model gave its decoder, if they have several axes."""
    given: dict[str, Any] = {}
    with model.get_decoder().register_forward_pre_hook(lambda *call: given.update(call[2]), with_kwargs=True):
        logits = model(**inputs, use_cache=False).logits
    positions = given.get("position_ids")
    return logits, positions[-_ROPE_AXES:] if positions is not None and positions.ndim == 3 else None
