"""Sample outputs, step by step beside their photos and the reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from markupsafe import Markup

from stepweave.reports.tree_drawing import Links, draw_tree
from stepweave.runs.records import Sample


@dataclass(frozen=True)
class SampleStep:
    photo: str | None
    reference: str | None
    generated: list[str | None]  # by each of `writers`
    takes: list[str]  # by the predicted tree


def sample_steps(sample: Sample) -> list[SampleStep]:
    rows = zip_longest(
        sample.photos, sample.reference, *filter(None, [sample.generated]), *sample.beside.values()
    )
    return [
        SampleStep(photo, reference, generated, step_inputs(index, sample.materials, *_links(sample)))
        for index, (photo, reference, *generated) in enumerate(rows)
    ]


def writers(sample: Sample, headline: str) -> list[str]:
    own = headline if sample.beside else "Generated"
    return [own] * bool(sample.generated) + list(sample.beside)


def sample_drawing(sample: Sample) -> Markup | None:
    return draw_tree(sample.materials, *_links(sample)) if sample.tree else None


def step_inputs(step: int, materials: Sequence[str], material_links: Links, step_links: Links) -> list[str]:
    """The earlier steps that feed this one, and its materials."""
    return [
        *(f"step {index + 1}" for index, taker in enumerate(step_links) if taker == step),
        *(name for name, taker in zip(materials, material_links, strict=False) if taker == step),
    ]


def _links(sample: Sample) -> tuple[Links, Links]:
    tree = sample.tree or {}
    return tree.get("materials") or (), tree.get("steps") or ()
