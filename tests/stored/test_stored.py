"""What releases 0.1 and 0.2 stored still opens, in another folder too. Their `make.py` made the samples."""

import json
import os
import shlex
import shutil
from itertools import count
from pathlib import Path
from unittest.mock import patch

import pytest

import stepweave
from stepweave.cli.main import main
from stepweave.evaluation.entities.crf import load_tagger
from stepweave.jobs.running import load
from stepweave.migration.files import migrate_files
from stepweave.storage import DiskLocation
from stepweave.training.checkpoint import newest_epoch
from tests.commands import UNFITTED, without_ray
from tests.stored.samples import unpacked
from tests.training.bench import train

SAMPLES = sorted(file.name for file in Path(__file__).parent.glob("[12].tar.xz"))
assert SAMPLES
JAVA = shutil.which("java")  # the samples have METEOR


@pytest.fixture(params=SAMPLES)
def project(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return unpacked(request.param, tmp_path)


@pytest.fixture
def read_then(project):
    return json.loads((project.folder / "read.json").read_text())


@pytest.fixture
def unequal_inputs(monkeypatch):
    """In the samples' study only `half` read the materials. Today all its settings do."""
    monkeypatch.setattr("stepweave.studies.plan._comparing_fairly", lambda job, _: job)


def assert_writes_its_predictions(project, model, trial):
    stored = project.workspace / trial["predictions"].rpartition("/workspace/")[2]
    predictions = {each["id"]: each for each in map(json.loads, stored.read_text().splitlines())}
    assert len(predictions) == 2
    for record in project.records("test"):
        photos = [project.corpus / step["image"] for step in record["steps"]]
        assert {"id": record["id"], **model.generate(photos, record["materials"])} == predictions[
            record["id"]
        ]


def test_the_corpus_keeps_its_saved_tree(read_then):
    found, counts = stepweave.check("kitchen"), ("procedures", "steps", "photos", "materials", "trees")
    assert [found[name] for name in counts] == [read_then["check"][name] for name in counts]
    assert (found["trees"], found["problems"]) == (20, [])


def test_each_run_writes_what_it_wrote(project, read_then):
    assert len(read_then["study"]["trials"]) == 2
    for trial in read_then["study"]["trials"]:
        assert_writes_its_predictions(project, stepweave.load(trial["run_id"]), trial)


def test_the_export_writes_what_its_run_wrote(project, read_then):
    model = stepweave.load("export", workspace="none")
    assert_writes_its_predictions(project, model, read_then["study"]["trials"][0])


def test_the_study_is_reported_and_compared_with_its_scores(read_then):
    trials = read_then["study"]["trials"]
    page = Path(stepweave.report(read_then["study"]["run_id"])).read_text()
    assert all(f"{trial['test']['rouge_l']:.1f}" in page for trial in trials)
    found = stepweave.compare(*(trial["run_id"] for trial in trials))
    deltas = {name: each["delta"] for name, each in read_then["compare"].items()}
    assert {name: found[name]["delta"] for name in deltas} == pytest.approx(deltas)


def test_its_runs_are_listed_and_cleaning_loses_nothing(project, read_then, capsys):
    then = read_then["study"]
    assert main(["runs", "--json"]) == 0
    study, tagger = json.loads(capsys.readouterr().out)
    assert (study["run_id"], study["state"], study["trials_done"], tagger["job"]) == (
        then["run_id"],
        "finished",
        2,
        "tagger",
    )
    assert study["objective"] == min(trial["val"]["loss"] for trial in then["trials"])
    assert load("study.yaml", shlex.split(study["command"])[3:], {}).space == {
        "variant": ["original", "half"]
    }

    (note := project.workspace / "logs/slurm/12.out").parent.mkdir(parents=True)
    note.write_text("the user's own")
    assert (main(["clean"]), note.exists()) == (0, True)
    copies = list(project.workspace.glob("artifacts/*/artifacts/checkpoint/*"))
    assert [file.stat().st_nlink for file in copies] == [1, 1]
    assert list(project.workspace.glob("trials/*/epochs/*"))
    assert list(stepweave.results(study["name"])["test/bleu4"]) == [
        t["test"]["bleu4"] for t in then["trials"]
    ]
    assert_writes_its_predictions(project, stepweave.load(then["trials"][0]["run_id"]), then["trials"][0])


def test_removing_its_study_spares_the_trials_that_were_judged(read_then):
    assert main(["clean", read_then["study"]["run_id"]]) == 0
    runs = [trial["run_id"] for trial in read_then["study"]["trials"]]
    assert main(["judge", *runs, "--overall", "--report"]) == 0


def test_a_report_of_chosen_columns_leaves_the_studys_own_alone(read_then, capsys):
    command = ["report", read_then["study"]["run_id"], "--metrics", "bleu4"]
    assert main(command) == 2
    assert "needs --out" in capsys.readouterr().err
    assert main([*command, "--out", "paper"]) == 0
    table = Path("paper/table-text.tex").read_text()
    assert ("BLEU-4" in table, "ROUGE-L" in table, "{tab:paper-text}" in table) == (True, False, True)


def test_the_judgments_count_even_without_the_corpus(project, read_then):
    shutil.rmtree(project.corpus)
    runs = [trial["run_id"] for trial in read_then["study"]["trials"]]
    assert main(["judge", *runs, "--overall", "--report"]) == 0
    [run] = [run for run in project.mlflow()[1].values() if run.data.tags["stepweave.kind"] == "judging"]
    assert (run.data.metrics["judgments"], run.data.metrics["all/overall/tie"]) == (2, 50)


def test_the_tagger_and_the_unfinished_epoch_open(project):
    [tagger] = (project.workspace / "taggers").iterdir()
    found = load_tagger(str(tagger)).tag(["chop", "the", "leek", "well", "."])
    assert found == [("action", 0, 1), ("ingredient", 1, 3)]
    [epoch] = project.workspace.glob("trials/*/epochs/*")
    groups, facts = newest_epoch(DiskLocation(epoch.parent))
    assert groups["model"].keys() == groups["best"].keys()
    assert [row["epoch"] for row in facts["history"]] == [1]


@pytest.mark.usefixtures("unequal_inputs")
def test_a_machine_that_lacks_one_of_its_scores_trains_nothing_and_replaces_none(project, read_then):
    then, [tagger] = read_then["study"], (project.workspace / "taggers").iterdir()
    with without_ray():
        now = stepweave.run("study.yaml", *project.keys, tagger=tagger)
    assert [(each["reused"], "meteor" in each["test"]) for each in now["trials"]] == [(True, False)] * 2
    assert list(stepweave.results(then["run_id"])["test/meteor"]) == [
        t["test"]["meteor"] for t in then["trials"]
    ]


def test_its_study_now_lacks_only_the_setting_that_read_no_materials(project):
    plan = stepweave.run("study.yaml", *project.keys, "trials=null", dry_run=True)
    assert {each["params"]["variant"]: each["reused"] for each in plan["trials"]} == {
        "original": False,
        "half": True,
    }
    alone = stepweave.run("train", *project.keys, epochs=8, batch_size=4, dry_run=True)
    assert [each["reused"] for each in alone["trials"]] == [True]


@pytest.mark.usefixtures("unequal_inputs")
def test_with_todays_decoding_its_models_write_again_and_its_texts_stay(project, read_then):
    def stored():
        return {file: file.stat().st_mtime_ns for file in project.workspace.glob("trials/*/model.*")}

    then, before = read_then["study"], stored()
    with without_ray():
        now = stepweave.run("study.yaml", **{k: v for k, v in project.settings.items() if k not in UNFITTED})
    assert stored() == before
    assert len(list(project.workspace.glob("trials/*/predictions/*/search.json"))) == len(now["trials"]) == 2
    for trial in then["trials"]:
        assert_writes_its_predictions(project, stepweave.load(trial["run_id"]), trial)


@pytest.mark.skipif(not JAVA, reason="needs Java")
@pytest.mark.usefixtures("unequal_inputs")
def test_its_study_is_reused_whole_and_mlflow_gains_no_run(project, read_then, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(JAVA).parent), prepend=os.pathsep)
    then = read_then["study"]
    runs, [tagger] = project.mlflow()[1].keys(), (project.workspace / "taggers").iterdir()
    with without_ray():
        now = stepweave.run("study.yaml", *project.keys, tagger=tagger)
    for trial, before in zip(now["trials"], then["trials"], strict=True):
        assert (trial["run_id"], trial["reused"]) == (before["run_id"], True)
        assert {name: trial["test"][name] for name in before["test"]} == pytest.approx(before["test"])
        logged = project.mlflow()[1][trial["run_id"]].data.metrics  # a score that came later joins its run
        assert trial["test"]["repetition"] == logged["test/repetition"]
    assert (now["run_id"], project.mlflow()[1].keys()) == (then["run_id"], runs)


