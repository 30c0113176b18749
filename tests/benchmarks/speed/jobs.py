"""Whole commands, from their start to their end, beside release 0.2 on the same work."""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from stepweave.cluster.connection import Cluster
from stepweave.cluster.placement import granted_cpus
from stepweave.progress import Progress
from stepweave.workspace import Workspace
from tests.benchmarks.speed.timing import Row, in_turn
from tests.benchmarks.speed.trials import project_of, tiny_study
from tests.commands import PLAIN_XE, Project
from tests.manual import ROOT

RELEASE = "545f7c1bd02a3d644ce1294ea0a35346caf9765c"
AS_THEN = [f"{key}={value}" for key, value in PLAIN_XE.items()]  # that release's default model and search


@contextmanager
def released():
    """Commands run that release's code."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True)
        subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", "platform", "models"], cwd=folder)
        with patch.dict(os.environ, PYTHONPATH=f"{folder}/platform:{folder}/models"):
            yield


def timed(project, *command):
    """The seconds and the result. Unlike the tests' commands, these have the user's caches."""
    (project.folder / "home").mkdir(exist_ok=True)
    if not (cache := project.folder / "home" / ".cache").is_symlink():
        cache.symlink_to(Path.home() / ".cache")
    started, result = time.perf_counter(), project.json("run", *command)
    return time.perf_counter() - started, result


def in_a_new_folder(*commands):
    with tempfile.TemporaryDirectory() as folder:
        return [timed(Project(Path(folder)), *command) for command in commands]


def agreement(old, new):
    pairs = [
        (a["test"], b["test"])
        for a, b in zip(*(each.get("trials", [each]) for each in (old, new)), strict=True)
    ]
    gap = max(abs(a[metric] - b[metric]) for a, b in pairs for metric in a.keys() & b.keys())
    return f"Scores within {gap:.0e}" if gap else "Equal scores"


def beside_the_release(commands, ours_too=()):
    """`commands` has each row's name and target. They share a workspace."""
    with released():
        before = in_a_new_folder(*commands.values())
    now = in_a_new_folder(*([*each, *ours_too] for each in commands.values()))
    for (work, target), (then, old), (seconds, new) in zip(commands, before, now, strict=True):
        yield Row(work, [then], [seconds], target, agreement(old, new))


def tiny_job(arguments):
    train = ["train", "corpus=synthetic:40", "size=tiny", "epochs=1"]
    rows = {
        ("A tiny `train` job", "2×"): train,
        ("The same with another `lr`", ""): [*train, "lr=0.002"],
        ("The same again, reused", "3 s"): [*train, "lr=0.002"],
    }
    yield from beside_the_release(rows, AS_THEN)


def folds(arguments):
    study = ["infill_schedule", f"corpus={arguments.corpus}", "folds=3", "seeds=[0]", "space.infill=[0,1]"]
    study += ["hide_step=null", "size=tiny", "epochs=10"]
    yield from beside_the_release({("A study with folds", "2×"): study}, [*AS_THEN, "meaning_model=null"])


def demo(arguments):
    for row in beside_the_release({("The demo", "90 s"): ["demo"]}):
        yield replace(row, check="Ours also fits the texts' length")


def on_ray_train(arguments):
    with released():
        old, before = tiny_study(4, "ray_train=true")
    new, now = tiny_study(4, "ray_train=true")
    yield Row("A further trial on Ray Train", before, now, "1.67×", agreement(old, new))
    yield Row("The same, against a bare trainer", bare_runs(4)[1:], now, "", "")


def bare_runs(count):
    """The seconds of each Train run whose worker only takes one step of Adam."""

    def step():
        import torch

        (weight := torch.zeros(1, requires_grad=True)).sum().backward()
        torch.optim.Adam([weight]).step()

    with tempfile.TemporaryDirectory() as folder, Cluster(Workspace.locate(folder), Progress()) as cluster:
        cluster.connect()
        from ray.train import RunConfig
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

        def fit():
            DataParallelTrainer(step, run_config=RunConfig(uuid.uuid4().hex, folder)).fit()

        with patch.dict(
            os.environ, RAY_TRAIN_HEALTH_CHECK_INTERVAL_S="0.1", RAY_TRAIN_ENABLE_PREEMPTION_WATCHER="0"
        ):
            return in_turn(fit, rounds=count, warm_up=False)[0]


def busy_cores(arguments):
    """The baseline is the time that the epochs alone would take on all cores."""
    study = ["infill_schedule", "corpus=synthetic:600", "size=small", "epochs=22", "hide_step=null", *AS_THEN]
    with tempfile.TemporaryDirectory() as folder:
        seconds, _ = timed(Project(Path(folder)), *study, "space.infill=[0,1,2]", "seeds=[0,1,2,3]")
        records = (json.loads(file.read_text()) for file in Path(folder).glob("*/trials/*/trained.json"))
        trials = [sum(epoch["seconds"] for epoch in record["history"]) for record in records]
    check = f"{len(trials)} trials of {min(trials):.0f} to {max(trials):.0f} s"
    yield Row("A study, against its epochs alone", [sum(trials) / granted_cpus()], [seconds], "0.85×", check)


def ten_times_the_corpus(arguments):
    """The baseline is eleven times the smaller corpus. The larger needs 20 GB of disk."""
    seconds = []
    for size in (20_000, 200_000):
        with project_of(size) as project:
            started = time.perf_counter()
            with project.start("run", "prepare", f"corpus={project.corpus}", "model=xe") as job:
                steps = [f"{time.perf_counter() - started:.0f} s: {line}" for line in job.stderr]
            seconds.append(time.perf_counter() - started)
            print(*steps, sep="", file=sys.stderr)
            assert job.returncode == 0
    check = f"{seconds[1] / seconds[0]:.1f} times as long as 20,000, which take {seconds[0]:.0f} s"
    yield Row("Preparing 200,000 procedures", [11 * seconds[0]], seconds[1:], "1×", check)
