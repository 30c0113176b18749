"""`model=vlm` on Ray. tests/studies/test_vlm.py holds it to transformers, in one process."""

import json
from pathlib import Path

import pytest

from tests.manual import ROOT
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


def test_a_worker_that_runs_out_of_memory_is_not_tried_again(project):
    source = (ROOT / "examples" / "plain_gru.py").read_text()
    failing = f"""        with open({str(tries := project.folder / "tries")!r}, "a") as file:
            file.write("x")
        raise __import__("torch").OutOfMemoryError("CUDA out of memory.")
        context_BSC ="""
    (plugin := project.folder / "hungry.py").write_text(source.replace("        context_BSC =", failing))
    keys = [f"plugins=[{plugin}]", "model=plain_gru", "ray_train=true"]
    with project.start("run", "train", *project.keys, *keys) as job:
        assert "a worker ran out of memory. Lower batch_size" in job.communicate(timeout=900)[1]
    assert job.returncode
    assert tries.read_text() == "x"
