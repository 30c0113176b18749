import csv
import json
import re
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import stepweave
from stepweave.evaluation.scores import METRICS
from stepweave.storage import StorageError
from tests.commands import Project
from tests.embedding_models import write_sentence_encoder
from tests.stored.samples import unpacked

PLUGIN = """
import stepweave

@stepweave.metric("letters")
def letters(text, references, materials):
    return len(text) if len(references[0]) % 2 else None

@stepweave.metric("infill")
def named_as_a_key(text, references, materials):
    return len(references[0])
"""
MEANS_OVER_TEXTS = (
    *("rouge_l", "cider", "distinct1", "distinct2", "length", "repetition"),
    *("ingredient_rouge_l", "action_rouge_l", "letters", "test/infill"),
)
FORMULA = '=HYPERLINK("x"), then stir'
BRIEF = {"epochs": 2, "lr": 0.02, "beam": 1}


def read_csv(page, name):
    with Path(page).with_name(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def figures(page):
    lines = (each for each in read_csv(page, "means.csv") if each["view"] == "test" and each["mean"])
    return {(each["setting"], each["metric"]): float(each["mean"]) for each in lines}


def assert_averages(table, page, metrics):
    means = figures(page)
    for setting, rows in table.groupby("setting"):
        for metric in metrics:
            assert rows[metric].groupby(rows.seed).mean().mean() == pytest.approx(
                means[setting, metric.removeprefix("test/")]
            ), (setting, metric)


@pytest.fixture(scope="module")
def project(in_this_process, drawn_kitchen, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("examples"))
    shutil.copytree(drawn_kitchen, project.corpus)
    project.edit(lambda record: record.update(group=f"{record['split']}{int(record['id'][-2:]) % 3}"))
    project.edit(lambda record: record["steps"][1].update(text=FORMULA), "test")
    (project.folder / "own.py").write_text(PLUGIN)
    return project


@pytest.fixture(scope="module")
def scoring(project):
    encoder = write_sentence_encoder(project.folder / "sentences")
    return {"plugins": [project.folder / "own.py"], "metrics": ["meaning"], "meaning_model": encoder}


@pytest.fixture(scope="module")
def study(project, scoring):
    keys = {"seeds": [0, 1], "hide_step": None, "space": {"infill": [0, 1]}}
    return stepweave.run("infill_schedule", *project.keys, **BRIEF, **keys, **scoring)


@pytest.fixture(scope="module")
def examples(project):
    return lambda *runs: stepweave.examples(*runs, workspace=project.workspace)


def test_a_row_has_its_trials_text_and_its_procedures_reference(project, study, examples):
    table, records = examples(study["run_id"]), project.records("test")
    assert list(table)[:7] == ["id", "group", "setting", "infill", "seed", "prediction", "reference"]
    assert len(table) == 4 * len(records)
    for trial in study["trials"]:
        rows = table[(table.infill == trial["params"]["infill"]) & (table.seed == trial["seed"])]
        lines = map(json.loads, Path(trial["predictions"]).read_text().splitlines())
        written = {each["id"]: "\n".join(each["steps"]) for each in lines}
        assert list(zip(rows.id, rows.group, rows.prediction, rows.reference, strict=True)) == [
            (each["id"], each["group"], written[each["id"]], "\n".join(s["text"] for s in each["steps"]))
            for each in records
        ]
        alone = examples(trial["run_id"])
        assert list(alone.rouge_l) == list(rows.rouge_l)


def test_rows_average_to_the_tables_figure(study, examples):
    table = examples(study["run_id"])
    assert table.letters.isna().any()
    assert table.letters.notna().any()
    assert list(table["test/infill"]) == list(table.reference.str.len())
    assert_averages(table, study["report"], MEANS_OVER_TEXTS + ("meteor_nltk",) * ("meteor_nltk" in table))
    for setting, rows in table.groupby("setting"):
        by_steps = np.average(rows.meaning, weights=rows.reference.str.count("\n") + 1)
        assert by_steps == pytest.approx(figures(study["report"])[setting, "meaning"])


def test_a_row_has_the_scores_of_its_text_alone(study, examples):
    metrics = [name for name in METRICS if name.startswith(("bleu", "rouge"))]
    for row in examples(f"{study['run_id']}:infill=0,seed=1").itertuples():
        alone = stepweave.score([row.prediction], [row.reference], metrics=metrics)
        assert [getattr(row, name) for name in metrics] == pytest.approx([alone[name] for name in metrics])


def test_the_csv_has_the_same_rows_and_no_formula(study, examples):
    table, file = examples(study["run_id"]), Path(study["report"]).with_name("examples.csv")
    read = pd.read_csv(file, dtype={"infill": str})
    assert list(read) == [*table, "corpus", "synthetic"]
    assert list(read.reference) == [each.replace(f"\n{FORMULA}", f"\n'{FORMULA}") for each in table.reference]
    pd.testing.assert_frame_equal(
        read[list(table)].drop(columns="reference"), table.drop(columns="reference")
    )


def test_a_large_csv_keeps_the_main_settings(project, study, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("stepweave.reports.examples._MOST_EXAMPLES", 19)
    monkeypatch.setattr("stepweave.reports.comparison.Comparison.compared", [])
    page = stepweave.report(study["run_id"], out=tmp_path, workspace=project.workspace)
    assert [line["infill"] for line in read_csv(page, "examples.csv")] == [study["best"]["infill"]] * 10


def changed(page):
    """By section: the procedures' titles, their remarks, and their cells."""
    text = Path(page).with_name("report.md").read_text()
    return {each.partition("\n")[0]: each.split("\n### ") for each in text.split("\n## ")}


@pytest.mark.parametrize(
    ("metrics", "by"), [(None, "meaning"), ("length,rouge_l", "rouge_l"), ("bleu4", "bleu4")]
)
def test_the_report_shows_what_gained_and_lost_most(project, study, examples, tmp_path, metrics, by):
    page = stepweave.report(study["run_id"], out=tmp_path, metrics=metrics, workspace=project.workspace)
    table, sections = examples(study["run_id"]), changed(page)
    means = table.pivot_table(by, "id", "infill")
    texts = table[table.seed == 0].set_index(["id", "infill"]).prediction
    gains, photos = means["1"] - means["0"], 0
    if by == "bleu4":  # A text with no matching 4-gram scores a hair above 0, which is no gain.
        gains[gains.abs() <= 0.05] = 0
    for title, own in (("Gained most", gains), ("Lost most", -gains)):
        summary, *shown = sections[title]
        assert f" on {(own > 1e-6).sum()} of 5 test examples" in summary
        for name, part in zip(own[own > 1e-6].nlargest(3).index, shown, strict=True):
            assert f"{means['1'][name]:.1f}, against {means['0'][name]:.1f}." in part
            cells = [line.split(" | ")[2:] for line in re.findall(r"(?m)^\| \d.*(?= \|$)", part)]
            assert ["\n".join(each) for each in zip(*cells, strict=True)] == [
                texts[name, "1"],
                texts[name, "0"],
            ]
            photos += len(cells)
    assert Path(page).read_text().partition(">Sample outputs</h2>")[0].count("<img") == photos > 0
    assert "Gained most" in changed(study["report"])


def test_a_report_does_without_a_corpus_that_cannot_be_reached(project, study, tmp_path, caplog):
    with patch("stepweave.features.snapshot.read_file", side_effect=StorageError("S3 is down.")):
        page = stepweave.report(study["run_id"], out=tmp_path, workspace=project.workspace)
    assert {"Gained most", "Sample outputs"} & changed(page).keys() == {"Sample outputs"}
    assert "S3 is down." in caplog.text


def test_several_runs_with_another_systems_texts(project, study, scoring, examples, tmp_path):
    texts = [{"id": each["id"], "steps": [f"stir {each['id']}"]} for each in project.records("test")]
    (tmp_path / "theirs.jsonl").write_text("\n".join(map(json.dumps, reversed(texts))))
    places = {key: project.settings[key] for key in ("corpus", "workspace", "encoder", "min_count")}
    stepweave.run("evaluate", predictions=[tmp_path / "theirs.jsonl"], **places, **scoring)
    runs = study["run_id"], "theirs"
    table, page = examples(*runs), stepweave.report(*runs, workspace=project.workspace)
    assert list(table[table.setting == "theirs"].prediction) == [each["steps"][0] for each in texts]
    assert table.setting.nunique() == 3
    assert len(read_csv(page, "examples.csv")) == len(table) == 25
    assert_averages(table, page, ["rouge_l", "cider", "letters"])
    assert "Lost most" in changed(page)


def test_folds_cover_the_corpus_and_a_group_is_scored_once(project, examples):
    run = stepweave.run("train", *project.keys, **BRIEF, folds=3, score_by="group")
    table = examples(run["run_id"])
    assert list(table.id) == [each["id"] for each in project.records()]
    assert list(table.rouge_l.notna()) == list(~table.group.duplicated())
    assert_averages(table, run["report"], ["rouge_l", "cider", "length"])


def test_lost_texts_are_an_error_and_cost_the_report_its_csv(project, study, tmp_path):
    copy = project.copy(tmp_path / "copy")
    (copy.workspace / Path(study["trials"][0]["predictions"]).relative_to(project.workspace)).unlink()
    with pytest.raises(stepweave.InputError, match="are lost"):
        stepweave.examples(study["run_id"], workspace=copy.workspace)
    page = Path(stepweave.report(study["run_id"], workspace=copy.workspace))
    assert not page.with_name("examples.csv").exists()


@pytest.mark.parametrize(
    "sample", sorted(Path(__file__).parents[1].glob("stored/[0-9].tar.xz")), ids=lambda file: file.name
)
def test_a_study_of_an_earlier_release(sample, tmp_path):
    project = unpacked(sample.name, tmp_path)
    study = json.loads((tmp_path / "read.json").read_text())["study"]
    table = stepweave.examples(study["run_id"], workspace=project.workspace)
    assert len(table) == 4
    assert table.prediction.all()
    assert sorted(table.groupby("setting").rouge_l.mean()) == pytest.approx(
        sorted(trial["test"]["rouge_l"] for trial in study["trials"])
    )


def test_a_model_without_text_has_each_procedures_share_of_right_links(project, examples):
    run = stepweave.run("train", **project.settings | {"model": "tree_only", "epochs": 1})
    table, links = examples(run["run_id"]), [len(each["steps"]) - 1 for each in project.records("test")]
    assert set(table.prediction) == {""}
    assert np.average(table.tree_steps, weights=links) == pytest.approx(run["test"]["tree_steps"])
