"""One study with folds, swapped photos and all scores, and the other systems and tables that join it."""

import csv
import json
import shlex
import shutil
from pathlib import Path
from statistics import fmean

import pytest

import stepweave
from stepweave.cli.main import main
from stepweave.jobs.judging import Judging
from stepweave.migration import open_store
from stepweave.runs.selectors import find_run
from tests.commands import Project
from tests.embedding_models import write_image_text_model, write_sentence_encoder

PLANTED = "zyzzyva"


def plant(record):
    """Ten groups in two domains. Every step of one group ends in a word that no other has."""
    number = int(record["id"][-2:]) % 10
    record.update(
        group=f"g{number}", domain="soups & <b>stews</b>" if number < 5 else "salads", split="train"
    )
    for step in record["steps"] if number == 3 else ():
        step["text"] = f"{PLANTED} {PLANTED} {step['text']}"


def read_lines(file):
    return [json.loads(line) for line in Path(file).read_text().splitlines()]


def read_csv(page, name):
    return list(csv.DictReader(Path(page).with_name(name).read_text().splitlines()))


@pytest.fixture(scope="module")
def project(in_this_process, drawn_kitchen, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("folds"))
    shutil.copytree(drawn_kitchen, project.corpus)
    project.edit(plant)
    return project


@pytest.fixture(scope="module")
def scoring(project):
    return {
        "folds": 3,
        "metrics": ["meaning", "grounding"],
        "meaning_model": write_sentence_encoder(project.folder / "sentences"),
        "grounding_model": write_image_text_model(project.folder / "pictures"),
    }


@pytest.fixture(scope="module")
def study(project, scoring):
    keys = ["epochs=6", "lr=0.02", "beam=1", "seeds=[0,1]", "hide_step=null", "swap_photos=true"]
    return stepweave.run("infill_schedule", *project.keys, *keys, "space.infill=[0,1]", **scoring)


@pytest.fixture(scope="module")
def outside(project, scoring):
    def run(*files, **keys):
        places = {
            "corpus": project.corpus,
            "workspace": project.workspace,
            "encoder": "pixels",
            "min_count": 1,
        }
        return stepweave.run("evaluate", predictions=files, **places | scoring | keys)

    return run


@pytest.fixture(scope="module")
def system(study, outside):
    return outside(*study["pooled"][0]["predictions"], name="Theirs & co", reads=[])


def test_each_seed_of_each_setting_covers_the_corpus_once(project, study):
    assert sorted((each["fold"], each["seed"]) for each in study["trials"]) == sorted(
        [(fold, seed) for fold in range(3) for seed in range(2)] * 2
    )
    assert [each["params"] for each in study["pooled"]] == [{"infill": "0"}, {"infill": "1"}]
    for file in (file for each in study["pooled"] for file in each["predictions"]):
        assert [line["id"] for line in read_lines(file)] == [record["id"] for record in project.records()]


def test_pooled_scores_are_those_of_the_pooled_files(project, study):
    metrics, pooled = ["bleu4", "rouge_l", "cider", "repetition"], study["pooled"][1]
    seeds = [
        stepweave.score(file, project.corpus / "procedures.jsonl", metrics=metrics)
        for file in pooled["predictions"]
    ]
    for metric in metrics:
        assert pooled["test"][metric] == pytest.approx(fmean(each[metric] for each in seeds))


def test_a_word_of_one_group_is_never_written_for_that_group(project, study):
    """Models that trained on the group write it for others, so the test could fail."""
    own = {record["id"] for record in project.records() if record["group"] == "g3"}
    files = [file for each in study["pooled"] for file in each["predictions"]]
    writing = {
        line["id"] for file in files for line in read_lines(file) if PLANTED in " ".join(line["steps"])
    }
    assert writing
    assert not writing & own


