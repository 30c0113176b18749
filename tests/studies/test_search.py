"""Sampling, pruning and picking the best, on made-up validation curves."""

import math
from types import SimpleNamespace
from unittest.mock import patch

import optuna
from optuna.trial import TrialState

from stepweave.cli.main import main
from stepweave.features import prepare
from stepweave.jobs.running import load
from stepweave.runs.records import Run, TrialResult
from stepweave.studies.plan import StudyPlan
from stepweave.studies.search import Search, optuna_database
from stepweave.studies.summary import summarise_so_far
from tests.commands import without_ray


def plan_of(project, job, *arguments):
    keys = (key for key in project.keys if not key.startswith("model="))
    return StudyPlan(load(job, [*keys, *arguments], {}), project.planner().trial)


def curve(*losses):
    return [{"epoch": epoch, "val/loss": loss} for epoch, loss in enumerate(losses, start=1)]


def ended(trial, status, history, **facts):
    objective = min(row["val/loss"] for row in history) if status == "finished" else None
    return trial, TrialResult(
        trial.params, trial.settings.seed, "", status, history=history, objective=objective, **facts
    )


def play(search, losses_of):
    """One trial at a time, as a job with max_parallel=1."""
    results = []
    while trial := search.ask():
        history = curve(*losses_of(trial.params))
        stops = (epoch for epoch in range(1, len(history) + 1) if not search.report(trial, history[:epoch]))
        stop = next(stops, None)
        results.append(ended(trial, "pruned" if stop else "finished", history[:stop]))
        search.tell(*results[-1])
    return results


def drawn(project, job, *arguments, loss=lambda params: abs(math.log10(params["lr"]) + 3)):
    search = Search(plan_of(project, job, "seeds=[0]", *arguments))
    return [trial.params for trial, _ in play(search, lambda params: [loss(params)])]


def opened(search, folder):
    (folder / "optuna.db").write_bytes(optuna_database([search]))
    return optuna.load_study(study_name=None, storage=f"sqlite:///{folder}/optuna.db")


def test_tpe_closes_in_on_the_best_value(project):
    distances = [abs(math.log10(params["lr"]) + 3) for params in drawn(project, "search", "trials=40")]
    assert len(distances) == 40
    assert sum(distances[-10:]) < sum(distances[:10]) / 2


def test_a_larger_budget_meets_the_earlier_draws_again(project):
    first, second = (drawn(project, "search", f"trials={budget}") for budget in (3, 5))
    assert second[:3] == first
    assert len({repr(params) for params in second}) == 5


def test_a_small_space_is_used_up_and_optuna_holds_no_other_trial(project):
    space = ["space.tau=[0.5,5,anneal]", "space.epochs={low:1,high:5}", "space.lr=[0.01]"]
    search = Search(plan_of(project, "temperature", *space, "trials=50", "seeds=[0]"))
    points = [trial.params for trial, _ in play(search, lambda params: [params["epochs"]])]
    assert len(set(map(repr, points))) == len(points) == 15
    trials = opened(search, project.folder).trials
    assert [(each.params, each.state) for each in trials] == [(each, TrialState.COMPLETE) for each in points]


def test_a_spent_budget_of_time_draws_no_more(project):
    assert len(drawn(project, "search", "minutes=1e-9")) == 1


def test_fitting_comes_before_the_first_draw_and_so_takes_none_of_the_minutes(project):
    keys = [key for key in project.keys if not key.startswith("model=")]
    with without_ray(), patch.object(prepare, "make_fitted", side_effect=KeyboardInterrupt):
        assert main(["run", "search", *keys, "minutes=1"]) == 1
    assert not list(project.workspace.glob("searches/*"))


def test_the_best_setting_has_the_best_validation_mean_and_all_its_seeds(project):
    plan = plan_of(project, "infill_schedule", "seeds=[0,1]")
    losses = {"0": [1.0, 3.0], "1": [1.8, 1.9], "0-1-2-2": [0.1, None]}
    results = [
        ended(plan.trial({"infill": infill}, seed), "finished" if loss else "failed", curve(9, loss, 9))
        for infill in losses
        for seed, loss in enumerate(losses[infill])
    ]
    assert summarise_so_far(Run(floors={"none": {}}), [plan], dict(results), 6).best == {"infill": "1"}


def test_a_baseline_is_in_optunas_study_but_never_its_best(project):
    search = Search(plan_of(project, "labeled_ratio", "space.labeled_ratio=[0,1]", "seeds=[0]"))
    play(search, lambda params: [0.1 if "variant" in params else 2 - params["labeled_ratio"]])
    study = opened(search, project.folder)
    assert [each.value for each in study.trials] == [2, 1, 0.1]
    assert study.best_params == {"labeled_ratio": 1}


def test_a_pruned_setting_gets_no_further_seed_and_stays_pruned_only_beside_its_rival(project):
    def search_of(rates, *others):
        space = [f"space.tau={rates}", "space.model=[glac,ssil]"]
        return Search(
            plan_of(project, "temperature", *space, "epochs=4", "seeds=[0,1]", "prune=true", *others)
        )

    def losses(params):  # all of ssil's are behind all of glac's
        return [(10 if params["model"] == "ssil" else 0) + params["tau"]] * 4

    search = search_of([1, 2, 3, 4])
    results = play(search, losses)
    pruned = [trial for trial, result in results if result.status == "pruned"]
    assert {trial.settings.model for trial in pruned} == {"glac", "ssil"}
    assert all(trial.params["tau"] > 1 and trial.settings.seed == 0 for trial in pruned)
    assert len(results) == 2 * 8 - len(pruned)
    stopped = opened(search, project.folder).get_trials(states=[TrialState.PRUNED])
    assert [list(each.intermediate_values) for each in stopped] == [[1, 2]] * len(pruned)

    trial = pruned[0]
    assert search_of([1, 2, 3, 4, 5]).pruned_history(trial) == curve(*losses(trial.params)[:2])
    assert search_of([trial.params["tau"], 9]).pruned_history(trial) is None
    assert search_of([1, 2, 3, 4], "prune=false").pruned_history(trial) is None


def test_a_trial_that_lost_to_a_leader_goes_on_once_that_leader_fails(project):
    search = Search(plan_of(project, "temperature", "space.tau=[1,2]", "epochs=4", "seeds=[0]", "prune=true"))
    leader, other = search.ask(), search.ask()
    assert search.report(leader, curve(1, 1))
    assert not search.report(other, curve(5, 5))
    search.tell(*ended(other, "pruned", search.pruned_history(other)))
    assert search.ask() is None
    search.tell(*ended(leader, "failed", curve(1, 1)))
    assert (search.ask(), search.pruned_history(other)) == (other, None)


def test_the_other_seeds_spend_none_of_the_budget_of_time(project, monkeypatch):
    clock = [1.0]
    monkeypatch.setattr("stepweave.studies.search.time", SimpleNamespace(monotonic=lambda: clock[0]))

    def a_minute_each(params):
        clock[0] += 60
        return [params["lr"]]

    def settings(minutes):
        search = Search(plan_of(project, "search", "trials=null", "prune=false", f"minutes={minutes}"))
        known = len(search.first_seeds)
        for _ in range(known):  # these are stored, and cost no time
            search.tell(*ended(search.ask(), "finished", curve(1), reused=True))
        play(search, a_minute_each)
        return len(search.first_seeds)

    assert (settings(3), settings(5)) == (3, 5)
