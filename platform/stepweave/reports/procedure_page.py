"""One written procedure as a page that stands alone: its photos, its text and its merging tree."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median_low

from PIL import Image

from stepweave.corpus.records import Tree
from stepweave.errors import InputError
from stepweave.reports.samples import step_inputs
from stepweave.reports.templating import html_templates
from stepweave.reports.thumbnails import inline_jpeg
from stepweave.reports.tree_drawing import draw_tree
from stepweave.storage import DiskLocation, StorageError

_PHOTO_PIXELS = 480


def write_procedure_page(
    file: Path,
    *,
    steps: Sequence[str],
    photos: Sequence[Image.Image | None],
    materials: Sequence[str],
    tree: Tree | None,
    caption: str,
) -> None:
    """A photo is None where it is missing, and a step is empty where the model wrote nothing."""
    links = (tree.materials, tree.steps) if tree else ((), ())
    page = html_templates().get_template("procedure.html.j2")
    text = page.render(
        steps=[
            (photo and inline_jpeg(photo, _PHOTO_PIXELS), step, step_inputs(index, materials, *links))
            for index, (photo, step) in enumerate(zip(photos, steps, strict=True))
        ],
        shape=round(median_low([max(1, each.width / each.height) for each in photos if each] or [1]), 2),
        has_text=any(steps),
        materials=materials,
        drawing=tree and draw_tree(materials, *links),
        caption=caption,
    )
    try:
        DiskLocation.resolve(file).write_bytes(text.encode())
    except StorageError:
        raise
    except OSError as error:
        raise InputError(f"{file}: cannot write the page ({error.strerror}). Give another file.") from None
