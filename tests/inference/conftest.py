from dataclasses import dataclass

import pytest
import torch

from stepweave.evaluation.predictions import read_predictions
from stepweave.training.trial import TEST
from tests.commands import Project
from tests.training.bench import train_and_record


@dataclass
class Trained:
    project: Project
    run_id: str
    stored: dict  # the run's own predictions, by id

    def case(self, number=0):
        """A test procedure's photos and materials, and what the run wrote for them."""
        record = self.project.records("test")[number]
        photos = [str(self.project.corpus / step["image"]) for step in record["steps"]]
        stored = self.stored[record["id"]]
        return photos, record["materials"], {"steps": list(stored.steps), "tree": stored.tree}


@pytest.fixture(scope="package")
def trained(after_prepare, tmp_path_factory):
    project = after_prepare[0].copy(tmp_path_factory.mktemp("trained") / "copy")
    trial = project.trial(variant="half", copy=True, infill=1, epochs=25, lr=0.01)
    torch.set_num_threads(1)
    run_id = train_and_record(trial).run_id
    stored = {each.id: each for each in read_predictions(trial.predictions(TEST))}
    assert len({each.steps for each in stored.values()}) == len(stored)
    return Trained(project, run_id, stored)
