"""Other ways to come by a cluster: the `cluster` command, an autoscaler with GPUs, and Slurm."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stepweave.cluster.embedded import ON_LOOPBACK, private_home
from stepweave.services import free_ports, mlflow_server
from stepweave.storage import Location
from tests.cluster.rig import processes_in, running_rig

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


def test_the_sbatch_script_joins_two_nodes_and_stops_cleanly(prepared):
    """Slurm's two commands are mocked: both nodes are this machine."""
    (programs := prepared.folder / "bin").mkdir()
    (programs / "scontrol").write_text("#!/bin/sh\necho 127.0.0.1; echo 127.0.0.1\n")
    (programs / "srun").write_text(
        f'#!/bin/sh\nshift 6\nexec python {Path(__file__).with_name("loopback_node.py")} "$@" '
        "--node-ip-address=127.0.0.1 --temp-dir=/tmp/ray-$$\n"
    )
    for program in programs.iterdir():
        program.chmod(0o755)
    [port] = free_ports(1)
    server = mlflow_server(port, ["--backend-store-uri=sqlite:///mlflow.db"], prepared.folder / "mlflow/log")
    slurm = {"JOB_NUM_NODES": 2, "JOB_NODELIST": "here", "JOB_ID": os.getpid(), "CPUS_PER_TASK": 1}
    environment = os.environ | ON_LOOPBACK | private_home(prepared.folder / "home")
    environment |= {f"SLURM_{name}": str(value) for name, value in slurm.items()}
    environment["PATH"] = f"{programs}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment["MLFLOW_TRACKING_URI"] = uri = f"http://127.0.0.1:{port}"
    script = [
        Path(__file__).parents[2] / "stepweave.sbatch",
        "train",
        *prepared.keys,
        "workers=2",
        "epochs=9999",
    ]

    server.start()
    try:
        server.wait_until_ready()
        with subprocess.Popen(["bash", *script], env=environment, cwd=prepared.folder) as batch:
            while not list(prepared.workspace.glob("trials/*/epochs/0*")):
                assert batch.poll() is None
                time.sleep(0.2)
            batch.terminate()
        assert [run.data.tags["stepweave.status"] for run in prepared.mlflow(uri)[1].values()] == [
            "interrupted"
        ]
    finally:
        server.stop()
    assert processes_in(prepared.folder) == {}


def test_folds_and_another_systems_predictions_can_be_submitted(after_prepare, tmp_path):
    with running_rig(after_prepare[0], tmp_path, nodes=1) as rig:
        [row] = rig.result(rig.submit("train", "folds=2", "epochs=2"))["pooled"]
        (file := tmp_path / "theirs.jsonl").write_bytes(Location.of(row["predictions"][0]).read_bytes())
        keys = [
            f"corpus={rig.project.corpus}",
            f"predictions={file}",
            "folds=2",
            "encoder=pixels",
            "min_count=1",
        ]
        job = rig.project.json("submit", "evaluate", *keys, "--address", rig.address)["job_id"]
        assert rig.result(job)["results"][0]["test"] == row["test"]
