"""A photo as one row of numbers, and rows as the keyword arguments of a vision-language model.

The row is the tokens of the model's vision tower, or else all that its image processor makes of the photo.
N photos, Q numbers of a photo.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutputWithPooling

TOKENS = "pooler_output"  # transformers' name for them
Layout = Mapping[str, Mapping[str, Any]]  # by name: one photo's "shape", the "dtype", and "is_list"


def layout_of(one_photo: Mapping[str, Any]) -> Layout:
    return {
        name: {
            "shape": list((tensor := _joined(value)).shape),
            "dtype": None if tensor.is_floating_point() else str(tensor.dtype).removeprefix("torch."),
            "is_list": not isinstance(value, Tensor),
        }
        for name, value in one_photo.items()
    }


def as_rows(inputs: Mapping[str, Any], photos: int) -> Tensor:
    """(N, Q). The whole numbers among them are sizes and masks, which 32-bit floats hold exactly."""
    return torch.cat([_joined(value).reshape(photos, -1).float() for value in inputs.values()], dim=1)


def as_arguments(rows_NQ: Tensor, layout: Layout, dtype: torch.dtype) -> dict[str, Any]:
    columns = rows_NQ.split([math.prod(each["shape"]) for each in layout.values()], dim=1)
    inputs: dict[str, Any] = {}
    for (name, part), numbers in zip(layout.items(), columns, strict=True):
        values = numbers.to(getattr(torch, part["dtype"]) if part["dtype"] else dtype)
        values = values.unflatten(1, part["shape"])
        inputs[name] = list(values) if part["is_list"] else values.flatten(0, 1)
    if TOKENS in inputs:
        return {"mm_encoder_outputs": {"image": BaseModelOutputWithPooling(**inputs)}}
    return inputs


def _joined(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else torch.cat(list(map(torch.as_tensor, value)))
