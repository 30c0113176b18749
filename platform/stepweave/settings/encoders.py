"""The photo encoders that `encoder` can name."""

from typing import NamedTuple


class EncoderFacts(NamedTuple):
    width: int
    on_hub: str | None  # where its weights are, if it has any


ENCODERS = {
    **{
        f"resnet{depth}": EncoderFacts(512 if depth < 50 else 2048, f"timm/resnet{depth}.a1_in1k")
        for depth in (18, 34, 50, 101, 152)
    },
    "dinov2": EncoderFacts(768, "facebook/dinov2-small"),
    "dinov2_base": EncoderFacts(1536, "facebook/dinov2-base"),
    "pixels": EncoderFacts(264, None),
}
