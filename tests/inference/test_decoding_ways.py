"""A stored model, and its export, write what was scored under every way of decoding."""

import functools
import json
import shutil
from pathlib import Path

import pytest

import stepweave
from stepweave.errors import InputError
from tests.commands import Project

pytestmark = pytest.mark.usefixtures("in_this_process")


@pytest.fixture(scope="module")
def train(drawn_kitchen, tmp_path_factory):
    """A project with one run of these settings, and its result."""

    @functools.cache
    def once(**keys):
        shutil.copytree(drawn_kitchen, (project := Project(tmp_path_factory.mktemp("decoding"))).corpus)
        places = {"corpus": project.corpus, "workspace": project.workspace}
        return project, stepweave.run("train", **places, encoder="pixels", size="tiny", epochs=2, **keys)

    return once


def first_test_procedure(project):
    return [project.corpus / step["image"] for step in project.records("test")[0]["steps"]]


def scored(predictions):
    return json.loads(Path(predictions).read_text().splitlines()[0])["steps"]


@pytest.mark.parametrize("keys", [{}, {"model": "retrieval"}, {"model": "xe", "decoding": "rerank"}], ids=str)
def test_an_export_writes_what_was_scored(train, tmp_path, keys):
    original, result = train(**keys)
    project = original.copy(tmp_path / "copy")
    shutil.rmtree(project.workspace / "prepared")  # as `clean` would
    stepweave.load(result["run_id"], workspace=project.workspace).export(tmp_path / "export")
    shutil.rmtree(project.workspace)
    written = stepweave.load(tmp_path / "export").generate(first_test_procedure(project))
    assert written["steps"] == scored(result["predictions"])


def test_a_trained_model_decodes_in_every_way_without_training(train, tmp_path):
    project, result = train(model="xe", min_words=0)
    run, photos = result["run_id"], first_test_procedure(project)
    model, texts = stepweave.load(run, workspace=project.workspace), []
    for decoding in ("beam", "sample", "consensus", "rerank"):
        texts.append(model.generate(photos, decoding=decoding)["steps"])
    again = stepweave.run("evaluate", run=run, workspace=project.workspace, decoding="rerank")
    assert scored(again["results"][0]["predictions"]) == texts[-1]
    assert len(set(map(tuple, texts))) == 4
    assert len(list(project.workspace.glob("trials/*/model.safetensors"))) == 1

    with pytest.raises(InputError, match=f"evaluate run={run} decoding=rerank"):
        stepweave.load(model.export(tmp_path / "export")).generate(photos, decoding="rerank")
    with pytest.raises(InputError, match=f"evaluate run={run} min_words=auto"):
        model.generate(photos, min_words="auto")
    with pytest.raises(InputError, match="top_p has no meaning for decoding=beam"):
        model.generate(photos, top_p=0.5)


def test_a_beam_width_asks_the_default_model_for_a_beam_search(train, caplog):
    project, result = train()
    photos = first_test_procedure(project)
    model = stepweave.load(result["run_id"], workspace=project.workspace)
    model.generate(photos, samples=4)
    assert "not fitted" not in caplog.text
    model.generate(photos, decoding="consensus")
    assert f"run={result['run_id']} decoding=consensus" in caplog.text
    assert (
        model.generate(photos, beam=2)
        == model.generate(photos, decoding="beam", beam=2)
        != model.generate(photos)
    )
    assert model.generate([photos[0], {"starts_with": "add the"}])["steps"][1].startswith("add the")


def test_retrieval_copes_with_a_missing_photo_and_refuses_what_it_cannot_do(train):
    project, result = train(model="retrieval")
    model = stepweave.load(result["run_id"], workspace=project.workspace)
    photos = first_test_procedure(project)
    assert all(model.generate([photos[0], None, photos[2]])["steps"])
    with pytest.raises(InputError, match="beam has no meaning for model=retrieval"):
        model.generate(photos, beam=2)
    with pytest.raises(InputError, match="cannot be given words"):
        model.generate([{"starts_with": "add"}])
