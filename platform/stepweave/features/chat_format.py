"""What a vision-language model's processor makes of a prompt, taken apart once so that batches need none.

T positions, A axes of a position, V vocabulary.
"""

import inspect
from collections.abc import Sequence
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
from stepweave_models.batch import EOS
from stepweave_models.config import PHRASES
from stepweave_models.generators.language_model import LanguageModel, Photo, Prompt
from stepweave_models.generators.photo_inputs import TOKENS, as_rows, layout_of

_QUESTION, _ANSWER, _NEXT = "What now?", "Stir.", "And then?"
_LAYERS = 4  # of the decoder. They show how a model takes its inputs, and fit where the whole would not.
_FIRST = ("title", "materials", "history", "before", "after", "own")  # phrases that may start a turn
_ROPE_AXES = 3  # time, height and width, where a model places a photo's tokens on a grid
_TOLERANCE = {"fp32": 1e-3, "bf16": 5e-2}  # of the logits' range


@torch.inference_mode()
def find_chat_format(tower: Tower, folder: Location) -> dict[str, Any]:
    """All ids are the model's own. A model is refused unless these parts give its own logits."""
    encoder = TowerEncoder(tower, folder, layers=_LAYERS)
    try:
        return _taken_apart(tower, encoder)
    except (ValueError, RuntimeError, TypeError, AttributeError, LookupError, TemplateError) as error:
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
    photos = list(
        np.random.default_rng(0).integers(256, size=(2, encoder.side, encoder.side, 3), dtype=np.uint8)
    )
    photos[1] //= 4
    pixels = encoder.inputs(photos[:1], list(inspect.signature(model.forward).parameters))
    _require_resolution(tower, pixels["pixel_values"])
    ways = [pixels]  # in which a photo may be handed to the model, the quickest first
    if "mm_encoder_outputs" in inspect.signature(model.base_model.forward).parameters:
        ways.insert(0, encoder.inputs(photos[:1], [TOKENS]))
        if hasattr(processor.image_processor, "max_image_size"):  # SmolVLM's count is for its own resolution
            processor.image_seq_len = (
                as_rows(ways[0], 1).numel() // model.get_input_embeddings().embedding_dim
            )

    chat, placeholder = _Chat(processor), model.config.image_token_id
    plain = chat.inputs([PHRASES["opening"], PHRASES["request"]])["input_ids"][0].tolist()
    both = [chat.inputs([PHRASES["opening"], Image.fromarray(each), PHRASES["request"]]) for each in photos]
    ids = both[0]["input_ids"][0].tolist()
    start = next(at for at, pair in enumerate(zip(ids, plain, strict=False)) if pair[0] != pair[1])
    stop = start + len(ids) - len(plain)
    logits, positions = zip(*(_own_logits(model, each) for each in both), strict=True)
    expected_2V = torch.cat(logits).float()
    found: dict[str, Any] = chat.parts(plain) | {
        "photo": [None if each == placeholder else each for each in ids[start:stop]],
        "strides": None
        if positions[0] is None
        else positions[0][:, 0].diff().T[start - 1 : stop - 1].tolist(),
        "marks": [name for name in both[0] if name.endswith("token_type_ids")],  # 1 for a photo's tokens
    }

    before, after = ([EOS + 1 + each for each in part] for part in (plain[:start], plain[start:]))
    for way in ways:
        rows_2Q = as_rows(encoder.inputs(photos, way), 2).to(model.device)
        found |= {"layout": layout_of(way), "numbers": rows_2Q.shape[1]}
        ours = LanguageModel(model, EOS + 1 + expected_2V.shape[1], found["end"], found, rank=0)
        prompts: list[Prompt] = [[before, Photo(each), after] for each in rows_2Q]
        try:
            logits_2V = ours.to(model.device).read(prompts, [1, 1])
        except (AttributeError, TypeError, ValueError):  # it wants more of its tower than the tokens
            continue
        if (logits_2V - expected_2V).abs().max() < _TOLERANCE[tower.precision] * expected_2V.abs().max():
            return found
    raise InputError(
        f"model_args.name={tower.name}: a {model.config.model_type} does not read a photo at its place among "
        "the words. Choose another model, or serve this one and use model=api."
    )


