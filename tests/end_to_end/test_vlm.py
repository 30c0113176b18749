"""`model=vlm` on Ray. tests/studies/test_vlm.py holds it to transformers, in one process."""

import json
from pathlib import Path

import pytest

from tests.vision_language_models import write_qwen

pytestmark = pytest.mark.slow


def test_two_workers_train_it_and_other_jobs_take_it_up(project):
    model = [
        "model=vlm",
        f"model_args.name={write_qwen(project.folder / 'qwen')}",
        "model_args.resolution=32",
    ]
    keys = [
        "variant=half",
        "infill=1",
        "workers=2",
        "accumulate=2",
        "lr=0.01",
        "max_steps=3",
        "model_args.title=true",
    ]
    result = project.json("run", "train", *project.keys, *model, *keys, "swap_photos=true")
    assert result["epochs"] == 2
    assert result["swapped"] != result["test"]

    written = project.json("run", "generate", f"run={result['run_id']}", *project.keys[:2])["predictions"]
    tested, everything = (
        list(map(json.loads, Path(each).read_text().splitlines()))
        for each in (result["predictions"], written)
    )
    assert all(each in everything for each in tested)

    project.edit(lambda record: record.update(title="Another dish"), "test")
    other = project.json("run", "evaluate", f"run={result['run_id']}", *project.keys[:2])
    assert other["results"][0]["test"] != result["test"]
