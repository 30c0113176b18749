"""With one byte changed in a stored file, the same work gives the same texts, or names the file."""

import pytest

from stepweave.errors import InputError
from stepweave.evaluation.predictions import read_predictions
from stepweave.features.embeddings import StoredEmbeddings
from stepweave.features.floor_texts import constant_texts, read_floor_texts
from stepweave.features.sources import read_corpus
from stepweave.progress import Progress
from stepweave.storage import DiskLocation
from stepweave.storage.integrity import own_files
from stepweave.training.trial import TEST
from stepweave.workspace import Workspace
from tests.embedding_models import write_sentence_encoder
from tests.golden.inputs import write_language_model
from tests.storage.damage import change_a_byte
from tests.training.bench import train

SETTINGS = {"model": "ssil", "photo_features": "joint", "epochs": 2, "beam": 1}
KINDS = [
    *("findings/*.json", "snapshots/*.jsonl", "floors/*.json", "prepared/*/manifest.json"),
    *("prepared/*/vocabulary.json", "prepared/*/train/*.parquet", "prepared/*/floors/test*.json"),
    *("prepared/*/fitted/*/phases.safetensors", "trials/*/trained.json", "trials/*/model.safetensors"),
    "trials/*/predictions/*/test.jsonl",
]


def outcome(project):
    """As a job does it, it makes only what the workspace lacks."""
    trial = project.trial(**SETTINGS)
    if not trial.prepared.has_shards() or trial.prepared.unfitted(trial.needs):
        project.prepare_here(**SETTINGS)
    if not trial.is_predicted:
        train(trial)
    floors = read_floor_texts(trial.prepared, "test"), constant_texts(trial.prepared, None)
    return trial.key, read_predictions(trial.predictions(TEST)), floors


@pytest.fixture(scope="module")
def finished(after_prepare, tmp_path_factory):
    project = after_prepare[0].copy(tmp_path_factory.mktemp("finished") / "copy")
    return project, outcome(project)


@pytest.fixture
def copy(finished, tmp_path):
    (project := finished[0].copy(tmp_path / "copy")).trial()  # the copied photos get findings of their own
    return project


def spoil(project, pattern):
    files = list(project.workspace.glob(pattern))
    for file in files:
        change_a_byte(file)
    return files


@pytest.mark.parametrize("pattern", KINDS)
def test_a_changed_file_is_named_and_made_again(finished, copy, caplog, pattern):
    files = spoil(copy, pattern)
    assert outcome(copy) == finished[1]
    assert any(f"{file} is damaged" in caplog.text for file in files)


def test_changed_photo_vectors_are_encoded_again(finished, copy, caplog):
    files = spoil(copy, "photos/*/*.parquet")
    spoil(copy, "prepared/*/manifest.json")
    spoil(copy, "trials/*/trained.json")
    assert outcome(copy) == finished[1]
    assert f"{files[0]} is damaged" in caplog.text


def test_a_changed_fit_of_the_search_is_named_and_fitted_again(copy, caplog):
    train(trial := copy.trial(**SETTINGS, no_repeat="auto"))
    before, [file] = trial.read_search_fit(), spoil(copy, "trials/*/predictions/*/search.json")
    assert not trial.is_predicted
    train(trial)
    assert trial.read_search_fit() == before
    assert f"{file} is damaged" in caplog.text


def test_a_changed_checkpoint_is_passed_over(prepared):
    train(trial := prepared.trial(epochs=3), last_epoch=2)
    spoil(prepared, "trials/*/epochs/00002.safetensors")
    assert min(train(trial, views=()).progress) == 1


def test_a_shard_that_changes_while_a_job_runs_is_named(prepared):
    trial = prepared.trial(epochs=1)
    [shard] = spoil(prepared, "prepared/*/train/*.parquet")
    with pytest.raises(InputError, match=str(shard)):
        train(trial)


def test_a_changed_synthetic_photo_is_drawn_again(tmp_path, caplog):
    workspace = Workspace(DiskLocation(tmp_path))
    before = read_corpus("synthetic:10", workspace, Progress())
    change_a_byte(photo := next(tmp_path.glob("corpora/*/*/images/*.png")))
    assert read_corpus("synthetic:10", workspace, Progress()) == before
    assert f"{photo} is damaged" in caplog.text


@pytest.mark.parametrize("folder", ["findings", "snapshots", "photos", "prepared", "floors", "trials"])
def test_every_stored_file_is_recorded_as_our_own(finished, folder):
    root = DiskLocation(finished[0].workspace / folder)
    stored = {file.parts for file in root.walk() if ".checksums" not in file.parts}
    assert {each.parts for each in own_files(root)} == stored != set()


def test_a_changed_copy_of_a_language_model_is_refused_until_a_job_copies_it_again(project, tmp_path):
    given = {"model": "pretrained", "model_args.lm": str(write_language_model(tmp_path / "model"))}
    trial = project.prepare_here(**given)
    [copy] = spoil(project, "language_models/*/model.safetensors")
    with pytest.raises(InputError, match=str(copy)):
        train(trial)
    project.trial(**given)
    assert copy.read_bytes() == (tmp_path / "model/model.safetensors").read_bytes()


def test_a_changed_embedding_or_copy_of_its_model_gives_the_same_vectors(tmp_path):
    model, workspace = str(write_sentence_encoder(tmp_path / "model")), Workspace(DiskLocation(tmp_path))
    (embeddings := StoredEmbeddings.find("meaning", model, workspace)).add_pack(["fry the rice"])
    before = embeddings.of(["fry the rice"]).tolist()
    change_a_byte(next(tmp_path.glob("embeddings/*/*.parquet")))
    change_a_byte(copy := next(tmp_path.glob("embedding_models/*/model.safetensors")))
    again = StoredEmbeddings.find("meaning", model, workspace)
    assert again.missing_packs(["fry the rice"]) == [["fry the rice"]]
    assert again.of(["fry the rice"]).tolist() == before
    assert copy.read_bytes() == (tmp_path / "model/model.safetensors").read_bytes()
