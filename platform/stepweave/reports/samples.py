"""Sample outputs, step by step beside their photos and the reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from markupsafe import Markup

from stepweave.corpus.photos import BadFile, decode_photo
from stepweave.corpus.records import Step
from stepweave.features.snapshot import Snapshot, SnapshotEntry
from stepweave.reports.thumbnails import inline_jpeg
from stepweave.reports.tree_drawing import Links, draw_tree
from stepweave.runs.records import Sample

_THUMBNAIL = 240  # pixels


@dataclass(frozen=True)
class Showcase:
    """A section of samples, each with a remark."""

    title: str
    summary: str
    samples: list[tuple[Sample, str]]


@dataclass(frozen=True)
class SampleStep:
    photo: str | None
    reference: str | None
    generated: list[str | None]  # by each of `writers`
    takes: list[str]  # by the predicted tree


def sample_of(snapshot: Snapshot, entry: SnapshotEntry) -> Sample:
    """With its photos and its true text, but nothing generated."""
    procedure = entry.procedure
    photos = [_thumbnail(snapshot, *each) for each in zip(procedure.steps, entry.photos, strict=True)]
    texts = [step.text for step in procedure.steps]
    return Sample(procedure.id, procedure.title, list(procedure.materials), photos, texts, [], None)


def sample_steps(sample: Sample) -> list[SampleStep]:
    texts = *filter(None, [sample.generated]), *sample.beside.values()
    rows = zip_longest(sample.photos, sample.reference, *texts)
    return [
        SampleStep(photo, reference, generated, step_inputs(index, sample.materials, *links_of(sample.tree)))
        for index, (photo, reference, *generated) in enumerate(rows)
    ]


def writers(sample: Sample, headline: str) -> list[str]:
    own = headline if sample.beside else "Generated"
    return [own] * bool(sample.generated) + list(sample.beside)


def sample_drawing(sample: Sample) -> Markup | None:
    return draw_tree(sample.materials, *links_of(sample.tree)) if sample.tree else None


def step_inputs(step: int, materials: Sequence[str], material_links: Links, step_links: Links) -> list[str]:
    """The earlier steps that feed this one, and its materials."""
    return [
        *(f"step {index + 1}" for index, taker in enumerate(step_links) if taker == step),
        *(name for name, taker in zip(materials, material_links, strict=False) if taker == step),
    ]


def _thumbnail(snapshot: Snapshot, step: Step, photo: str | None) -> str | None:
    if step.image is None or photo is None:
        return None
    try:
        return inline_jpeg(decode_photo(snapshot.read_photo(step.image, photo)), _THUMBNAIL)
    except BadFile:  # it has changed since the model saw it
        return None


def links_of(tree: Mapping[str, Any] | None) -> tuple[Links, Links]:
    """Those of the materials, and those of the steps."""
    return (tree.get("materials") or (), tree.get("steps") or ()) if tree else ((), ())
