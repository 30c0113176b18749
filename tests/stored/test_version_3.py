"""What release 0.3 stored still opens, in another folder too. `make.py` made the sample."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest

import stepweave
from tests.served.mock import KEY
from tests.stored.make import JOBS, PORT
from tests.stored.samples import unpacked
from tests.training.bench import train

JAVA = shutil.which("java")  # the sample has METEOR


@pytest.fixture
def project(tmp_path, monkeypatch, in_this_process):
    monkeypatch.chdir(tmp_path)
    return unpacked("3.tar.xz", tmp_path)


@pytest.fixture
def read_then(project):
    return json.loads((project.folder / "read.json").read_text())


def texts_of(project, trial):
    stored = project.workspace / trial["predictions"].rpartition("/workspace/")[2]
    return {each["id"]: each["steps"] for each in map(json.loads, stored.read_text().splitlines())}


def test_the_corpus_keeps_the_tree_that_was_saved_withdrawn_and_saved_again(read_then):
    found = stepweave.check("kitchen")
    assert (found["trees"], found["problems"]) == (read_then["check"]["trees"], []) == (20, [])


def test_each_run_and_its_export_write_what_was_scored(project, read_then):
    trials = [*read_then["study"]["trials"], read_then["retrieval"], read_then["vlm"]]
    for number, trial in enumerate(trials):
        exported = stepweave.load(f"export-{number}", workspace="none", trust_code=True)
        for model in (stepweave.load(trial["run_id"]), exported):
            for record in project.records("test"):
                stored = texts_of(project, trial)[record["id"]]
                photos = [project.corpus / step["image"] for step in record["steps"][: len(stored)]]
                assert model.generate(photos, record["materials"])["steps"] == stored


@pytest.mark.skipif(not JAVA, reason="needs Java")
def test_its_jobs_train_nothing_and_ask_nothing(project, read_then, ask, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(JAVA).parent), prepend=os.pathsep)
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{PORT}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr("stepweave.served.client.Client", None)
    for texts in project.workspace.glob("trials/*/predictions/*/*.answers.json"):
        texts.unlink()  # so that the answers themselves are read
    for name, command in JOBS.items():
        now, then = (each.get("trials", [each]) for each in (ask(*command, "--json"), read_then[name]))
        for trial, before in zip(now, then, strict=True):
            assert (trial["run_id"], trial["reused"]) == (before["run_id"], True)
            assert {key: trial["test"][key] for key in before["test"]} == pytest.approx(before["test"])


def test_the_study_is_reported_and_compared_without_mlflow(project, read_then):
    (project.workspace / "mlflow.db").unlink()
    study, trials = read_then["study"]["run_id"], read_then["study"]["trials"]
    assert list(stepweave.results(study)["test/meteor"]) == [each["test"]["meteor"] for each in trials]
    examples = Path(stepweave.report(study)).with_name("examples.csv").read_text().splitlines(keepends=True)
    assert len(list(csv.DictReader(examples))) == len(trials) * len(project.records("test"))
    found = stepweave.compare(*(trial["run_id"] for trial in trials))
    for name, then in read_then["compare"].items():
        assert (found[name]["delta"], found[name]["p"]) == pytest.approx((then["delta"], then["p"]))


def test_the_judgments_count(project, read_then, ask):
    runs = [trial["run_id"] for trial in read_then["study"]["trials"]]
    ask("judge", *runs, "--overall", "--report")
    figures = [run.data.metrics for run in project.mlflow()[1].values()]
    assert (2, 50) in [(each.get("judgments"), each.get("all/overall/tie")) for each in figures]
    assert "control" in ask("judge", *runs, "--overall", "--report", "--model=mock")  # it always answered A


def test_its_unfinished_trial_goes_on_from_its_last_epoch(project):
    assert min(train(project.trial(epochs=2)).progress) == 1
