"""What may keep Ray, or a GPU, from being of any use. Each must be told at once, and by its cause."""

import os
import sys
from pathlib import Path

import pytest
import torch

from stepweave.cluster.connection import Cluster
from stepweave.cluster.gpus import require_usable_gpu
from stepweave.errors import InputError
from stepweave.progress import Progress
from stepweave.settings.defaults import resolve
from stepweave.workspace import Workspace

pytestmark = pytest.mark.skipif(
    torch.cuda.is_available(), reason="it plays a machine whose GPU torch cannot use"
)


@pytest.fixture
def deep_tmpdir(tmp_path, monkeypatch):
    (folder := tmp_path / ("slurm_job_" * 8)).mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.fixture
def old_driver(tmp_path, monkeypatch):
    (program := tmp_path / "bin" / "nvidia-smi").parent.mkdir()
    program.write_text("#!/bin/sh\necho 470.57.02\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")


@pytest.mark.slow
def test_ray_starts_in_a_deep_folder_and_a_worker_that_cannot_is_told_by_its_own_error(
    prepared, deep_tmpdir, monkeypatch
):
    monkeypatch.setenv("PATH", str(prepared.folder))
    _, err = prepared.command("run", "train", *prepared.keys, status=1)
    assert "Ray cannot start a worker process: FileNotFoundError" in err
    assert "Put bash on the PATH" in err
    assert Path(err.split()[-1]).is_relative_to(deep_tmpdir)


def test_a_start_that_times_out_is_an_error_without_a_traceback(project):
    program = (
        "import ray, runpy, sys; sys.argv = sys.argv[3:]\n"
        "def late(*_, **__): raise Exception('The current node timed out during startup.')\n"
        "ray.init = late; runpy.run_module('stepweave', run_name='__main__')"
    )
    _, err = project.command("run", "train", *project.keys, status=1, through=[sys.executable, "-c", program])
    assert "Ray did not start: The current node timed out during startup.\nIf this machine is busy" in err


@pytest.mark.parametrize(
    ("cuda", "cause"),
    [("13.0", "needs driver 580 or newer. Upgrade"), (None, "without CUDA"), ("11.8", "finds no GPU")],
)
def test_a_gpu_that_torch_cannot_use_is_refused_with_the_driver_and_the_wheel(
    old_driver, monkeypatch, tmp_path, cuda, cause
):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    with pytest.raises(
        InputError, match=rf"driver 470\.57\.02, but its torch {torch.__version__[:4]}.*{cause}.*gpus=0"
    ):
        Cluster(Workspace.locate(tmp_path), Progress()).check_early(resolve({"gpus": 1}))


def test_a_gpu_that_only_ray_believes_in_is_let_pass(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert require_usable_gpu() is None


@pytest.mark.slow
def test_a_job_is_refused_before_any_trial_holds_such_a_gpu(prepared, old_driver, deep_tmpdir, monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
    _, err = prepared.command("run", "train", *prepared.keys, "epochs=1", status=2)
    assert "NVIDIA driver 470.57.02" in err
    assert not list(prepared.workspace.glob("trials/*"))
    assert prepared.json("run", "train", *prepared.keys, "epochs=1", "gpus=0")["epochs"] == 1
