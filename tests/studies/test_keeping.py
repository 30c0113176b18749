"""Finding runs again, and freeing their space."""

import json
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import patch

import pytest

import stepweave
from stepweave.activity import activities, at_work, declare_needs
from stepweave.cli.main import main
from stepweave.jobs.running import load
from stepweave.studies import run as running
from stepweave.tracking.naming import label_run
from stepweave.tracking.runs import KIND
from stepweave.tracking.tracker import Tracker
from stepweave.workspace import Workspace

pytestmark = pytest.mark.usefixtures("in_this_process")

STUDY = ["epochs=2", "beam=1", "seeds=[0]", "hide_step=null"]
NAME = "ご: <b>first</b> | *try*"


@pytest.fixture(scope="module")
def studied(in_this_process, after_prepare, tmp_path_factory):
    """Two studies that share a trial. The second was interrupted before its last."""
    project = after_prepare[0].copy(tmp_path_factory.mktemp("keeping") / "copy")
    first = stepweave.run("infill_schedule", *project.keys, *STUDY, "space.infill=[0,1]", name=NAME)

    def interrupted(experiment, *_):
        experiment.next_trial()
        raise KeyboardInterrupt

    with patch.object(running, "run_trials", interrupted):
        assert main(["run", "infill_schedule", *project.keys, *STUDY, "space.infill=[0,2]"]) == 1
    return project, first


@pytest.fixture
def project(studied, tmp_path, monkeypatch):
    monkeypatch.chdir((project := studied[0].copy(tmp_path / "copy")).folder)
    return project


@pytest.fixture
def ask(capsys):
    def command(*arguments, status=0):
        capsys.readouterr()
        assert main(list(arguments)) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else out + err

    return command


def files(project):
    return {file for file in project.workspace.rglob("*") if file.is_file()}


def test_a_study_is_found_read_and_resumed_without_its_history(studied, project, ask):
    first = studied[1]
    interrupted, named, _ = ask("runs", "--json")
    assert [(each["name"], each["state"], each["trials_done"]) for each in (interrupted, named)] == [
        ("infill_schedule-kitchen-infill-0-2", "interrupted", 1),
        (NAME, "finished", 2),
    ]
    best = next(trial for trial in first["trials"] if trial["params"] == first["best"])
    assert (named["objective"], named["test"]["bleu4"]) == (best["val"]["loss"], best["test"]["bleu4"])
    assert f"{best['test']['rouge_l']:.2f}" in ask("runs", NAME)
    table = stepweave.results(first["run_id"][:5])
    assert list(zip(table["infill"], table["test/bleu4"], strict=True)) == [
        (trial["params"]["infill"], trial["test"]["bleu4"]) for trial in first["trials"]
    ]
    assert stepweave.compare(f"{NAME}:infill=0", f"{NAME}:infill=1")["bleu1"]["seeds"] == 1

    so_far = ask("runs", "last")
    assert ("1 of 2 trials done" in so_far, "infill=0" in so_far, "floor: " in so_far) == (True, True, True)
    assert list(stepweave.results("last")["status"]) == ["finished", "running"]
    command = shlex.split(so_far.partition("to resume:")[2].splitlines()[0])
    resumed = ask(*command[command.index("run") :], "--json")
    assert (resumed["run_id"], [trial["reused"] for trial in resumed["trials"]]) == (
        interrupted["run_id"],
        [True, False],
    )


def test_an_interrupted_job_prints_the_command_that_resumes_it(project, ask):
    keys = [*project.keys, "epochs=3", "name=two words"]
    with patch.object(running, "run_trials", side_effect=KeyboardInterrupt):
        command = shlex.split(ask("run", "train", *keys, status=1).splitlines()[-1])
    assert load(command[2], command[3:], {}).options == load("train", keys, {}).options


def test_a_name_of_two_runs_or_of_none_is_refused(project, ask):
    with Tracker(Workspace.locate(None)) as tracker:
        label_run(
            tracker, other := tracker.open("other", "other", {}, {KIND: "study"}).id, "search", "", "", NAME
        )
    assert other in ask("report", NAME, status=2)
    assert "`stepweave runs` lists them" in ask("generate", "nameless", "_", status=2)
    assert "other than `last`" in ask("run", "train", *project.keys, "name=last", status=2)


def test_listing_loads_neither_mlflow_nor_torch(project):
    program = "import sys; from stepweave.cli.main import main; main(['runs']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert ("interrupted" in loaded, {"mlflow", "torch", "ray", "scipy"} & set(loaded)) == (True, set())


