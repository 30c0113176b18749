"""Rows meet the floors that fit them, read the same, and are ranked by a figure that suits them all."""

import json
from pathlib import Path

import pytest

import stepweave
from stepweave.jobs.running import load
from stepweave.progress import Progress
from stepweave.runs.records import TrialResult
from stepweave.studies.notes import still_improving
from stepweave.studies.plan import StudyPlan
from stepweave.workspace import Workspace
from tests.embedding_models import write_sentence_encoder
from tests.reports.test_formats import read_csv

pytestmark = pytest.mark.usefixtures("in_this_process")

BARELY = ["model=xe", "epochs=1", "seeds=[0]", "hide_step=null", "infill=0", "min_words=8", "no_repeat=0"]


def plan_of(project, *command):
    job, *keys = command
    [plan] = StudyPlan.for_each_fold(
        load(job, [*(each for each in project.keys if each != "model=xe"), *keys], {}),
        Workspace.locate(project.workspace),
        Progress(),
    )
    return plan


def evaluate(project, name, write, *keys):
    lines = [
        {"id": each["id"], "steps": [write(each)] * len(each["steps"])} for each in project.records("test")
    ]
    (file := project.folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    own = [*project.keys[:2], "encoder=pixels", "min_count=1"]
    return stepweave.run("evaluate", *own, *keys, predictions=file)


def floors_of(result):
    return result["results"][0]["floors"]


def test_another_system_may_have_read_everything_unless_reads_says_less(prepared, ask):
    sentences = write_sentence_encoder(prepared.folder / "sentences")
    keys = ["metrics=[meaning]", f"meaning_model={sentences}"]
    lists = evaluate(prepared, "lists", lambda each: ", ".join(each["materials"]), *keys)
    blind = evaluate(prepared, "blind", lambda _: "Cut it and fry it.", *keys, "reads=[]")
    strong, weak = (floors_of(each)["without_photos"] for each in (lists, blind))
    assert (strong["materials_named"], weak["materials_named"] < 50, "meaning" in strong) == (100, True, True)
    assert strong["cider"] > weak["cider"]
    assert "lists has not beaten the floors on any of the 3" in Path(lists["report"]).read_text()

    place = {"workspace": prepared.workspace}
    page = Path(stepweave.report(lists["run_id"], blind["run_id"], out=prepared.folder / "both", **place))
    shown = {
        line["setting"]: float(line["mean"])
        for line in read_csv(page.with_name("means.csv"))
        if line["metric"] == "cider" and line["setting"].startswith("without_photos")
    }
    assert shown == {"without_photos, of lists": strong["cider"], "without_photos, of blind": weak["cider"]}
    lead = stepweave.compare(f"{blind['run_id']}:floor=without_photos", lists["run_id"], **place)["cider"]
    assert lead["delta"] == pytest.approx(lists["results"][0]["test"]["cider"] - strong["cider"])


@pytest.mark.parametrize("folds", [[], ["folds=2"]])
def test_settings_that_read_different_things_each_have_their_own_floor(prepared, folds):
    result = stepweave.run(
        "infill_schedule", *prepared.keys, *BARELY, *folds, "space.use_materials=[true,false]"
    )
    blind = {name: each for name, each in result["floors"].items() if name.startswith("without_photos")}
    assert (len(blind), "without_photos" in blind, len(result["floors"])) == (2, True, 6)
    by_strength = sorted(blind.values(), key=lambda each: each["materials_named"])
    for reads, floor in zip(("false", "true"), by_strength, strict=True):
        sides = (f"{result['run_id']}:{each}" for each in ("floor=without_photos", f"use_materials={reads}"))
        [row] = (
            each
            for each in result.get("pooled", result["trials"])
            if each["params"]["use_materials"] == (reads == "true")
        )
        lead = stepweave.compare(*sides, workspace=prepared.workspace)["cider"]
        assert lead["delta"] == pytest.approx(row["test"]["cider"] - floor["cider"])


@pytest.mark.parametrize(
    ("command", "reads"),
    [
        ("infill_schedule space.model=[xe,glac]", {True}),
        ("labeled_ratio model=xe", {True}),
        ("infill_schedule model=xe", {False}),
        ("infill_schedule space.model=[xe,glac] use_materials=false", {False}),
    ],
)
def test_all_settings_and_the_baseline_read_the_same(project, command, reads):
    plan = plan_of(project, *command.split())
    assert {trial.settings.use_materials for trial in plan.examples + plan.baselines} == reads


@pytest.mark.parametrize(
    ("keys", "of_settings", "of_epochs"),
    [
        ("model=xe space.lr=[0.1,0.2]", "loss", "loss"),
        ("model=xe space.decoding=[beam,sample]", "bleu4", "loss"),
        ("model=xe space.max_steps=[2,3]", "bleu4", "loss"),
        ("space.model=[xe,retrieval]", "bleu4", "loss"),
        ("model=xe space.copy=[true,false] prune=true", "bleu4", "bleu4"),
        ("model=xe space.beam=[1,2] select=cider", "cider", "cider"),
    ],
)
def test_a_loss_picks_the_best_setting_only_where_it_can_compare_them(project, keys, of_settings, of_epochs):
    plan = plan_of(project, "infill_schedule", "infill=0", *keys.split())
    assert (plan.select, {trial.settings.select for trial in plan.examples}) == (of_settings, {of_epochs})


def test_ways_of_decoding_share_one_training_and_are_ranked_by_their_texts(prepared):
    keys = [key for key in prepared.keys + BARELY if not key.startswith(("min_words", "epochs"))]
    result = stepweave.run("infill_schedule", *keys, "epochs=8", "space.min_words=[40,0]")
    long, short = (trial["val"] for trial in result["trials"])
    assert (short["loss"] == long["loss"], short["bleu4"] == long["bleu4"]) == (True, False)
    assert result["best"]["min_words"] == (0 if short["bleu4"] > long["bleu4"] else 40)
    assert "Best by validation BLEU-4" in Path(result["report"]).read_text()
    assert len(list(prepared.workspace.glob("trials/*"))) == 1


def test_a_study_of_tokenisers_has_no_best_and_is_refused(project):
    with pytest.raises(stepweave.InputError, match="once for each tokenizer"):
        plan_of(project, "infill_schedule", "space.tokenizer=[en,whitespace]", "select=bleu4")


def test_a_study_of_trees_that_are_all_chains_is_refused_before_it_trains(project):
    project.edit(lambda record: record["tree"].update(steps=[*range(1, len(record["steps"])), None]))
    for job in ("labeled_ratio", "ablation", "temperature"):
        with pytest.raises(stepweave.InputError, match="go to the next step"):
            stepweave.run(job, *project.keys)
    assert not (project.workspace / "trials").exists()
    assert plan_of(project, "infill_schedule", "model=xe", "variant=half").examples
    assert plan_of(project, "temperature", "labeled_ratio=0").examples


@pytest.mark.parametrize("corpus", ["cooking-en", "stories-en"])
def test_the_rules_find_only_chains_in_these_real_corpora(shared, tmp_path, corpus):
    with pytest.raises(stepweave.InputError, match="that rules derive from"):
        stepweave.run(
            "labeled_ratio",
            corpus=shared / "corpora" / corpus,
            folds=3,
            encoder="pixels",
            meaning_model=None,
            workspace=tmp_path,
        )


@pytest.mark.parametrize(
    ("kept", "named"),
    [
        ({"xe": [9, 9], "glac": [4, 6]}, True),
        ({"xe": [9, 8], "glac": [4, 6]}, False),
        ({"xe": [9, 9], "glac": [9, 9]}, False),
        ({"xe": [9, 9]}, False),
    ],
)
def test_a_study_names_a_setting_that_alone_ran_out_of_epochs(kept, named):
    trials = [
        TrialResult({"model": model}, seed, "", "finished", history=[{"epoch": 9}], kept_epoch=epoch)
        for model, epochs in kept.items()
        for seed, epoch in enumerate(epochs)
    ]
    notes = [note.partition(" was best in its last epoch")[0] for note in still_improving(trials)]
    assert notes == ["Every trial of “model=xe”"] * named
