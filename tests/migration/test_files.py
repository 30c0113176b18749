"""What earlier releases stored gains checksums, and its trials are found under today's keys."""

import json
import shutil
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path
from unittest.mock import patch

import pytest

from stepweave import keys
from stepweave.corpus.tokenizers import KEYED_VERSIONS
from stepweave.digests import digest
from stepweave.features.encoders import Resizing
from stepweave.migration.files import migrate_files, read_old_trial
from stepweave.storage import DiskLocation
from stepweave.storage.integrity import is_whole, own_files
from stepweave.training.trial import Trial
from stepweave.training.trial_keys import training_key
from stepweave.workspace import Workspace
from tests.embedding_models import write_sentence_encoder
from tests.manual import ROOT
from tests.storage.damage import change_a_byte
from tests.stored.samples import unpacked
from tests.training.bench import train

OLDER_LIBRARIES = {"nltk": "3.9.1", "fugashi": None, "unidic-lite": None, "rjieba": None}


def workspace_of(project):
    return Workspace(DiskLocation(project.workspace))


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def store(trial, losses=(1,), **record):
    """A finished trial's record, and the file of its MLflow run, as 0.1 wrote them."""
    history = [{"epoch": epoch, "val/loss": loss} for epoch, loss in enumerate(losses, start=1)]
    trial.record_file.write_json(
        {"version": 1, "settings": asdict(trial.settings), "history": history} | record
    )
    return store_run(trial)


def store_run(trial):
    stored = trial.to_json()
    del stored["prepared"]["encoder"]["resizing"]
    for split in stored["prepared"]["snapshot"]["splits"].values():
        del split["languages"]
    file = trial.prepared.workspace.artifacts / f"{digest(stored)}/artifacts/trial.json"
    file.write_json({"version": 1, "trial": stored})
    return file


@pytest.mark.parametrize("sample", ["1.tar.xz", "2.tar.xz"])
def test_our_files_gain_checksums_and_a_users_do_not(sample, tmp_path):
    project = unpacked(sample, tmp_path)
    ours = {path.relative_to(project.workspace).parts for path in contents(project.workspace)}
    model = next(project.workspace.glob("trials/*/model.safetensors"))
    for theirs in (model.with_name("notes.json"), model.with_name("model.bak.safetensors")):
        theirs.write_text("{}")
    before = contents(project.workspace)
    migrate_files(workspace := workspace_of(project))
    after = contents(project.workspace)
    assert before.items() <= after.items()
    not_here = ("artifacts", "mlflow.db", "workspace.json")
    assert {each.parts for each in own_files(workspace.root)} == {p for p in ours if p[0] not in not_here}

    change_a_byte(model)
    migrate_files(workspace)
    assert contents(project.workspace).keys() == after.keys()
    assert not is_whole(DiskLocation(model))
    assert not (project.workspace / "aliases").exists()


@pytest.mark.parametrize("sample", ["1.tar.xz", "2.tar.xz"])
def test_an_old_trial_is_stored_in_todays_format_with_the_keys_that_it_had(sample, tmp_path):
    project = unpacked(sample, tmp_path)
    old = next(project.workspace.glob("artifacts/*/artifacts/trial.json")).read_text()
    trial = read_old_trial(json.loads(old), workspace_of(project))
    again = Trial.from_json(json.loads(json.dumps(trial.to_json())), workspace_of(project))
    assert (again.to_json(), again.prepared) == (trial.to_json(), trial.prepared)
    assert (again.is_predicted, training_key(again)) == (True, json.loads(old)["trial"]["key"])


@pytest.mark.parametrize(
    ("stored", "resizing"), [({}, Resizing(256, "bilinear")), ({"as_timm": True}, Resizing(235, "bicubic"))]
)
def test_an_old_resnet_keeps_its_resizing(project, stored, resizing):
    document = store_run(project.trial()).read_json()
    document["trial"]["prepared"]["encoder"] |= {"name": "resnet50", **stored}
    assert read_old_trial(document, workspace_of(project)).prepared.encoder.resizing == resizing


@pytest.mark.parametrize("select", ["loss", "rouge_l", "fresh_steps"])
@pytest.mark.parametrize("is_served", [False, True])
def test_a_trial_of_other_library_versions_is_found(project, select, is_served):
    given = {"select": select, "plugins": [str(ROOT / "examples/fresh_steps.py")]}
    with patch.dict(KEYED_VERSIONS, OLDER_LIBRARIES):
        served = [store(old := project.trial(**given)).read_json()]
    assert project.trial(**given).key != old.key
    if is_served:
        shutil.rmtree(project.workspace / "artifacts")
    for _ in range(2):
        migrate_files(workspace_of(project), served if is_served else ())
        assert project.trial(**given).key == old.key
    assert project.trial(**given, seed=1).key != old.key


