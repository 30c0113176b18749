"""What the platform adds to a trial. Our side is the command itself, timed by the files that it writes."""

import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

from stepweave.training import checkpoint
from stepweave.training.bundle import ModelBundle
from stepweave.training.data import Slice, WorkerRows
from stepweave.training.loop import Loop
from tests.benchmarks.scale import write_corpus
from tests.benchmarks.speed.timing import Row
from tests.commands import PLAIN_XE, Project
from tests.training.bench import Listener

EPOCHS = 4


@contextmanager
def project_of(procedures):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        write_corpus(project.corpus, procedures)
        yield project


def gaps_between_files(project, pattern, *command):
    """Runs the command. Returns its result, and the seconds from each new file to the next."""
    before, written, ended = set(project.workspace.glob(pattern)), {}, threading.Event()

    def watch():
        while not ended.wait(0.1):
            for file in set(project.workspace.glob(pattern)) - before - written.keys():
                written[file] = file.stat().st_mtime

    (watcher := threading.Thread(target=watch)).start()
    try:
        model = (f"{key}={value}" for key, value in PLAIN_XE.items())
        result = project.json("run", *command, f"corpus={project.corpus}", *model)
    finally:
        ended.set()
        watcher.join()
    return result, np.diff(sorted(written.values())).tolist()


def epochs_on_ray(project, device, **settings):
    """The whole round of each epoch but the first: training, validation, checkpoint, report and logging."""
    keys = [f"{key}={value}" for key, value in settings.items()]
    gpus = f"gpus={int(device.type == 'cuda')}"
    return gaps_between_files(project, "trials/*/epochs/0*", "train", gpus, *keys)


class Clock(Listener):
    def may_go_on(self, history):
        self.heard.append(time.perf_counter())
        return True


def epoch(device):
    """10,000 procedures are more than a worker holds and reads ahead, so Ray Data must wait for it."""
    settings = {"size": "small", "batch_size": 64, "epochs": EPOCHS}
    with project_of(10_000) as project:
        result, ours = epochs_on_ray(project, device, **settings)
        trial = project.planner().trial(PLAIN_XE | settings)
        shares = {split: WorkerRows(trial, split) for split in ("train", "val")}
        files = {split: trial.prepared.shards(split) for split in shares}
        in_memory = {
            (each, files[split][0]): each.read(files[split])
            for split in shares
            for each in shares[split].slices
        }
        writer, clock = ModelBundle.untrained(trial), Clock()
        writer.model.to(device)
        with (
            patch.object(checkpoint, "save_epoch"),
            patch.object(Slice, "read", lambda *place: in_memory[place[0], place[1][0]]),
        ):
            loss = trial.best(Loop(trial, writer, shares, clock).run())["val/loss"]
    assert device.type == "cuda" or loss == result["val"]["loss"]
    check = f"validation losses differ by {abs(loss - result['val']['loss']):.1g}"
    yield Row("An epoch through Ray and MLflow", np.diff(clock.heard).tolist(), ours, "0.87×", check)


def two_workers(device):
    with project_of(3000) as project:
        (one, alone), (two, shared) = (
            epochs_on_ray(project, device, size="small", batch_size=64, epochs=EPOCHS + 2, workers=workers)
            for workers in (1, 2)
        )
    losses = [each["val"]["loss"] for each in (one, two)]
    assert abs(losses[1] / losses[0] - 1) < 0.05  # they shuffle differently
    yield Row(
        "An epoch on two workers",
        alone,
        shared,
        "1.6×",
        "validation losses {:.3f} and {:.3f}".format(*losses),
    )


def tiny_study(trials, *keys):
    """Its result, and the seconds from the end of one trial to the end of the next."""
    with project_of(30) as project:
        (job := project.folder / "study.yaml").write_text(
            "{seeds: [0], size: tiny, epochs: 1, max_parallel: 1}"
        )
        rates = f"space.lr={[number / 1000 for number in range(1, trials + 1)]}"
        return gaps_between_files(project, "trials/*/trained.json", job, rates, "gpus=0", *keys)


def fixed_cost(device):
    """Each trial also trains, decodes, scores and logs."""
    (expected, on_ray_train), (result, ours) = tiny_study(4, "ray_train=true"), tiny_study(20)
    assert all(a["test"] == b["test"] for a, b in zip(expected["trials"], result["trials"], strict=False))
    yield Row("A further tiny trial", on_ray_train, ours, "8×, and 1.5 s", "Equal scores")