def test_mlflow_shows_the_best_scores_and_the_report_each_settings_text(studied):
    project, first = studied
    runs = project.mlflow()[1]
    best = next(trial for trial in first["trials"] if trial["params"] == first["best"])
    study = runs[first["run_id"]]
    assert (study.info.run_name, study.data.metrics["test/bleu4"]) == (NAME, best["test"]["bleu4"])
    for run_id in (first["run_id"], best["run_id"]):
        assert f" {best['test']['rouge_l']:.1f} " in runs[run_id].data.tags["mlflow.note.content"]
    page = Path(first["report"]).with_name("report.md").read_text()
    assert "(XE)" in (header := next(line for line in page.splitlines() if "| Reference |" in line))
    assert "(V-Infill)" in header


def test_rescoring_stores_no_second_model(project):
    again = stepweave.run("evaluate", run=NAME, beam=2)
    [copy] = (project.workspace / "artifacts" / again["run_id"]).glob("*/checkpoint/*")
    assert any(map(copy.samefile, project.workspace.glob("trials/*/model.safetensors")))


def test_after_cleaning_reports_rebuild_models_write_and_nothing_trains(studied, project, ask):
    first, before = studied[1], files(project)
    planned = ask("clean", "--dry-run", "--json")
    assert files(project) == before
    done = ask("clean", "--json")
    assert planned["freed"] == done["freed"] > 0.3 * done["bytes"]
    assert not list(project.workspace.glob("prepared/**/*.parquet"))
    assert ask("clean", "--json")["freed"] == 0

    assert Path(stepweave.report(first["trials"][0]["run_id"])).exists()
    assert stepweave.load(NAME).generate([next(project.corpus.glob("images/*"))])["steps"]
    again = stepweave.run("infill_schedule", *project.keys, *STUDY, "space.infill=[0,1]")
    assert [(each["reused"], each["test"]) for each in again["trials"]] == [
        (True, each["test"]) for each in first["trials"]
    ]
    assert ask("runs", "--json")[0]["name"] == NAME


def test_shards_stay_if_their_photos_are_gone(studied, project, ask, monkeypatch):
    shutil.rmtree(project.workspace / "photos")
    moved = studied[0].corpus.rename(studied[0].folder / "away")
    try:
        assert "stays, as its corpus" in ask("clean")
    finally:
        moved.rename(studied[0].corpus)
    assert list(project.workspace.glob("prepared/**/*.parquet"))


def test_a_removed_study_leaves_the_trial_that_another_lists_and_all_judgments(studied, project, ask):
    first = studied[1]
    (judgment := project.workspace / "judgments/round/answer.json").parent.mkdir(parents=True)
    judgment.write_text("{}")
    shared, own = (trial["run_id"] for trial in first["trials"])
    assert "one trial of a study" in ask("clean", own, status=2)
    assert ask("clean", NAME, "--json")["removed_runs"] == [own, first["run_id"]]

    runs = project.mlflow()[1]
    assert {own, first["run_id"]}.isdisjoint(runs)
    assert runs[shared].data.tags["mlflow.parentRunId"] == ask("runs", "--json")[0]["run_id"]
    assert [len(list(project.workspace.glob(each))) for each in ("trials/*", "reports/*", "judgments/*")] == [
        1,
        0,
        1,
    ]
    again = stepweave.run("infill_schedule", *project.keys, *STUDY, "space.infill=[0,1]")
    assert [trial["reused"] for trial in again["trials"]] == [True, False]


def test_nothing_goes_that_a_running_job_needs_and_a_job_waits_for_a_cleaner(project, ask):
    workspace, models = Workspace.locate(None), sorted(project.workspace.glob("trials/*/model.safetensors"))
    with at_work(workspace):
        assert "may need these trials" in ask("clean", NAME, status=2)
        declare_needs([folder.name for folder in project.workspace.glob("[pt]r*/*")])
        ask("clean")
        ask("clean", NAME)
    assert sorted(project.workspace.glob("trials/*/model.safetensors")) == models
    assert list(project.workspace.glob("prepared/**/*.parquet"))

    def job():
        with at_work(workspace):
            seen.extend(each.is_cleaning for each in activities(workspace))

    with at_work(workspace, is_cleaning=True):
        seen, waiting = [], threading.Thread(target=job)
        waiting.start()
        while len(activities(workspace)) < 2:
            assert waiting.is_alive()
    waiting.join()
    assert (seen, activities(workspace)) == ([False], [])
