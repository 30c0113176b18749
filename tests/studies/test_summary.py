"""A study whose best model has no tree, on a corpus where some test trees are derived."""

import pytest

import stepweave
from stepweave.studies.experiment import finished_result
from stepweave.studies.outputs import score_floors
from stepweave.training.trial import TEST
from tests.training.bench import train

pytestmark = pytest.mark.usefixtures("no_ray")

MODELS = ("xe", "tree_only")


@pytest.fixture(scope="module")
def study(after_prepare, tmp_path_factory):
    project = after_prepare[0].copy(tmp_path_factory.mktemp("conclusion") / "copy")
    untreed = {record["id"] for record in project.records("test")[:3]}
    project.edit(lambda record: record["id"] in untreed and record.pop("tree"))
    project.prepare_here(model="tree_only")
    trials = [project.trial(model=model, trees="any", use_materials=True, epochs=2) for model in MODELS]
    for trial in trials:
        train(trial)
        finished_result(trial, reused=False)
    space = ["space.model=[xe,tree_only]", "space.tau=[0.5]"]
    keys = [key for key in project.keys if not key.startswith("model=")]
    keys += ["trees=any", "use_materials=true", "epochs=2", "infill=0", "seeds=[0]", "hide_step=null"]
    return project, trials, stepweave.run("infill_schedule", *keys, *space)


def test_the_chain_floor_is_scored_against_the_same_trees_as_the_tree_model(study):
    _, trials, result = study
    given_only, with_derived = (score_floors([trial], [TEST])["chain"]["test"].values for trial in trials)
    assert given_only != with_derived == result["floors"]["chain"]


def test_a_setting_of_a_study_stands_for_its_trial(study, ask):
    project, _, result = study
    study_id, tree_only = result["run_id"], result["trials"][1]["run_id"]
    for setting in ("model=tree_only", "model=tree_only,seed=0"):
        again = stepweave.run("evaluate", run=f"{study_id}:{setting}", workspace=project.workspace)
        assert again["run_id"] == tree_only
    with pytest.raises(stepweave.InputError, match="no finished setting"):
        stepweave.load(f"{study_id}:model=xe,seed=1", workspace=project.workspace)
    said = ask("generate", study_id[:6], "_", "--workspace", project.workspace)
    assert f"uses its trial {result['trials'][0]['run_id'][:8]}: seed=0 model=xe" in said


def test_a_comparison_repeats_the_studys_notes(study, ask):
    project, _, result = study
    sides = (f"{result['run_id']}:floor=chain", result["trials"][1]["run_id"])
    said = ask("compare", *sides, "--workspace", project.workspace)
    assert said.count("The corpus is synthetic") == said.count("rule-derived trees") == 1


def test_the_best_has_its_trials_params_and_the_studys_id_stands_for_it(study):
    project, _, result = study
    best = result["trials"][0]
    assert result["best"] == best["params"] == {"model": "xe", "tau": 0.5}
    again = stepweave.run("evaluate", "cpus=2", run=result["run_id"], workspace=project.workspace)
    assert (again["run_id"], again["results"][0]["test"]) == (best["run_id"], best["test"])
