"""MLflow mirrors the workspace, and whatever happens to it, no result is lost."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

import stepweave
from stepweave.services import free_ports
from tests.runs.study import NAME, repeat
from tests.stored.make_served import serving
from tests.web.rig import until_killed


def shown(project, server=None):
    """All that MLflow shows of each run, by Stepweave's id."""
    client, runs = project.mlflow(server)
    ids = {run_id: run.data.tags["stepweave.run_id"] for run_id, run in runs.items()}

    def artifacts(run_id):
        folders = client.list_artifacts(run_id)
        return {
            file.path: file.file_size for each in folders for file in client.list_artifacts(run_id, each.path)
        }

    return {
        ids[run_id]: (
            (
                run.info.run_name,
                run.info.status,
                run.info.end_time,
                ids.get(run.data.tags.get("mlflow.parentRunId")),
            ),
            (run.data.params, run.data.metrics, run.data.tags.get("mlflow.note.content"), artifacts(run_id)),
            [(point.step, point.value) for point in client.get_metric_history(run_id, "curve/val/loss")],
        )
        for run_id, run in runs.items()
    }


def open_ui(ask):
    """Up to the point where MLflow's server would start."""
    with patch("stepweave.services.Service.start", side_effect=KeyboardInterrupt):
        return ask("ui", "--port", *free_ports(1))


def test_it_shows_the_best_scores_under_the_runs_name(studied, first):
    runs = studied[0].mlflow()[1]
    best = next(trial for trial in first["trials"] if trial["params"] == first["best"])
    study = runs[first["run_id"]]
    assert (study.info.run_name, study.data.metrics["test/bleu4"]) == (NAME, best["test"]["bleu4"])
    for run_id in (first["run_id"], best["run_id"]):
        assert f"{best['test']['cider']:.1f}" in runs[run_id].data.tags["mlflow.note.content"]
    assert sorted(run.info.status for run in runs.values()) == ["FINISHED"] * 3 + ["KILLED"] * 2
    assert runs[best["run_id"]].info.run_name.startswith("seed=0 ")
    assert "curve/hidden" not in runs[best["run_id"]].data.metrics


def test_every_command_works_without_it_and_ui_fills_it_again(studied, first, project, ask):
    listed, before = ask("runs", "--json"), shown(studied[0])
    (project.workspace / "mlflow.db").unlink()
    shutil.rmtree(project.workspace / "artifacts")
    sides = [f"{NAME}:infill={infill}" for infill in (0, 1)]
    assert ask("runs", "--json") == listed
    assert Path(stepweave.report(NAME, out="paper")).exists()
    assert stepweave.compare(*sides)["bleu4"]["delta"] == pytest.approx(
        first["trials"][1]["test"]["bleu4"] - first["trials"][0]["test"]["bleu4"]
    )
    ask("export", NAME, "exported")
    assert ask("generate", NAME, "_", "--json") == ask("generate", "exported", "_", "--json")
    assert not (project.workspace / "mlflow.db").exists()

    open_ui(ask)
    assert shown(project) == before
    for run_id, run in project.mlflow()[1].items():  # these ids are new
        assert ask("runs", run_id, "--json")["run_id"] == run.data.tags["stepweave.run_id"] != run_id


def test_people_can_judge_without_it(project, ask):
    other = stepweave.run("train", *project.keys, "epochs=12", "lr=0.02", "beam=1")["run_id"]
    (project.workspace / "mlflow.db").unlink()
    shutil.rmtree(project.workspace / "artifacts")
    with until_killed("judge", NAME, other, "--overall") as client:
        pair = client.get("/api/pairs")["pairs"][0]
        assert client.post(f"/api/pairs/{pair['key']}", revision=0, choices={"overall": "tie"}).ok
    ask("judge", NAME, other, "--overall", "--report")
    assert project.mlflow()[1][ask("runs", "--json")[0]["run_id"]].data.metrics["all/overall/tie"] == 100


def overwrite(database):
    database.write_bytes(b"not a database" * 100)


