import shutil
import subprocess
import sys

import pytest
from mlflow import MlflowClient

from stepweave.errors import InputError
from stepweave.tracking.naming import find_run
from stepweave.tracking.runs import KIND
from stepweave.tracking.tracker import Tracker
from stepweave.workspace import Workspace


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    workspace = Workspace.locate(tmp_path_factory.mktemp("tracking") / "first")
    workspace.create()
    with Tracker(workspace):
        return workspace


@pytest.fixture
def workspace(empty, tmp_path):
    return Workspace.locate(shutil.copytree(empty.root.path, tmp_path / "my runs 100%25?#'"))


def mlflow_status(tracker, run):
    return MlflowClient(tracker.uri).get_run(run.id).info.status


def test_a_key_has_one_run_however_often_it_is_opened(workspace):
    with Tracker(workspace) as tracker:
        ids = [tracker.open(key, "name", {"lr": 0.1}, {}).id for key in ("a", "b", "a")]
    assert ids[0] == ids[2] != ids[1]


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, "KILLED"), (RuntimeError, "FAILED")])
def test_no_run_stays_running_after_an_error(workspace, error, status):
    def job():
        with tracker:
            tracker.open("a", "name", {}, {})
            raise error

    tracker = Tracker(workspace)
    with pytest.raises(error):
        job()
    assert mlflow_status(tracker, tracker.find("a")) == status


def test_the_next_job_closes_the_runs_of_a_dead_process_and_no_others(workspace):
    dies = (
        "import os, sys; from stepweave.tracking.tracker import Tracker, Workspace;"
        "Tracker(Workspace.locate(sys.argv[1])).__enter__().open('dead', 'name', {}, {}); os._exit(0)"
    )
    with Tracker(workspace) as living:
        living.open("alive", "name", {}, {})
        subprocess.run([sys.executable, "-c", dies, str(workspace.root)], check=True)
        assert mlflow_status(living, living.find("dead")) == "RUNNING"
        with Tracker(workspace) as tracker:
            assert [mlflow_status(tracker, tracker.find(key)) for key in ("dead", "alive")] == [
                "KILLED",
                "RUNNING",
            ]


def test_a_moved_workspace_keeps_its_artifacts(workspace, tmp_path):
    with Tracker(workspace) as tracker:
        run = tracker.open("a", "name", {}, {})
        tracker.attach_json(run.id, "scores/test.json", {"bleu4": 1})
    assert (workspace.artifacts / run.id).exists()
    with Tracker(Workspace.locate(workspace.root.path.rename(tmp_path / "moved"))) as tracker:
        assert tracker.read_json(run.id, "scores/test.json") == {"bleu4": 1}
        stored = MlflowClient(tracker.uri).get_run(run.id).info.artifact_uri
    assert stored == (tmp_path / "moved/artifacts" / run.id / "artifacts").as_uri()


def test_a_run_is_found_by_the_start_of_its_id_and_a_miss_lists_the_latest(workspace):
    with Tracker(workspace) as tracker:
        run = tracker.open("a", "temperature", {}, {KIND: "study"})
        assert find_run(tracker, run.id[:6], "study").id == run.id
        with pytest.raises(InputError, match="is a study run"):
            find_run(tracker, run.id, "trial")
        with pytest.raises(InputError, match=f"{run.id}  temperature"):
            find_run(tracker, "%' OR '1", "study")


def test_the_quick_reader_finds_what_mlflows_client_does(workspace, monkeypatch):
    with Tracker(workspace) as tracker:
        for key in ("a", "b", "c"):
            run = tracker.open(key, f"ご {key}", {"lr": 0.1}, {KIND: "study"})
            tracker.log_curves(run.id, {1: {"loss": 3}, 2: {"loss": 2.5}})
        tracker.delete(run.id)
        quick = tracker.all_runs()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", tracker.uri)
        assert (quick, len(quick)) == (tracker.all_runs(), 2)


def test_a_description_that_a_person_has_edited_stays(workspace):
    with Tracker(workspace) as tracker:
        run = tracker.open("a", "name", {}, {})
        for text in ("first", "second"):
            tracker.describe(run.id, text)
            assert tracker.reread(run.id).tags["mlflow.note.content"] == text
        MlflowClient(tracker.uri).set_tag(run.id, "mlflow.note.content", "Figure 3 of the draft")
        tracker.describe(run.id, "third")
        assert tracker.reread(run.id).tags["mlflow.note.content"] == "Figure 3 of the draft"


def test_a_damaged_database_is_named_with_the_way_out(workspace):
    workspace.tracking_database.write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match="Move it away and run your jobs again"), Tracker(workspace):
        pass


def test_a_workspace_of_a_later_release_is_refused(workspace):
    (workspace.root / "workspace.json").write_json({"version": 2})
    with pytest.raises(InputError, match="Upgrade Stepweave"):
        Workspace.locate(workspace.root.path)


def test_a_finished_run_stays_finished_when_a_later_job_is_interrupted(workspace):
    with Tracker(workspace) as tracker:
        tracker.close(tracker.open("a", "name", {}, {}).id, "finished")
        run = tracker.open("a", "name", {}, {})
    assert mlflow_status(tracker, run) == "FINISHED"