def test_the_best_is_chosen_inside_each_fold(study):
    def loss(fold, params):
        return fmean(t["val"]["loss"] for t in study["trials"] if (t["fold"], t["params"]) == (fold, params))

    picks = [
        min((each["params"] for each in study["pooled"]), key=lambda p: loss(fold, p)) for fold in range(3)
    ]
    assert (study["best"], study["best_per_fold"]["params"]) == (None, picks)
    chosen = [t for t in study["trials"] if t["seed"] == 0 and t["params"] == picks[t["fold"]]]
    written = [line for trial in chosen for line in read_lines(trial["predictions"])]
    assert sorted(written, key=str) == sorted(read_lines(study["best_per_fold"]["predictions"][0]), key=str)


def test_ranks_have_floors_and_the_references_own_score(project, study):
    assert [study["floors"]["constant_text"][each] for each in ("meaning", "grounding")] == pytest.approx(
        [50, 50]
    )
    assert study["references"].keys() == {"length", "grounding", "repetition"}
    trial = study["trials"][0]
    logged = project.mlflow()[1][trial["run_id"]].data.metrics
    assert (logged["test/meaning"], logged["test_swapped/grounding"]) == (
        trial["test"]["meaning"],
        trial["swapped"]["grounding"],
    )
    assert logged["floor/constant_text/meaning"] == pytest.approx(50)


def test_one_trial_of_the_study_has_floors_for_its_ranks(project, study, ask):
    shown = ask("runs", study["trials"][0]["run_id"], "--workspace", project.workspace)
    [floor] = (line for line in shown.splitlines() if "floor: constant_text" in line)
    assert floor.count("50.00") == 2


def test_the_report_has_the_drop_the_domains_and_the_groups(study):
    pooled, page = study["pooled"][0], Path(study["report"]).read_text()
    [line] = [
        each
        for each in read_csv(study["report"], "means.csv")
        if (each["table"], each["metric"], each["space.infill"]) == ("swapped", "rouge_l", "0")
    ]
    assert float(line["delta"]) == pytest.approx(pooled["swapped"]["rouge_l"] - pooled["test"]["rouge_l"])
    assert float(line["delta_low"]) < float(line["delta"]) < float(line["delta_high"])
    halves = [
        float(each["mean"])
        for each in read_csv(study["report"], "domains.csv")
        if (each["metric"], each["space.infill"]) == ("cider", "0")
    ]
    assert (len(halves), fmean(halves)) == (2, pytest.approx(pooled["test"]["cider"]))
    assert "resample the 10 groups" in page
    assert "soups &amp; &lt;b&gt;stews" in page


def test_a_rows_command_gives_that_row_and_trains_nothing(project, study, capsys):
    store = open_store(project.workspace)
    trials = find_run(store, study["run_id"]).trials
    command = next(each.command for each in trials if (each.params, each.seed) == ({"infill": "1"}, 1))
    assert main([*shlex.split(command)[1:], f"workspace={project.workspace}", "--json"]) == 0
    again = json.loads(capsys.readouterr().out)
    assert [each["reused"] for each in again["trials"]] == [True] * 3
    assert again["pooled"][0]["predictions"] == study["pooled"][1]["predictions"][1:]


def test_a_model_is_named_by_its_fold(project, study):
    with pytest.raises(stepweave.InputError, match=":fold=0"):
        stepweave.load(study["run_id"], workspace=project.workspace)
    wanted = next(each for each in study["trials"] if (each["fold"], each["params"]) == (2, {"infill": "1"}))
    again = stepweave.run("evaluate", run=f"{study['run_id']}:infill=1,fold=2", workspace=project.workspace)
    assert again["results"][0]["predictions"] == wanted["predictions"]


def test_outside_predictions_that_equal_a_rows_get_its_scores(project, study, system):
    [result] = system["results"]
    assert (result["test"], result["floors"]) == (study["pooled"][0]["test"], study["floors"])
    found = stepweave.compare(system["run_id"], f"{study['run_id']}:infill=0", workspace=project.workspace)
    assert {(each["delta"], each["seeds"]) for each in found.values()} == {(0, 2)}
    assert "meaning" in found


def test_they_stand_in_one_table_with_the_study(project, study, system, tmp_path):
    page = stepweave.report(study["run_id"], system["run_id"], out=tmp_path, workspace=project.workspace)
    table = Path(page).with_name("table-text.tex").read_text().partition("toprule")[2]
    assert [
        table.count(each) for each in (r"Theirs \& co", "(V-Infill)", "best of each fold", r"nearest\_photo")
    ] == [1] * 4
    with pytest.raises(stepweave.InputError, match="cannot stand in one table"):
        stepweave.report(study["run_id"], study["trials"][0]["run_id"], workspace=project.workspace)