def cut(database):
    os.truncate(database, database.stat().st_size // 2)


def make_newer(database):
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'ffffffffffff'")


@pytest.mark.parametrize("harm", [overwrite, cut, make_newer])
def test_a_database_that_cannot_be_used_is_set_aside_and_filled_again(studied, project, caplog, harm):
    harm(database := project.workspace / "mlflow.db")
    content = database.read_bytes()
    repeat(project)
    [aside] = project.workspace.glob("mlflow-*.db")
    assert (aside.read_bytes(), aside.name in caplog.text) == (content, True)
    assert shown(project).keys() == shown(studied[0]).keys()


def test_a_server_that_is_down_loses_no_result(project, ask, monkeypatch):
    [port] = free_ports(1)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server := f"http://127.0.0.1:{port}")
    result = ask("run", "train", *project.keys, "epochs=1", "beam=1", "--json")
    assert ask("runs", "last", "--json")["test"]["bleu4"] == result["test"]["bleu4"]
    assert server in ask("ui", "--port", *free_ports(1), status=1)
    with serving(project.folder / "server", port):
        assert server in open_ui(ask)
        (_, status, *_), (_, metrics, _, artifacts), curve = shown(project, server)[result["run_id"]]
    assert (status, metrics["test/bleu4"], len(curve)) == ("FINISHED", result["test"]["bleu4"], 1)
    assert {"checkpoint/model.safetensors", "report/report.html", "scores/test.json"} <= artifacts.keys()


def test_editing_an_artifact_damages_nothing(first, project):
    before = stepweave.load(NAME).generate([None])
    for file in (file for file in (project.workspace / "artifacts").rglob("*") if file.is_file()):
        with file.open("r+b") as stream:
            stream.write(bytes(file.stat().st_size))
    assert stepweave.load(NAME).generate([None]) == before
    assert [(each["reused"], each["test"]) for each in repeat(project)["trials"]] == [
        (True, each["test"]) for each in first["trials"]
    ]


def test_rescoring_stores_no_second_model(project):
    again = stepweave.run("evaluate", run=NAME, beam=2)
    holder = project.mlflow()[1][again["run_id"]].data.tags["stepweave.checkpoint"].split("/")[1]
    copies = {file.parts[-4] for file in project.workspace.glob("artifacts/*/*/checkpoint/*")}
    assert (holder in copies, again["run_id"] in copies) == (True, False)


def test_a_description_that_a_person_has_edited_stays(first, project):
    project.mlflow()[0].set_tag(first["run_id"], "mlflow.note.content", "Figure 3 of the draft")
    repeat(project, "name=other")
    assert project.mlflow()[1][first["run_id"]].data.tags["mlflow.note.content"] == "Figure 3 of the draft"


def test_a_moved_workspace_keeps_its_artifacts(first, project, ask, tmp_path):
    moved = project.copy(tmp_path / "my runs 100%25?#'")
    os.chdir(moved.folder)
    open_ui(ask)
    stored = moved.mlflow()[1][first["run_id"]].info.artifact_uri
    assert stored == (moved.workspace / "artifacts" / first["run_id"] / "artifacts").as_uri()


DIES = """
import os, signal, sys, stepweave
from unittest.mock import patch
from tests.commands import without_ray

def die(experiment, *_):
    experiment.next_trial()
    os.kill(os.getpid(), signal.SIGKILL)

with without_ray(), patch("stepweave.studies.running.run_trials", die):
    stepweave.run("train", *sys.argv[1:])
"""


def test_the_run_of_a_killed_job_is_interrupted_at_once_and_closed_by_the_next(project, ask):
    command = [sys.executable, "-c", DIES, *project.keys, "epochs=5"]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -signal.SIGKILL
    killed = ask("runs", "--json")[0]
    assert (killed["state"], project.mlflow()[1][killed["run_id"]].info.status) == ("interrupted", "RUNNING")
    repeat(project)
    assert project.mlflow()[1][killed["run_id"]].info.status == "KILLED"


@pytest.mark.parametrize(("error", "state"), [(KeyboardInterrupt, "interrupted"), (RuntimeError, "failed")])
def test_an_error_closes_a_new_run_and_leaves_a_finished_one_as_it_was(project, ask, error, state):
    with patch("stepweave.studies.experiment.Experiment.add_ranks", side_effect=error):
        for keys in ([], ["space.infill=[1]"]):
            with pytest.raises(error):
                repeat(project, *keys)
    assert [run["state"] for run in ask("runs", "--json")[:2]] == [state, "finished"]
    assert "RUNNING" not in {run.info.status for run in project.mlflow()[1].values()}
