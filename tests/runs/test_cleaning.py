"""`clean` frees space, and deletes only what is Stepweave's and what the user means."""

import io
import json
import shutil
import subprocess
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

import pytest

import stepweave
from stepweave.activity import activities, at_work, declare_needs
from stepweave.storage.integrity import own_files
from stepweave.workspace import Workspace
from tests.runs.study import NAME, files, repeat


def test_after_cleaning_reports_rebuild_models_write_and_nothing_trains(first, project, ask):
    before = files(project)
    planned = ask("clean", "--dry-run", "--json")
    assert files(project) == before
    assert set(planned["paths"]) <= set(ask("clean", "--dry-run").splitlines())
    done = ask("clean", "--json")
    assert planned["freed"] == done["freed"] > 0.1 * done["bytes"]
    assert planned["paths"] == sorted(path for path in before - files(project) if "/.checksums/" not in path)
    assert not list(project.workspace.glob("prepared/**/*.parquet"))
    assert ask("clean", "--json")["freed"] == 0

    assert Path(stepweave.report(first["trials"][0]["run_id"])).exists()
    assert stepweave.load(NAME).generate([next(project.corpus.glob("images/*"))])["steps"]
    assert [(each["reused"], each["test"]) for each in repeat(project)["trials"]] == [
        (True, each["test"]) for each in first["trials"]
    ]
    assert ask("runs", "--json")[0]["name"] == NAME


def test_a_users_file_stays_in_whichever_folder_it_is(project, ask):
    (project.workspace / "logs/finetune-20260301").mkdir(parents=True)
    (project.workspace / "logs/20260301-120000-abcd").mkdir()
    folders = [each for each in project.workspace.rglob("*") if each.is_dir() and each.name != ".checksums"]
    names = ["notes.txt", "ray.log", "mine.parquet", "0" * 24]
    theirs = [folder / name for folder in folders for name in names if not (folder / name).exists()]
    for file in theirs:
        file.write_text("mine")
    for arguments in ([], [NAME], ["last", "--yes"]):
        assert ask("clean", *arguments, "--json")["freed"]
    assert [file for file in theirs if not file.exists()] == []


def test_shards_stay_if_their_photos_are_gone(studied, project, ask):
    shutil.rmtree(project.workspace / "photos")
    moved = studied[0].corpus.rename(studied[0].folder / "away")
    try:
        assert "prepared/" in ask("clean", "--json")["notes"][0]
    finally:
        moved.rename(studied[0].corpus)
    assert list(project.workspace.glob("prepared/**/*.parquet"))


def test_a_removed_study_leaves_the_trial_that_another_lists_and_all_judgments(first, project, ask):
    (judgment := project.workspace / "judgments/round/answer.json").parent.mkdir(parents=True)
    judgment.write_text("{}")
    shared, own = (trial["run_id"] for trial in first["trials"])
    assert own in ask("clean", own, status=2)
    assert ask("clean", NAME, "--json")["removed_runs"] == [own, first["run_id"]]

    runs = project.mlflow()[1]
    assert {own, first["run_id"]}.isdisjoint(runs)
    assert runs[shared].data.tags["mlflow.parentRunId"] == ask("runs", "--json")[0]["run_id"]
    parts = ("trials", "reports", "judgments", "artifacts")
    assert [len(list(project.workspace.glob(f"{each}/*"))) for each in parts] == [1, 0, 1, 1]
    assert [trial["reused"] for trial in repeat(project)["trials"]] == [True, False]


def test_a_removed_system_leaves_nothing_behind(project, ask):
    texts = [
        {"id": each["id"], "steps": ["Stir it."] * len(each["steps"])} for each in project.records("test")
    ]
    Path("theirs.jsonl").write_text("\n".join(map(json.dumps, texts)))
    ask("clean")
    before = files(project)
    stepweave.run(
        "evaluate", predictions="theirs.jsonl", corpus=project.corpus, encoder="pixels", min_count=1
    )
    assert any(path.startswith("predictions/") for path in files(project))
    ask("clean", "theirs")
    caches = {"scores", "prepared", "findings", "floors"}
    assert {path.partition("/")[0] for path in files(project) - before} <= caches


@pytest.mark.parametrize("typed", ["last", "prefix"])
def test_deleting_by_last_or_by_a_prefix_asks_first(first, project, ask, monkeypatch, typed):
    def answer(line):
        monkeypatch.setattr("sys.stdin", terminal := io.StringIO(line))
        terminal.isatty = lambda: True

    repeat(project)
    run, before = first["run_id"][:6] if typed == "prefix" else typed, files(project)
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert "--yes" in ask("clean", run, status=2)
    for line in ("n\n", "\n", ""):
        answer(line)
        assert NAME in ask("clean", run, status=2)
    assert files(project) == before
    answer("y\n")
    assert first["run_id"] in ask("clean", run, "--json")["removed_runs"]


def test_nothing_goes_that_a_running_job_needs_and_a_job_waits_for_a_cleaner(project, ask):
    workspace, models = Workspace.locate(None), sorted(project.workspace.glob("trials/*/model.safetensors"))
    with at_work(workspace):
        ask("clean", NAME, status=2)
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


def test_a_killed_cleaner_holds_up_no_job_when_its_process_id_is_reused(project):
    with at_work(workspace := Workspace.locate(None), is_cleaning=True):
        [file] = (project.workspace / "running").iterdir()
        left = json.loads(file.read_text())
    file.write_text(json.dumps(left))
    assert len(activities(workspace)) == 1
    file.write_text(json.dumps(left | {"born": left["born"] - 60}))  # a living process has its id now
    assert activities(workspace) == []


def test_a_moved_workspace_is_cleaned_on_a_full_disk(project, ask, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "small", disk]).returncode:
        pytest.skip("needs the right to mount a small disk")
    try:
        moved = project.copy(disk / "project")
        for arguments in ([], [NAME]):
            with (disk / "ballast").open("ab", buffering=0) as ballast, suppress(OSError):
                while ballast.write(bytes(4096)):
                    pass
            assert ask("clean", *arguments, "--workspace", moved.workspace, "--json")["freed"]
        assert NAME not in [run["name"] for run in ask("runs", "--workspace", moved.workspace, "--json")]
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_job_that_ends_while_clean_looks_around_keeps_its_models(first, project, ask):
    def end_the_job(folder):
        job.close()
        return own_files(folder)

    models = sorted(project.workspace.glob("trials/*/model.safetensors"))
    with ExitStack() as job, patch("stepweave.jobs.cleaning.own_files", end_the_job):
        job.enter_context(at_work(Workspace.locate(None)))
        declare_needs([model.parent.name for model in models])
        ask("clean", NAME)
    assert sorted(project.workspace.glob("trials/*/model.safetensors")) == models
