"""A run is found again by its name or its id, and its results never change."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

import stepweave
from stepweave.jobs.running import load
from stepweave.training.trial import TrialProgress
from tests.commands import without_ray
from tests.runs.study import NAME, STUDY, repeat
from tests.training.bench import train


def test_a_study_is_found_read_and_resumed_without_its_history(first, project, ask):
    interrupted, named, _ = ask("runs", "--json")
    assert [(each["name"], each["state"], each["trials_done"]) for each in (interrupted, named)] == [
        ("infill_schedule-kitchen-infill-0-2", "interrupted", 1),
        (NAME, "finished", 2),
    ]
    best = next(trial for trial in first["trials"] if trial["params"] == first["best"])
    assert (named["objective"], named["test"]["bleu4"]) == (best["val"]["loss"], best["test"]["bleu4"])
    assert f"{best['test']['cider']:.2f}" in ask("runs", NAME)
    table = stepweave.results(first["run_id"][:5])
    assert list(zip(table["infill"], table["test/bleu4"], strict=True)) == [
        (trial["params"]["infill"], trial["test"]["bleu4"]) for trial in first["trials"]
    ]
    assert stepweave.compare(f"{NAME}:infill=0", f"{NAME}:infill=1")["bleu1"]["seeds"] == 1

    so_far = ask("runs", "last")
    assert ("1 of 2 trials done" in so_far, "infill=0" in so_far, "floor: " in so_far) == (True, True, True)
    assert list(stepweave.results("last")["status"]) == ["finished", "interrupted"]
    command = shlex.split(so_far.partition("to resume:")[2].splitlines()[0])
    resumed = ask(*command[command.index("run") :], "--json")
    assert (resumed["run_id"], [trial["reused"] for trial in resumed["trials"]]) == (
        interrupted["run_id"],
        [True, False],
    )


def test_a_study_shows_its_results_while_it_runs(project, ask):
    seen = []

    def look(experiment, *_):
        experiment.next_trial()
        experiment.record_progress(now=True)
        seen.extend([ask("runs", "--json")[0]["state"], *stepweave.results("last")["status"]])
        raise KeyboardInterrupt

    with patch("stepweave.studies.running.run_trials", look), pytest.raises(KeyboardInterrupt):
        repeat(project, "space.infill=[0,1,2]")
    assert seen == ["running", "finished", "finished", "running"]


def test_an_interrupted_job_prints_the_command_that_resumes_it(project, ask):
    keys = [*project.keys, "epochs=3", "name=two words"]
    with patch("stepweave.studies.running.run_trials", side_effect=KeyboardInterrupt):
        command = shlex.split(ask("run", "train", *keys, status=1).splitlines()[-1])
    assert load(command[2], command[3:], {}).options == load("train", keys, {}).options


def test_a_name_of_two_runs_or_of_none_is_refused(project, ask):
    other = stepweave.run("train", *project.keys, "epochs=2", "beam=1", name=NAME)["run_id"]
    assert other in ask("report", NAME, status=2)
    assert "stepweave runs" in ask("generate", "nameless", "_", status=2)
    assert "last" in ask("run", "train", *project.keys, "name=last", status=2)


def test_a_run_has_one_name_and_its_job_finds_it_too(project, ask):
    result = stepweave.run("train", *project.keys, "epochs=2", "beam=1")
    assert ask("runs", "train", "--json")["name"] == "train-kitchen"
    assert project.mlflow()[1][result["run_id"]].info.run_name == "train-kitchen"
    assert "train-kitchen" in Path(result["report"]).with_name("report.md").read_text().splitlines()[0]


def test_a_renamed_run_keeps_its_id_and_answers_to_its_former_name(first, project, ask):
    assert repeat(project, "name=second")["run_id"] == first["run_id"]
    assert (
        ask("runs", NAME, "--json")["name"] == project.mlflow()[1][first["run_id"]].info.run_name == "second"
    )


def test_train_takes_seeds_and_a_selector_takes_one_of_them(first, project, ask, tmp_path):
    result = stepweave.run("train", *project.keys, "epochs=2", "beam=1", "seeds=[0,1]", name="both")
    assert [(each["seed"], each["reused"]) for each in result["trials"]] == [(0, True), (1, False)]
    assert result["trials"][0]["run_id"] == first["trials"][0]["run_id"]

    stepweave.run(*STUDY, *project.keys, "space.infill=[0]", "seeds=[0,1]", name="study")
    losses = [each["val"]["loss"] for each in result["trials"]]
    for selector, seeds in {
        "study:infill=0,seed=1": [1],
        "both:seed=0": [0],
        "study:infill=0": [0, 1],
    }.items():
        page = Path(stepweave.report(selector, out=tmp_path / selector))
        table = page.with_name("trials.csv").read_text()
        assert [seed for seed in (0, 1) if result["trials"][seed]["run_id"] in table] == seeds
    assert losses[0] != losses[1]
    assert "infill twice" in ask("report", "study:infill=1,infill=0", status=2)


def test_listing_loads_neither_mlflow_nor_torch(project):
    program = "import sys; from stepweave.cli.main import main; main(['runs']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert ("interrupted" in loaded, {"mlflow", "torch", "ray", "scipy"} & set(loaded)) == (True, set())


def test_the_report_shows_each_settings_text(first):
    page = Path(first["report"]).with_name("report.md").read_text()
    assert "(XE)" in (header := next(line for line in page.splitlines() if "| True text |" in line))
    assert "(V-Infill)" in header


def test_a_trial_that_ends_otherwise_the_second_time_gets_a_run_of_its_own(project, ask, monkeypatch):
    def afresh():
        shutil.rmtree(project.workspace / "trials")
        return stepweave.run("train", *project.keys, "epochs=2", "beam=1")

    one, same, seed = afresh(), afresh(), torch.manual_seed
    monkeypatch.setattr("torch.manual_seed", lambda number: seed(number + 1))  # as another device would
    other = afresh()
    assert one["run_id"] == same["run_id"] != other["run_id"]
    for result in (one, other):
        assert list(stepweave.results(result["run_id"])["val/loss"]) == [result["val"]["loss"]]
    assert one["run_id"] in ask("generate", one["run_id"], "_", status=2)  # its model is gone


def test_a_workspace_of_a_later_release_is_refused(project, ask):
    (project.workspace / "workspace.json").write_text('{"version": 3}')
    assert "Upgrade Stepweave" in ask("runs", status=2)


def test_a_study_with_another_fixed_setting_takes_over_no_interrupted_one(project, ask):
    def after_one(experiment, *_):
        train(trial := experiment.next_trial(), trial.views)
        experiment.trial_ended(trial.key, TrialProgress(), None)
        raise KeyboardInterrupt

    study = [*STUDY, *project.keys, "space.infill=[0]", "space.variant=[original,half]", "epochs=1"]
    with patch("stepweave.studies.running.run_trials", after_one):
        ask("run", *study, "tau=1", "name=cool", status=1)
    other = stepweave.run(*study, "tau=5")  # `original` ignores tau, so they share that trial
    assert other["trials"][0]["reused"]
    assert other["run_id"] != ask("runs", "cool", "--json")["run_id"]


def test_an_interrupted_job_undoes_nothing_that_a_second_has_finished(project, ask):
    def overtaken(experiment, *_):
        experiment.next_trial()
        with without_ray():
            repeat(project, "epochs=1", "name=second")
        experiment.record_progress(now=True)
        raise KeyboardInterrupt

    with patch("stepweave.studies.running.run_trials", overtaken), pytest.raises(KeyboardInterrupt):
        repeat(project, "epochs=1")
    run = ask("runs", "second", "--json")
    assert (run["state"], run["trials_done"]) == ("finished", 2)
    assert stepweave.load("second:infill=0").generate([None])["steps"]


def test_a_repeated_study_writes_no_trials_record(project):
    repeat(project)
    before = {file: file.stat().st_mtime_ns for file in project.workspace.glob("results/*")}
    repeat(project)
    assert {file: file.stat().st_mtime_ns for file in project.workspace.glob("results/*")} == before
