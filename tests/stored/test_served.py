"""A project of release 0.2 whose runs were only on a tracking server. `make_served.py` made it."""

import json
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

import stepweave
from stepweave.services import free_ports
from tests.commands import PLAIN_XE
from tests.stored.make_served import JOBS, QUESTIONS, serving
from tests.stored.samples import unpacked

UPGRADE = [f"{key}={value}" for key, value in PLAIN_XE.items()]  # the defaults of release 0.2
REPEATED = JOBS | {name: [*JOBS[name], *UPGRADE] for name in ("prepare", "study", "train")}


@pytest.fixture(scope="module")
def served(in_this_process, tmp_path_factory):
    """It is first opened while its server is down."""
    project = unpacked("2-served.tar.xz", tmp_path_factory.mktemp("served"))
    [port] = free_ports(1)
    with patch.dict(os.environ, MLFLOW_TRACKING_URI=f"http://127.0.0.1:{port}"):
        assert project.json("runs") == []
        with serving(project.folder / "server", port):
            yield project, json.loads((project.folder / "read.json").read_text())


@pytest.fixture
def then(served, monkeypatch):
    monkeypatch.chdir(served[0].folder)
    return served[1]


def assert_has(now, then, at=""):
    """All that was there, with the same values. The project has moved, and nothing trains now."""
    if isinstance(then, dict):
        if "bleu" in at and now.get("p") == 1 and abs(then["delta"]) < 0.01:  # of two scores that are 0
            then = then | {"p": 1}
        for key in then.keys() - {"reused", "encoded", "command"}:
            assert_has(now[key], then[key], f"{at}/{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), at
        for each in zip(now, then, strict=True):
            assert_has(*each, at)
    elif isinstance(then, str):
        assert re.sub("^/.*/workspace/", "", now) == re.sub("^/.*/workspace/", "", then), at
    else:
        assert now == pytest.approx(then, abs=1e-4), at


def test_commands_answer_as_they_did(then, ask):
    for name, command in QUESTIONS.items():
        assert_has(ask(*command, "--json"), then[name], name)


def test_its_texts_and_judgments_are_there_without_the_server(served, then, ask, monkeypatch):
    ask("runs")
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    project, model = served[0], stepweave.load("first")
    stored = project.workspace / then["train"]["predictions"].rpartition("/workspace/")[2]
    for record, line in zip(project.records("test"), stored.read_text().splitlines(), strict=True):
        photos = [project.corpus / step["image"] for step in record["steps"]]
        assert model.generate(photos)["steps"] == json.loads(line)["steps"]
    page = Path(stepweave.report("study-kitchen", out="paper")).read_text()
    assert all(f"{row['test']['rouge_l']:.1f}" in page for row in then["study"]["pooled"])
    means = stepweave.examples("study-kitchen").groupby("infill").rouge_l.mean()
    assert list(means) == pytest.approx([row["test"]["rouge_l"] for row in then["study"]["pooled"]])
    assert len(stepweave.examples("first", "theirs")) == 2 * len(project.records("test"))
    ask("judge", "first", "theirs", "--overall", "--report")
    assert ask("runs", "--json")[0]["run_id"] == then["runs"][0]["run_id"]
    assert "round of judging" in ask("clean", "theirs", status=2)


def test_its_jobs_train_nothing_and_keep_their_runs(served, then, ask):
    server = os.environ["MLFLOW_TRACKING_URI"]
    runs = served[0].mlflow(server)[1].keys()
    with patch("tests.training.bench.train_and_predict") as training:
        for name, command in REPEATED.items():
            now, before = ask(*command, "--json"), dict(then[name])
            for note in before.pop("notes", ()):  # what follows its first sentence may be today's advice
                assert any(each.startswith(note.partition(". ")[0]) for each in now["notes"])
            assert_has(now, before, name)
    assert all(call.args[0].is_trained for call in training.call_args_list)
    now = served[0].mlflow(server)[1]
    assert (now.keys(), now[then["study"]["run_id"]].info.run_name) == (runs, "study-kitchen")


def test_an_interrupted_studys_trials_keep_their_ids_and_their_models(
    in_this_process, tmp_path, monkeypatch, ask
):
    """The server's database, put in the workspace, and its study as it was just before its end."""
    project = unpacked("2-served.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    then = json.loads((tmp_path / "read.json").read_text())["study"]
    [artifacts] = (tmp_path / "server/artifacts").iterdir()
    artifacts.rename(project.workspace / "artifacts")
    database = (tmp_path / "server/mlflow.db").rename(project.workspace / "mlflow.db")
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(
            "DELETE FROM tags WHERE key = 'stepweave.record' AND run_uuid = ?", [then["run_id"]]
        )
    now = ask(*REPEATED["study"], "--json")
    assert [each["run_id"] for each in now["trials"]] == [each["run_id"] for each in then["trials"]]
    assert stepweave.load(then["trials"][0]["run_id"]).generate([None])["steps"]
