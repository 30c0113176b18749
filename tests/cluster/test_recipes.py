"""Other ways to come by a cluster: the `cluster` command, an autoscaler with GPUs, and a shared one."""

import os
import signal
import socket
import subprocess
import time
from unittest.mock import patch

import pytest

from stepweave.storage import location_of
from tests.cluster.rig import processes_in, running_rig, wait_until
from tests.vision_language_models import write_qwen

pytestmark = pytest.mark.slow

# What Ray's launcher leaves on the head. The test then plays the autoscaler's part, and adds the node.
LAUNCHED = """
head_node_type: head
available_node_types: {head: {resources: {CPU: 1}}, gpu: {resources: {CPU: 2, GPU: 1}, max_workers: 1}}
"""


def test_the_cluster_command_ends_exactly_what_it_started(project):
    # A shell's background job ignores Ctrl-C, and would hand that on to the command.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with (
        subprocess.Popen(["sleep", "600"], cwd=project.folder) as bystander,
        project.start("cluster") as command,
    ):
        try:
            assert any("stepweave submit demo" in line for line in command.stdout)
            assert (project.folder / "local-cluster/env.sh").stat().st_mode & 0o077 == 0
            assert sum("raylet/raylet" in title for title in processes_in(project.folder).values()) == 2
            command.send_signal(signal.SIGINT)
            assert command.wait(timeout=300) == 0
            assert processes_in(project.folder) == {bystander.pid: "sleep 600"}
        finally:
            command.terminate()
            bystander.kill()


def test_a_job_waits_for_a_gpu_node_and_packs_two_trials_on_its_gpu(after_prepare, tmp_path):
    with running_rig(after_prepare[0], tmp_path, nodes=1) as rig:
        rig.ray.log.with_name("ray_bootstrap_config.yaml").write_text(LAUNCHED)
        keys = ["space.infill=[0,1]", "seeds=[0]", "epochs=40", "gpus=0.5", "hide_step=null"]
        job = rig.submit("infill_schedule", *keys)
        while "waiting for nodes" not in (output := rig.jobs("logs", job)[0]):
            assert "error:" not in output
            time.sleep(5)
        rig.add_node(cpus=2, gpus=1)
        rig.wait_for_epoch(1)
        at_once = sum("RayTrainWorker" in title for title in rig.processes().values())
        trials, runs = rig.result(job)["trials"], rig.runs()[1]
        assert (at_once, [trial["status"] for trial in trials]) == (2, ["finished"] * 2)
        assert len({runs[trial["run_id"]].data.tags["stepweave.workers"] for trial in trials}) == 1


def test_a_large_models_defaults_follow_the_gpus_of_nodes_other_than_the_head(after_prepare, tmp_path):
    with running_rig(after_prepare[0], tmp_path, nodes=1) as rig:
        rig.add_node(gpus=1)
        model = ["model=vlm", f"model_args.name={write_qwen(tmp_path / 'qwen')}", "model_args.resolution=32"]
        with patch.dict(os.environ, RAY_ADDRESS=rig.head_address):
            plan = rig.project.json("run", "train", *rig.project.keys, *model, "--dry-run")
        assert plan["estimated_memory"]["device"] == "gpu"


def test_folds_and_another_systems_predictions_can_be_submitted(after_prepare, tmp_path):
    with running_rig(after_prepare[0], tmp_path, nodes=1) as rig:
        [row] = rig.result(rig.submit("train", "folds=2", "epochs=2"))["pooled"]
        (file := tmp_path / "theirs.jsonl").write_bytes(location_of(row["predictions"][0]).read_bytes())
        keys = [
            f"corpus={rig.project.corpus}",
            f"predictions={file}",
            "folds=2",
            "encoder=pixels",
            "min_count=1",
        ]
        job = rig.project.json("submit", "evaluate", *keys, "--address", rig.address)["job_id"]
        assert rig.result(job)["results"][0]["test"] == row["test"]


@pytest.mark.parametrize("dashboard", ["there", "unreachable"])
def test_a_driver_that_is_killed_leaves_no_cpu_or_gpu_reserved(
    after_prepare, tmp_path, monkeypatch, dashboard
):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        if dashboard == "unreachable":
            monkeypatch.setenv("RAY_API_SERVER_ADDRESS", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with running_rig(after_prepare[0], tmp_path, nodes=1, gpus=1) as rig:
            monkeypatch.setenv("RAY_ADDRESS", rig.head_address)
            keys = [key for key in rig.project.keys if not key.startswith("workspace=")]
            with rig.project.start("run", "train", *keys, "epochs=9999") as driver:
                wait_until(lambda: (rig.workspace / "trials").children() or driver.poll() is not None)
                assert driver.poll() is None, driver.stderr.read()
                assert rig.free() == {}
                driver.kill()
            wait_until(lambda: rig.free() == {"CPU": 1, "GPU": 1}, 90)
            assert not [title for title in rig.processes().values() if "RayTrainWorker" in title]