def _require_resolution(tower: Tower, pixels: Tensor) -> None:
    if tower.resolution and pixels.ndim > 3 and pixels.shape[-1] != tower.resolution:
        raise InputError(
            f"model_args.name={tower.name} scales every photo to {pixels.shape[-1]} pixels. Leave "
            "model_args.resolution out."
        )


class _Chat:
    def __init__(self, processor: Any) -> None:
        self._processor, self._tokenizer = processor, processor.tokenizer
        self._options = (
            {"enable_thinking": False} if "enable_thinking" in str(processor.chat_template) else {}
        )

    def inputs(self, parts: list[Any]) -> Any:
        tiles = (
            {"crop_to_patches": False} if hasattr(self._processor.image_processor, "crop_to_patches") else {}
        )
        return self._processor.apply_chat_template(
            [_message("user", parts)],
            processor_kwargs=tiles,  # InternVL's processor overrules its image processor
            add_generation_prompt=True,
            **self._options,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )

    def parts(self, plain: list[int]) -> dict[str, Any]:
        """`plain` are the ids of a turn that has only the opening and the request."""
        before, _, ask = self._text([_QUESTION]).partition(_QUESTION)
        answer, _, again = (
            self._text([_QUESTION], [_ANSWER], [_NEXT]).partition(_QUESTION)[2].partition(_ANSWER)
        )
        again = again.partition(_NEXT)[0]
        whole = self._text([PHRASES["opening"], PHRASES["request"]])
        added = len(plain) - len(self._encode(whole))  # such as BOS
        start = plain[:added] + self._encode(before.rstrip(" "))
        phrases = {name: self.ids(text) for name, text in PHRASES.items()}
        request = self.ids(whole.partition(PHRASES["opening"].strip())[2].removeprefix("\n"))
        # A space before a turn's first word is a part of that word's token.
        first = {name: self.ids(" " * before.endswith(" ") + PHRASES[name]) for name in _FIRST}
        first["opening"] = plain[len(start) : -len(request)]
        if PHRASES["opening"] not in whole:  # the template strips each text
            first["opening"] += phrases["line_break"]
        asked = len(request) - len(self.ids(ask))
        turns = {"answer": answer.rstrip(" "), "again": again.rstrip(" ")}
        special, after = (
            self._tokenizer.added_tokens_decoder,
            self._encode(self._text([_QUESTION], [_ANSWER]).partition(_ANSWER)[2]),
        )
        return {
            "phrases": phrases | {"request": request[:asked]},
            "first": first,
            "turns": {"start": start, "ask": request[asked:]} | {k: self.ids(v) for k, v in turns.items()},
            # The special token that the template puts after an answer, if it has one.
            "end": int(next((each for each in after if each in special), self._tokenizer.eos_token_id)),
        }

    def ids(self, text: str) -> list[int]:
        """In the middle of a prompt: SentencePiece puts a space before a text that stands alone."""
        lead = self._tokenizer.eos_token + "a"[: text.startswith("\n")]
        lead += "" if text[0].isspace() else "\n"
        return self._encode(lead + text)[len(self._encode(lead)) :]

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _text(self, *turns: Sequence[str]) -> str:
        messages = [_message(("user", "assistant")[at % 2], parts) for at, parts in enumerate(turns)]
        is_open = len(turns) % 2 == 1
        return str(
            self._processor.apply_chat_template(messages, add_generation_prompt=is_open, **self._options)
        )


def _message(role: str, parts: Sequence[Any]) -> dict[str, Any]:
    typed = [
        {"type": "text", "text": part} if isinstance(part, str) else {"type": "image", "image": part}
        for part in parts
    ]
    return {"role": role, "content": typed}


def _own_logits(model: Any, inputs: Any) -> tuple[Tensor, Tensor | None]:
    """The last (1, V), and the positions (A, 1, T) that its decoder got, if they have several axes."""
    given: dict[str, Any] = {}
    with model.get_decoder().register_forward_pre_hook(lambda *call: given.update(call[2]), with_kwargs=True):
        logits = model(**inputs.to(model.device, model.dtype), use_cache=False).logits[:, -1]
    positions = given.get("position_ids")
    return logits, positions[-_ROPE_AXES:] if positions is not None and positions.ndim == 3 else None
