"""What a model wrote for some photos, as a page that stands alone, with its merging tree."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median_low
from typing import Any

from stepweave.corpus.photos import decode_photo
from stepweave.inference.inputs import StepInput
from stepweave.inference.model_files import Description
from stepweave.reports.folder import refused_if_unwritable
from stepweave.reports.samples import links_of, step_inputs
from stepweave.reports.templating import html_templates
from stepweave.reports.thumbnails import inline_jpeg
from stepweave.reports.tree_drawing import draw_tree
from stepweave.settings.schema import describe
from stepweave.storage import DiskLocation

_PHOTO_PIXELS = 480


def write_page(
    file: Path,
    description: Description,
    steps: Sequence[StepInput],
    materials: Sequence[str],
    result: Mapping[str, Any],
) -> None:
    settings, tree = description.settings, result.get("tree")
    photos = [step.decoded(decode_photo) if step.is_image else None for step in steps[: settings.max_steps]]
    texts = result["steps"] or [""] * len(photos)
    model = describe({key: getattr(settings, key) for key in ("model", "variant", "infill")})
    corpus = ", trained on a synthetic corpus" if description.synthetic else ""
    template = html_templates().get_template("procedure.html.j2")
    page = template.render(
        steps=[
            (photo and inline_jpeg(photo, _PHOTO_PIXELS), text, step_inputs(at, materials, *links_of(tree)))
            for at, (photo, text) in enumerate(zip(photos, texts, strict=True))
        ],
        shape=round(median_low([max(1, each.width / each.height) for each in photos if each] or [1]), 2),
        has_text=any(texts),
        materials=materials,
        drawing=tree and draw_tree(materials, *links_of(tree)),
        caption=f"Written by run {description.run_id[:8]} ({model}){corpus}.",
    )
    with refused_if_unwritable(file):
        DiskLocation.resolve(file).write_bytes(page.encode())