def test_they_can_be_judged_against_a_row(project, study, system):
    judging = Judging([system["run_id"], f"{study['run_id']}:infill=1"], True, 50, str(project.workspace))
    with pytest.raises(stepweave.InputError, match="Nobody has judged"):
        judging.require_judgments()
    assert len(judging._pairing.sample(100)) == 50


def test_missing_extra_and_repeated_ids_are_named(study, outside, tmp_path):
    first, second, *rest = read_lines(study["pooled"][0]["predictions"][0])
    (file := tmp_path / "theirs.jsonl").write_text(
        "\n".join(map(json.dumps, [second, second, first | {"id": "x"}, *rest]))
    )
    with pytest.raises(stepweave.InputError) as error:
        outside(file)
    assert str(error.value).splitlines()[1:-1] == [
        f'  missing (1): "{first["id"]}"',
        '  not in kitchen (1): "x"',
        f'  repeated (1): "{second["id"]}"',
    ]


def test_an_exported_fold_loads_and_its_answers_come_back_in(project, outside, tmp_path):
    import datasets

    folder = tmp_path / "chat"

    assert (
        main(
            [
                "export",
                str(project.corpus),
                str(folder),
                "--format",
                "chat",
                "--folds",
                "3",
            ]
        )
        == 0
    )
    tests = [
        datasets.load_dataset(str(folder), f"fold-{fold}", cache_dir=str(tmp_path / "cache"))["test"]
        for fold in range(3)
    ]
    rows = [row for test in tests for row in test]
    assert all((folder / image).is_file() for row in rows for image in row["images"])
    # As LLaMA-Factory writes them: no id, and the reference as the label.
    answers = [row["messages"][-1]["content"][0]["text"] for row in rows]
    (file := tmp_path / "generated.jsonl").write_text(
        "\n".join(json.dumps({"predict": t, "label": t}) for t in answers)
    )
    assert outside(file, metrics=[])["results"][0]["test"]["rouge_l"] == pytest.approx(100)
    plain = read_lines(folder / "llama-factory/fold-0/test.jsonl")[0]
    assert plain["messages"][0]["content"].count("<image>") == len(plain["images"]) > 1


@pytest.mark.slow
def test_a_key_that_one_fold_ignores_still_has_its_rows(in_this_process, drawn_kitchen, tmp_path):
    """Only one group lacks trees, so in the fold that tests it the VAEs have nothing to learn from."""
    shutil.copytree(drawn_kitchen, (project := Project(tmp_path)).corpus)
    project.edit(lambda record: plant(record) or (record["group"] == "g3" and record.pop("tree")))
    keys = ["folds=2", "epochs=1", "beam=1", "seeds=[0]", "lambda_tc=0.1", "lambda_s2i=0.1"]
    result = stepweave.run("lambda_grid", *project.keys, *keys, "space.lambda_t2i=[0.01,0.1]")
    assert [each["params"] for each in result["pooled"]] == [{"lambda_t2i": 0.01}, {"lambda_t2i": 0.1}]


def test_the_references_are_not_passed_off_as_a_system_nor_other_folds_as_the_same(study, project):
    file = project.folder / "echo.jsonl"
    shutil.copy(project.corpus / "procedures.jsonl", file)
    keys = [*project.keys[:2], "encoder=pixels", "min_count=1", f"predictions={file}"]
    echo = stepweave.run("evaluate", *keys, folds=2)
    assert any("50 of 50 texts are the references word for word" in note for note in echo["notes"])
    with pytest.raises(
        stepweave.InputError, match="their folds differ: infill_schedule, XE has 3; echo has 2"
    ):
        stepweave.report(study["run_id"], echo["run_id"], workspace=project.workspace)
    with pytest.raises(stepweave.InputError, match="different folds"):
        stepweave.compare(f"{study['run_id']}:infill=0", echo["run_id"], workspace=project.workspace)
