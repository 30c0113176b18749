"""What a model wrote for some photos, as a page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from stepweave.corpus.photos import decode_photo
from stepweave.corpus.records import Tree
from stepweave.inference.inputs import StepInput
from stepweave.inference.model_files import Description
from stepweave.reports.procedure_page import write_procedure_page
from stepweave.settings.schema import describe


def write_page(
    file: Path,
    description: Description,
    steps: Sequence[StepInput],
    materials: Sequence[str],
    result: Mapping[str, Any],
) -> None:
    steps, tree = steps[: description.settings.max_steps], result.get("tree")
    model = describe({key: getattr(description.settings, key) for key in ("model", "variant", "infill")})
    corpus = ", trained on a synthetic corpus" if description.synthetic else ""
    write_procedure_page(
        file,
        steps=result["steps"] or [""] * len(steps),
        photos=[step.decoded(decode_photo) if step.is_image else None for step in steps],
        materials=materials,
        tree=tree and Tree(tuple(tree["materials"] or ()), tuple(tree["steps"]), by="model"),
        caption=f"Written by run {description.run_id[:8]} ({model}){corpus}.",
    )