def test_a_trial_that_meaning_selected_is_found(project, tmp_path):
    def planned():
        planner = project.planner(meaning_model=str(tmp_path / "model"))
        return planner.trial({"encoder": "pixels", "select": "meaning"})

    write_sentence_encoder(tmp_path / "model")
    with patch.dict(KEYED_VERSIONS, OLDER_LIBRARIES):
        store(old := planned())
    signature = f"model:{old.embeddings[0].signature}|unit:procedure"
    workspace_of(project).scores(digest("any")).write_json({"signatures": {"meaning": signature}})
    migrate_files(workspace_of(project))
    assert planned().key == old.key


def test_a_run_that_only_decoded_anew_leads_no_other_setting_to_its_model(project):
    with patch.dict(KEYED_VERSIONS, OLDER_LIBRARIES):
        store(old := project.trial(select="rouge_l", beam=3)).remove()
    store_run(replace(old, settings=replace(old.settings, beam=1)))
    migrate_files(workspace_of(project))
    assert [project.trial(select="rouge_l", beam=beam).key == old.key for beam in (1, 3)] == [False, True]


def test_a_raised_version_never_leads_to_an_old_trial(project, monkeypatch):
    store(old := project.trial())
    monkeypatch.setitem(keys.STAGE_VERSIONS, "training", 2)
    migrate_files(workspace_of(project))
    assert project.trial().key != old.key


def test_a_trial_whose_key_counted_the_test_splits_language_is_found(project):
    project.edit(lambda record: record.update(language="ja"), "test")
    today = project.trial()
    prepared = replace(today.prepared, method=today.prepared.method_for(["en", "ja"]))
    store(old := replace(today, prepared=prepared, key=training_key(replace(today, prepared=prepared))))
    migrate_files(workspace_of(project))
    assert project.trial().key == old.key != today.key


@pytest.mark.parametrize("libraries", [{}, OLDER_LIBRARIES])
@pytest.mark.parametrize(("losses", "is_reused"), [([1, 2, 3, 4], False), ([4, 3, 1, 2], True)])
def test_a_trial_that_kept_an_epoch_of_an_earlier_stage_gives_way_to_its_retraining(
    project, libraries, losses, is_reused
):
    with patch.dict(KEYED_VERSIONS, libraries):
        store(old := project.trial(epochs=4, infill="0-1"), losses)
    if not is_reused:
        untouched = project.copy(project.folder.with_name(f"{project.folder.name}-untouched"))
        migrate_files(workspace_of(untouched))
        assert not untouched.trial(epochs=4, infill="0-1").folder.exists()
        store(replace(old, key=digest(old.key, "last stage")), losses, kept_epoch=3)
    migrate_files(workspace_of(project))
    assert project.trial(epochs=4, infill="0-1").key == (
        old.key if is_reused else digest(old.key, "last stage")
    )
    assert old.kept_epoch(old.read_record()) == losses.index(1) + 1


@pytest.mark.parametrize(("epochs_done", "goes_on"), [(2, True), (3, False)])
def test_an_unfinished_trial_goes_on_unless_it_kept_an_epoch_of_an_earlier_stage(
    prepared, epochs_done, goes_on
):
    given = {"epochs": 4, "infill": "0-1", "lr": 1e-30}  # every epoch ties, and 0.1 kept the first
    train(old := prepared.trial(**given), last_epoch=epochs_done)
    shutil.rmtree(Path(str(old.checkpoints)) / ".checksums")
    for file in old.checkpoints.children():
        file.write_bytes(file.read_bytes().replace(b"kept_epoch", b"some_other"))
    migrate_files(workspace_of(prepared))
    assert (prepared.trial(**given).key == old.key) == goes_on


def test_it_loads_neither_torch_nor_ray_nor_mlflow(tmp_path):
    code = (
        "import sys; from stepweave.migration.files import *; from stepweave.storage import location_of\n"
        "migrate_files(Workspace(location_of(sys.argv[1])))\n"
        "print({'torch', 'ray', 'mlflow'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, unpacked("1.tar.xz", tmp_path).workspace]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "set()\n"