def test_the_migration_can_be_killed_at_any_write_of_a_record(project, read_then, ask, tmp_path_factory):
    expected = ask(
        "runs", "--json", "--workspace", project.copy(tmp_path_factory.mktemp("whole") / "copy").workspace
    )
    write = DiskLocation._write

    def die_after_one(file, *arguments):
        is_record = file.parent.name in ("runs", "results")
        if is_record and next(written):
            raise KeyboardInterrupt
        write(file, *arguments)

    statuses = []
    while 0 not in statuses and len(statuses) < 20:
        written = count()
        with patch.object(DiskLocation, "_write", die_after_one):
            statuses.append(main(["runs"]))
    assert statuses[-4:] == [1, 1, 1, 0]
    assert [run | {"command": ""} for run in ask("runs", "--json")] == [
        run | {"command": ""} for run in expected
    ]
    assert list(stepweave.results("study")["test/bleu4"]) == [
        t["test"]["bleu4"] for t in read_then["study"]["trials"]
    ]


def test_two_commands_that_migrate_at_once_make_each_run_once(project, ask):
    def second_command_first(*arguments):
        with patch("stepweave.migration.runs.migrate_files", migrate_files):
            ask("runs")
        migrate_files(*arguments)

    with patch("stepweave.migration.runs.migrate_files", second_command_first):
        assert len(ask("runs", "--json")) == 2
    assert len(list(project.workspace.glob("results/*"))) == 2


