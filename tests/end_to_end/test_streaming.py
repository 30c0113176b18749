"""A corpus too large for a worker to keep, streamed by Ray Data into Ray Train."""

import json
import shutil

import numpy as np
import pytest
import torch

from stepweave.training.data import WorkerRows
from stepweave.training.trial import TEST, without_timings
from tests.commands import kill_actor
from tests.training.bench import score_trial, train

SETTINGS = {"epochs": 5, "batch_size": 256, "tokenizer": "whitespace"}
VERBS = ["chop", "fry", "boil", "stir", "bake"]


def write_large_corpus(folder):
    """Synthetic, with one short step in each procedure."""
    for number in range(len(VERBS)):
        np.save(folder / f"{number}.npy", np.eye(len(VERBS), dtype=np.float32)[number])
    with (folder / "procedures.jsonl").open("w") as lines:
        for number, split in enumerate(["train"] * 4700 + ["val", "test"] * 5):
            step = {
                "text": f"{VERBS[number % 5]} it for {number % 7} minutes in {split}",
                "features": f"{number % 5}.npy",
            }
            print(
                json.dumps({"id": f"p{number}", "split": split, "synthetic": True, "steps": [step]}),
                file=lines,
            )


@pytest.mark.slow
def test_a_streamed_run_that_is_killed_and_resumed_equals_an_undisturbed_one(project):
    write_large_corpus(project.corpus)
    trial = project.prepare_here(**SETTINGS)
    assert WorkerRows(trial, "train").is_streamed
    torch.set_num_threads(1)
    train(trial)
    history, scores = without_timings(trial.read_record()["history"]), score_trial(trial, TEST).values
    shutil.rmtree(trial.folder.path)

    keys = [f"{key}={value}" for key, value in SETTINGS.items()]
    with project.start("run", "train", *project.keys, *keys, "--json") as job:
        project.wait_for_checkpoint(job)
        kill_actor(job, "RayTrainWorker")
        assert not trial.is_trained
        out, err = job.communicate(timeout=600)
    assert job.returncode == 0, err
    assert json.loads(out)["test"] == scores
    assert without_timings(trial.read_record()["history"]) == history
    [log] = project.workspace.glob("logs/*/ray.log")
    assert log.read_text().count("Started training worker group") == 2
    assert "MapBatches(read_share)" in log.read_text()
