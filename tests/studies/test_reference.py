"""The row that the others are tested against."""

import csv
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest

import stepweave
from stepweave.jobs.running import load
from stepweave.plugins import use_plugins
from stepweave.progress import Progress
from stepweave.reports.combining import combine
from stepweave.reports.comparison import Comparison
from stepweave.storage import DiskLocation
from stepweave.studies.plan import StudyPlan
from stepweave.studies.search import Search
from stepweave.workspace import Workspace
from stepweave_models.config import SIZES
from tests.reports.studies import Studies, failed
from tests.studies.test_plugins import GENERATOR
from tests.studies.test_search import play

MIXED = [f"plugins=[{GENERATOR}]", "space.model=[plain_gru,xe]", "space.model_args.layers=[1,2]"]


@pytest.fixture(autouse=True)
def _forget_plugins():
    yield
    use_plugins([], only=True)


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    return Studies(DiskLocation(tmp_path_factory.mktemp("recipes")), procedures=6)


def study_of(project, *arguments):
    (file := project.folder / "mine.yaml").write_text("seeds: [0]\nepochs: 1\nbeam: 1")
    return [str(file), *(key for key in project.keys if not key.startswith("model=")), *arguments]


def plan_of(project, *arguments):
    job, *keys = study_of(project, *arguments)
    return StudyPlan.for_each_fold(load(job, keys, {}), Workspace.locate(project.workspace), Progress())[0]


def references_in(page):
    with Path(page).with_name("means.csv").open(encoding="utf-8-sig") as file:
        return {row["reference"] for row in csv.DictReader(file) if row["view"] == "test"} - {""}


@pytest.mark.parametrize("models", [["xe", "mine"], ["mine", "xe"], ["tree_only", "mine", "xe", "glac"]])
def test_a_plugin_is_tested_against_the_bundled_generators_best_setting_on_validation(studies, models):
    def trial(model, lr):  # on test, XE's other setting is the better one
        objective = {"mine": 1, "glac": 2}.get(model, 3) - lr
        return studies.trial(
            {"model": model, "lr": lr}, 0, 0.6 - lr, model == "tree_only", objective=objective
        )

    trials = [trial(*each) for each in product(models, (0.1, 0.2))]
    run = studies.record("mine", {"model": models, "lr": [0.1, 0.2]}, trials, [0])
    study = Comparison.of(run)
    assert {each.name for each in study.tables[0].references.values()} == {"XE, lr = 0.2"}
    assert [row.name for row in study.contrast] == ["mine, lr = 0.2", "XE, lr = 0.2"]
    assert study.rivals[0].title == "XE, lr = 0.2, the reference"

    turned = Comparison.of(replace(run, reference={"model": "mine", "lr": 0.2}))
    assert [row.name for row in turned.contrast] == ["mine, lr = 0.1", "mine, lr = 0.2"]
    assert Comparison.of(replace(run, reference={"model": "mine"})).reference.name == "mine, lr = 0.2"
    folded = replace(study, run=replace(run, folds=["a fold"]))  # whose validation is another's test
    pairs = {row.name: folded.reference_of(row).name for row in folded.rows}
    assert [pairs[f"mine, lr = {lr}"] for lr in (0.1, 0.2)] == ["XE, lr = 0.1", "XE, lr = 0.2"]
    assert folded.reference is None
    lost = [failed(each) if each.params["model"] == "xe" else each for each in trials]
    assert not Comparison.of(replace(run, trials=lost)).tables[0].leads


