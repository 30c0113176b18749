"""Which pretrained models a job takes when it is told of none."""

import pytest

from stepweave.features.encoders import Encoder
from stepweave.progress import Progress
from stepweave.settings.schema import Options
from stepweave.studies import planner
from stepweave.workspace import Workspace
from tests.embedding_models import write_sentence_encoder


@pytest.mark.parametrize(("given", "encoder"), [({}, "siglip"), ({"weights": "torchvision"}, "resnet50")])
def test_the_encoder_suits_the_weights(project, monkeypatch, given, encoder):
    monkeypatch.setattr(planner, "find_encoder", lambda name, *_: Encoder(name, name))  # no download
    assert project.planner().trial(given).prepared.encoder.name == encoder


@pytest.mark.parametrize(("synthetic", "ranks"), [(True, []), (False, ["meaning"])])
def test_a_real_corpus_is_scored_on_meaning_unasked(project, synthetic, ranks):
    project.edit(lambda record: record.update(synthetic=synthetic, tree=None))  # its trees are marked too
    sentences = str(write_sentence_encoder(project.folder / "sentences"))
    options = Options(corpus=str(project.corpus), meaning_model=sentences)
    trial = planner.Planner(options, Workspace.locate(project.workspace), Progress()).trial(
        {"encoder": "pixels"}
    )
    assert [each.model.metric for each in trial.embeddings] == ranks
