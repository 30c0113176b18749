"""Each job here meets a fault in mid-training, and must still give the scores of an undisturbed one."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from stepweave.cli.main import main
from stepweave.storage import location_of
from tests.cluster.rig import local_scores, pacing, wait_until

NODES = 1  # the second is added, so that it can be killed
OUTAGE = 8  # seconds
ACTORS = ["::Train", "RayTrain", "ray::run", "::Coordinator", "Scorer", "Cleaner", "Synchronization"]
ASKS_FOR_A_FILE = """
import sys
from stepweave.cluster.connection import Cluster
from stepweave.progress import Progress
from stepweave.storage import parse_location
from stepweave.workspace import Workspace

with Cluster(Workspace.locate(sys.argv[1]), Progress()) as cluster:
    cluster.connect()
    cluster.require_shared(parse_location("/absent"), "corpus")
"""
JOINS_RAY_ITSELF = """
import json, sys, ray, stepweave

ray.init(sys.argv[1])
trial = stepweave.run("train", **json.loads(sys.argv[2]))
print(json.dumps(trial["test"]), flush=True)
input()
assert ray.get(ray.remote(lambda: 1).remote()) == 1
"""


@pytest.fixture(scope="module", autouse=True)
def _second_node(rig):
    rig.add_node()


def titled(rig, *words):
    return [number for number, title in rig.processes().items() if any(word in title for word in words)]


@contextmanager
def down(service):
    if "moto.server" in service.command:  # it would forget its objects
        service.send(signal.SIGSTOP)
        yield
        service.send(signal.SIGCONT)
    else:
        service.stop()
        yield
        service.start()
        service.wait_until_ready()


def test_one_trial_outlives_outages_a_stop_a_cut_checkpoint_and_a_second_job(rig, prepared):
    """One after the other, since each start of Ray Train takes half a minute."""
    plugin, slowly = pacing(prepared)
    settings = {"epochs": 20, "seed": 4, "select": "paced", "beam": 1}
    keys = [f"plugins=[{plugin}]", *(f"{key}={value}" for key, value in settings.items())]
    job = rig.submit("train", *keys)
    rig.wait_for_epoch(2)
    with down(rig.mlflow), down(rig.s3):
        time.sleep(OUTAGE)
    run = rig.wait_for_epoch(rig.wait_for_epoch(2).data.metrics["epochs"] + 1)

    assert rig.jobs("stop", job)[0] == f"{job}: stopped\n"
    slowly.unlink()
    assert {each.info.status for each in rig.runs()[1].values()} == {"KILLED"}
    ours = ["stepweave.cli", *ACTORS, "DatasetManager"]
    deadline = time.monotonic() + 20
    while titled(rig, *ours) and time.monotonic() < deadline:
        time.sleep(0.5)
    assert [rig.processes().get(number) for number in titled(rig, *ours)] == []

    newest = (rig.workspace / "trials" / run.data.tags["stepweave.trial"] / "epochs").children()[-1]
    newest.write_bytes(newest.read_bytes()[:5000])
    submission = [*rig.submission("train", *keys), "--json"]
    with rig.project.start(*submission) as first, rig.project.start(*submission) as second:
        jobs = [json.loads(each.communicate()[0])["job_id"] for each in (first, second)]
    results, scores = list(map(rig.result, jobs)), local_scores(prepared, plugins=[str(plugin)], **settings)
    assert [(each["reused"], each["run_id"], each["test"]) for each in results] == [
        (False, run.info.run_id, scores)
    ] * 2
    rig.assert_recorded_once(results[0], jobs=2)


def test_a_wrong_address_is_named(rig, silent_port, capsys):
    for address in (f"127.0.0.1:{silent_port}", os.environ["MLFLOW_TRACKING_URI"]):
        assert main(["jobs", "list", "--address", address]) == 2
        assert "Give the URL of Ray's dashboard" in capsys.readouterr().err


@pytest.mark.slow
def test_one_run_spans_two_nodes_and_outlives_the_loss_of_one(rig, prepared):
    settings = {"epochs": 10, "workers": 2, "lr": 0.01}
    job = rig.submit("train", *(f"{key}={value}" for key, value in settings.items()))
    shutil.move(rig.project.corpus, away := rig.project.folder / "away")  # the cluster must not need it
    rig.wait_for_epoch(2)
    rig.added[-1].send(signal.SIGKILL)
    scores = local_scores(prepared, **settings)
    assert "Trained" not in rig.jobs("logs", job)[0]
    rig.add_node()
    result = rig.result(job)
    shutil.move(away, rig.project.corpus)

    assert result["test"] == scores
    rig.assert_recorded_once(result)
    workers = rig.runs()[1][result["run_id"]].data.tags["stepweave.workers"].split()
    assert len({worker.split("/")[1] for worker in workers}) == 2
    lines = location_of(result["predictions"]).read_bytes().splitlines()
    assert [json.loads(line)["id"] for line in lines] == [record["id"] for record in prepared.records("test")]


@pytest.mark.slow
def test_run_on_one_of_the_clusters_nodes_gives_the_same_scores(rig, prepared, tmp_path, monkeypatch):
    scores = local_scores(prepared.copy(tmp_path / "plain"), epochs=2)
    monkeypatch.setenv("RAY_ADDRESS", rig.head_address)
    assert prepared.json("run", "train", *prepared.keys, "epochs=2")["test"] == scores


@pytest.mark.slow
def test_a_programs_own_ray_outlives_the_job_and_keeps_none_of_its_actors(rig, prepared, tmp_path):
    scores = local_scores(prepared.copy(tmp_path / "plain"), epochs=1)
    settings = json.dumps(prepared.settings | {"epochs": 1}, default=str)
    command = [sys.executable, "-c", JOINS_RAY_ITSELF, rig.head_address, settings]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
        assert json.loads(program.stdout.readline()) == scores
        wait_until(lambda: not titled(rig, *ACTORS), seconds=20)
        program.communicate("\n")
    assert program.returncode == 0


@pytest.mark.slow
def test_a_file_that_a_node_cannot_see_is_refused_with_the_nodes_name(rig, prepared, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", rig.head_address)
    (program := prepared.folder / "asks.py").write_text(ASKS_FOR_A_FILE)
    done = subprocess.run([sys.executable, program, prepared.workspace], capture_output=True, text=True)
    assert f"corpus: the node {socket.gethostname()} cannot see /absent" in done.stderr


@pytest.mark.slow
def test_what_the_cluster_can_never_hold_is_refused(rig):
    for keys, words in (("workers=3", "Set workers=2 or less"), ("gpus=1", "there is no GPU")):
        assert words in "".join(rig.project.command(*rig.submission("train", keys), "--wait", status=2))