@pytest.mark.parametrize(
    ("arguments", "params"),
    [
        ([*MIXED, "reference=model=xe"], {"model": "xe"}),
        ([*MIXED, "reference=model=plain_gru"], {"model": "plain_gru"}),
        ([*MIXED, "reference=model_args.layers=2"], {"model": "plain_gru", "model_args.layers": 2}),
        (["model=xe", "space.lr=[0.001,0.01]", "reference=model=xe lr=1e-2"], {"lr": 0.01}),
        (
            ["space.model=[xe,glac]", "variant=full", "baseline=original", "reference=model=xe"],
            {"model": "xe"},
        ),
        (
            ["model=xe", "space.tau=[1,2]", "variant=full", "baseline=wide", "reference=variant=wide"],
            {"variant": "wide"},
        ),
    ],
)
def test_a_reference_gives_enough_keys_to_name_one_row(project, arguments, params):
    assert plan_of(project, *arguments).reference == params


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            [*MIXED, "reference=model=glac"],
            "no row. Give one of:\n  model=plain_gru,model_args.layers=1\n.*\n  model=xe$",
        ),
        (
            [*MIXED, "space.lr=[1,2]", "reference=model=plain_gru,lr=1"],
            "several rows.*\n.*layers=1.*\n.*layers=2",
        ),
        ([*MIXED, "reference=model=glac,model=xe"], "no row"),
        (["space.lr={low:0.1,high:1}", "trials=2", "reference=lr=0.1"], "yet to be drawn.*report RUN"),
    ],
)
def test_any_other_is_refused_before_training(project, no_ray, arguments, words):
    with pytest.raises(stepweave.InputError, match=words):
        stepweave.run(*study_of(project, *arguments))


def test_a_dry_run_lists_a_generator_once_whatever_it_ignores(project):
    listed = stepweave.run(*study_of(project, *MIXED), dry_run=True)["trials"]
    assert [each["params"]["model_args.layers"] for each in listed] == [1, 2, None]


def test_the_reference_is_never_pruned(project):
    def pruned(*reference):
        plan = plan_of(project, "model=xe", "space.lr=[1,2,3,4]", "epochs=4", "prune=true", *reference)
        results = play(Search(plan), lambda params: [params["lr"]] * 4)
        return {trial.params["lr"] for trial, result in results if result.status == "pruned"}

    worst = max(pruned())
    assert worst not in pruned(f"reference=lr={worst}")


def test_every_output_follows_the_reference_and_nothing_trains_again(prepared, in_this_process, ask):
    study, workspace = study_of(prepared, *MIXED), ["--workspace", prepared.workspace]
    first = ask("run", *study, "--json")
    assert (first["reference"]["model"], references_in(first["report"])) == ("xe", {"XE"})

    printed = ask("run", *study, "reference=model_args.layers=2")
    assert "layers=2 (reference" in printed
    assert "against the reference, “plain_gru, layers = 2”: BLEU-4" in " ".join(printed.split())
    assert "Trials: 3 (3 reused)" in " ".join(printed.split())
    use_plugins([], only=True)
    run = first["run_id"]
    assert "layers=2 (reference" in ask("runs", run, *workspace)
    other = ask("report", run, "--reference", "model_args.layers=1", *workspace).strip()
    assert references_in(other) == {"plain_gru, layers = 1"}
    assert references_in(first["report"]) == {"plain_gru, layers = 2"}

    runs = [f"{run}:model_args.layers=1", f"{run}:model=xe"]
    [name] = references_in(stepweave.report(*runs, reference=runs[1], workspace=prepared.workspace))
    assert name.endswith("XE")
    assert "several rows" in ask("report", *runs, "--reference", "size=tiny", *workspace, status=2)


def test_single_runs_are_named_by_a_width_only_where_the_size_does_not_give_it(studies):
    def names(*shapes):
        run = studies.record("train", {}, [studies.trial({}, 0, 0.5)], [0])
        settings = ({"model": "xe", "size": size, "width": width} for size, width in shapes)
        runs = [(replace(run, run_id=str(each), settings=each), "") for each in settings]
        return [row.name for row in combine(runs, "key").rows]

    assert names(("paper", 512), ("tiny", SIZES["tiny"].width)) == ["XE, size = paper", "XE, size = tiny"]
    assert names(("paper", 512), ("paper", 8)) == ["XE, width = 512", "XE, width = 8"]