def test_its_runs_outlast_a_lost_marker_and_a_cut_file_of_texts(project, read_then, ask):
    (project.workspace / "workspace.json").unlink()
    for file in project.workspace.glob("trials/*/predictions/*/test.jsonl"):
        os.truncate(file, 20)
    ask("run", "train", *project.keys, "--dry-run")
    assert ask("runs", "study", "--json")["run_id"] == read_then["study"]["run_id"]


def test_a_changed_judgment_is_named_and_its_runs_stay_even_without_their_texts(project, read_then, ask):
    judging = ["judge", *(trial["run_id"] for trial in read_then["study"]["trials"]), "--overall", "--report"]
    ask(*judging)
    file = next(project.workspace.glob("judgments/*/*-0001.json"))
    file.write_text(file.read_text().replace("tester", "tested"))
    assert str(file) in ask(*judging, status=2)
    for texts in project.workspace.glob("trials/*/predictions/*/test.jsonl"):
        texts.unlink()
    assert ask("clean", "study", "--yes", "--json")["removed_runs"] == [read_then["study"]["run_id"]]


def test_its_study_opens_even_if_its_database_was_lost(project, read_then):
    (project.workspace / "mlflow.db").unlink()
    then = read_then["study"]
    assert list(stepweave.results(then["run_id"])["test/bleu4"]) == [
        t["test"]["bleu4"] for t in then["trials"]
    ]
    assert_writes_its_predictions(project, stepweave.load(then["trials"][0]["run_id"]), then["trials"][0])


def test_its_unfinished_trial_goes_on_from_its_last_epoch(project):
    trial = project.trial(epochs=2)
    assert min(train(trial).progress) == 1
    assert [row["epoch"] for row in trial.read_record()["history"]] == [1, 2]
