"""A local cluster, with the means to submit to it and to look at what that leaves."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import torch

from stepweave.cluster.embedded import ON_LOOPBACK, private_home
from stepweave.cluster.local import LocalCluster
from stepweave.services import Service
from stepweave.storage import location_of, s3
from stepweave.training.data import WorkerRows
from stepweave.training.loop import train_and_predict
from stepweave.training.trial import TEST
from tests.commands import QUICK
from tests.training.bench import Listener, score_trial, train

# An epoch takes a tenth of a second. While that file exists it takes four, so that each fault falls into one.
_PACED = """
import os, time, stepweave

@stepweave.metric("paced")
def paced(text, references, materials):
    time.sleep(0.8 * os.path.exists({file!r}))
    return len(text)
"""


def pacing(project):
    """A plugin for `select=paced`, and the file that slows it down."""
    (slowly := project.folder / "slowly").touch()
    (plugin := project.folder / "paced.py").write_text(_PACED.format(file=str(slowly)))
    return plugin, slowly


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return found


class Rig(LocalCluster):
    def __init__(self, project, folder, database=None, **options):
        super().__init__(folder, **options)
        if database:
            self.mlflow.command = [*self.mlflow.command, f"--backend-store-uri={database}"]
        self.project = project
        self.added = []
        self.workspace = location_of(self.environment["STEPWEAVE_WORKSPACE"])

    def add_node(self, cpus=1, gpus=0):
        """In a process group of its own, so that a test can kill it."""
        folder = self._folder / f"node-{len(self.added)}"
        command = [sys.executable, Path(__file__).with_name("loopback_node.py"), "start", "--block"]
        command += [f"--address={self.head_address}", "--node-ip-address=127.0.0.1"]
        command += [f"--num-cpus={cpus}", f"--num-gpus={gpus}", f"--object-store-memory={2**29}"]
        command += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        command += [f"--temp-dir={self._sessions}/added-{len(self.added)}"]
        environment = self.ray.environment | private_home(folder)
        (log := folder / "log.txt").write_text("")
        node = Service("A node", command, log, lambda: "Ray runtime started" in log.read_text(), environment)
        self.added.append(node)
        self._start(node)
        node.wait_until_ready()

    def submission(self, job, *keys):
        quick = [f"{key}={value}" for key, value in QUICK.items()]
        return ["submit", job, f"corpus={self.project.corpus}", *quick, *keys, "--address", self.address]

    def submit(self, job, *keys):
        self.last_job = self.project.json(*self.submission(job, *keys))["job_id"]
        return self.last_job

    def jobs(self, *arguments, status=0):
        return self.project.command("jobs", *arguments, "--address", self.address, status=status)

    def result(self, job_id):
        output = self.jobs("logs", job_id, "--follow")[0]
        file = self.workspace / "jobs" / f"{job_id}.json"
        assert file.exists(), output
        return file.read_json()["result"]

    def runs(self):
        return self.project.mlflow(self.environment["MLFLOW_TRACKING_URI"])

    def wait_for_epoch(self, epoch):
        """Until a running trial has logged so many, and returns its run."""
        deadline = time.monotonic() + 150
        while time.monotonic() < deadline:
            for run in self.runs()[1].values():
                if run.info.status == "RUNNING" and run.data.metrics.get("epochs", 0) >= epoch:
                    return run
            time.sleep(0.3)
        raise TimeoutError(self.jobs("logs", self.last_job)[0])

    def free(self):
        """The CPUs and GPUs that nothing has reserved."""
        asking = (
            f"import json, ray; ray.init({self.head_address!r}); print(json.dumps(ray.available_resources()))"
        )
        free = json.loads(subprocess.check_output([sys.executable, "-c", asking], stderr=subprocess.DEVNULL))
        return {name: free[name] for name in ("CPU", "GPU") if name in free}

    def processes(self):
        return processes_in(self._folder, self._sessions)

    def assert_recorded_once(self, trial, jobs=1):
        """Jobs that run at once may each log the same point."""
        client, runs = self.runs()
        run = runs[trial["run_id"]]
        assert run.info.status == "FINISHED"
        twins = [
            each
            for each in runs.values()
            if each.data.tags.get("stepweave.trial") == run.data.tags["stepweave.trial"]
        ]
        assert len(twins) == 1
        curve, scores = (
            Counter((point.step, point.value) for point in client.get_metric_history(trial["run_id"], name))
            for name in ("curve/val/loss", "test/bleu1")
        )
        assert sorted(step for step, _ in curve) == list(range(1, trial["epochs"] + 1))
        assert [value for _, value in scores] == [trial["test"]["bleu1"]]
        assert max((curve + scores).values()) <= jobs


@contextmanager
def running_rig(project, folder, **options):
    """A cluster, and a user with that project's corpus whose shell points to it."""
    project = project.copy(folder / "user")
    shutil.rmtree(project.workspace)
    s3._client.cache_clear()  # it remembers its server
    with Rig(project, folder / "parts", **options) as rig, patch.dict(os.environ, rig.environment):
        yield rig
    deadline = time.monotonic() + 10  # a job's driver ends a moment after its node
    while rig.processes() and time.monotonic() < deadline:
        time.sleep(0.2)
    assert rig.processes() == {}


def processes_in(*folders):
    """The title of each process that works below one of these folders, by its id."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any((process / "cwd").readlink().is_relative_to(folder) for folder in folders):
                found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ").strip()
    return found


def local_scores(project, **settings):
    """Of the same trial in a plain loop on this machine's disk. tests/end_to_end holds `run` to that loop."""
    trial = project.trial(**settings)
    if trial.settings.workers == 1:
        torch.set_num_threads(1)
        train(trial)
    else:
        torch.multiprocessing.spawn(_train_as, (trial, project.folder / "store"), trial.settings.workers)
    return score_trial(trial, TEST).values


def _train_as(rank, trial, store):
    os.environ["GLOO_SOCKET_IFNAME"] = ON_LOOPBACK["GLOO_SOCKET_IFNAME"]
    torch.set_num_threads(1)
    workers = trial.settings.workers
    torch.distributed.init_process_group("gloo", store.as_uri(), rank=rank, world_size=workers)
    shares = {split: WorkerRows(trial, split, rank, workers) for split in ("train", "val", "test")}
    train_and_predict(trial, shares, torch.device("cpu"), Listener())
    torch.distributed.destroy_process_group()
