"""Every output gives the same answer, and it is about the main scores."""

import re
from dataclasses import replace

import numpy as np
import pytest

from stepweave.cli.outcome import print_comparison
from stepweave.evaluation import significance
from stepweave.evaluation.predictions import Prediction
from stepweave.evaluation.scores import Measure, Scores
from stepweave.evaluation.scoring import score_predictions
from stepweave.reports.combining import combine
from stepweave.reports.comparison import Comparison
from stepweave.reports.descriptions import describe
from stepweave.reports.exhibits.score_tables import opening_table
from stepweave.reports.folder import write_report
from stepweave.reports.terminal import terminal_blocks
from stepweave.runs.records import FoldRecord
from stepweave.storage import DiskLocation
from tests.reports.studies import OPTIONS, failed
from tests.reports.test_formats import Page, read_csv

MAIN = ["bleu4", "cider", "tree_steps"]


def test_the_verdict_is_one_sentence_everywhere(studies, report, capsys):
    comparison, folder = Comparison.of(studies.temperature()), report("temperature")
    sentence = comparison.verdict[0]
    print_comparison(comparison)
    assert "3 main scores" in sentence
    assert sentence in capsys.readouterr().out.splitlines()
    assert sentence in Page((folder / "report.html").read_text()).texts
    for text in (
        describe(comparison),
        (folder / "report.md").read_text(),
        (folder / "report.tex").read_text(),
    ):
        assert sentence in text


def test_a_lead_that_only_an_uncorrected_test_finds_is_no_win_anywhere(studies, report):
    run = studies.temperature()
    comparison = Comparison.of(run)
    best = [trial.scores["test"] for trial in run.trials if trial.params == run.best]
    p_values = [
        max(
            significance.compare([floor["test"]], best)[metric].p
            for floor in run.floors.values()
            if metric in floor["test"].values
        )
        for metric in MAIN
    ]
    assert [p < 0.05 for p in p_values] == [True, False, False]
    assert min(significance.holm(p_values)) > 0.05

    assert "has not beaten the floors on any" in comparison.verdict[0]
    lines = read_csv(report("temperature") / "means.csv")
    beats = {line["metric"]: line["beats_floors"] for line in lines if line["best"] == "True"}
    assert [beats[metric] for metric in MAIN] == ["False"] * 3
    [line] = (line for line in opening_table(comparison).rows if "nearest_photo" in line.label)
    assert [cell.style for cell in line.cells] == [""] * 3


def test_a_win_on_another_score_is_no_verdict(studies):
    good, poor = studies.score(0.9), studies.score(0.3)
    scores = good.without(MAIN).without(["bleu1", "bleu2", "bleu3"]).with_those_of(poor.only(MAIN))
    comparison = Comparison.of(
        studies.record("train", {}, [studies.trial({}, 0, 0.5, scores={"test": scores})], [0])
    )
    assert comparison.against_floors(comparison.headline, "test")["rouge_l"].beats_floors
    assert comparison.verdict[0] == "The model has not beaten the floors on any of the 2 main scores."


@pytest.mark.parametrize(("stutterer", "style"), [(0, "behind"), (1, "ahead")])
def test_more_repetition_is_no_lead_and_a_length_is_neither(studies, stutterer, style):
    texts = [
        Prediction(each.id, tuple(step.text for step in each.steps * 3), None) for each in studies.procedures
    ]
    trials = [studies.trial({"lr": lr}, 0, 0.6, objective=lr) for lr in (0.1, 0.2)]
    trials[stutterer].scores["test"] = score_predictions(texts, studies.procedures, OPTIONS)
    run = studies.record("lr", {"lr": [0.1, 0.2]}, trials, [0])
    _, next_best, *floors = opening_table(Comparison.of(run), ["repetition", "length"]).rows
    assert [cell.style for cell in next_best.cells] == [style, ""]
    assert {cell.style for line in floors for cell in line.cells} == {""}


@pytest.mark.parametrize(
    ("picks", "rivals"), [((0.1, 0.1), ["lr = 0.2"]), ((0.1, 0.2), ["lr = 0.1", "lr = 0.2"])]
)
def test_the_best_of_each_fold_is_not_held_against_itself(studies, picks, rivals):
    pooled = [studies.trial({"lr": lr}, 0, skill, run_id="") for lr, skill in ((0.1, 0.7), (0.2, 0.5))]
    folds = [FoldRecord(fold, {"test": 8}, {"lr": lr}) for fold, lr in enumerate(picks)]
    trials = [replace(each, fold=fold) for each in pooled for fold in (0, 1)]
    chosen = [replace(pooled[0], params={})]
    run = studies.record(
        "lr", {"lr": [0.1, 0.2]}, trials, [0], folds=folds, pooled=pooled, best_per_fold=chosen
    )
    labels = [line.label for line in opening_table(Comparison.of(run)).rows if "floor" not in line.label]
    assert labels == ["best of each fold", *(f"lead over {name}" for name in rivals)]


def test_the_best_is_the_runs_and_the_next_best_has_all_its_seeds(studies):
    losses = {0.1: [1.0], 0.2: [2.0, 2.0], 0.3: [3.0, 3.0]}
    trials = [
        studies.trial({"lr": lr}, seed, 0.5, objective=loss)
        for lr, by_seed in losses.items()
        for seed, loss in enumerate(by_seed)
    ]
    comparison = Comparison.of(studies.record("lr", {"lr": list(losses)}, trials))
    assert (comparison.best.name, comparison.rivals[0].name) == ("lr = 0.2", "lr = 0.3")


def test_a_run_narrowed_to_one_seed_shows_that_seed_and_says_so(studies, tmp_path):
    run = studies.temperature()
    [trial] = (each for each in run.trials if (each.params, each.seed) == ({"tau": 5.0}, 1))
    page, *_ = write_report(
        combine([(replace(run, trials=[trial], seeds=[1]), "seed 1")], "key"), DiskLocation(tmp_path)
    )
    [line] = (
        each for each in read_csv(tmp_path / "means.csv") if each["metric"] == "bleu4" and each["seeds"]
    )
    assert line["setting"].endswith("τ = 5, seed 1")
    assert (float(line["mean"]), line["seeds"], line["best"]) == (
        trial.scores["test"].values["bleu4"],
        "1",
        "False",
    )
    assert (
        run.samples[0].generated[0] not in Page(page.path.read_text()).texts
    )  # which the best setting wrote


def test_the_first_seeds_texts_do_not_pass_for_another_seeds(studies):
    run = studies.temperature()
    trials = [each for each in run.trials if (each.params, each.seed) == (run.best, 1)]
    [sample, *_] = combine([(replace(run, trials=trials, seeds=[1]), "seed 1")], "key").run.samples
    assert sample.beside == {"temperature, Images2seq, τ = 0.5": run.samples[0].generated}


def test_nothing_is_resampled_twice(studies, tmp_path, monkeypatch):
    calls = []

    def counted(function):
        def counting(*sides, **options):
            calls.append(tuple(id(each) for side in sides for each in side if not isinstance(each, str)))
            return function(*sides, **options)

        return counting

    for name in ("compare", "estimate"):
        monkeypatch.setattr(significance, name, counted(getattr(significance, name)))
    comparison = Comparison.of(studies.temperature())
    write_report(comparison, DiskLocation(tmp_path))
    describe(comparison)
    list(terminal_blocks(comparison))
    assert 0 < len(calls) == len(set(calls))


def test_a_row_is_held_against_the_without_photos_that_reads_what_it_reads(studies):
    def system(name, skill_of_its_floor):
        run = studies.record(name, {}, [studies.trial({}, 0, 0.8)], [0], run_id=name * 32, is_named=True)
        floor = {"test": studies.score(skill_of_its_floor, 99)}
        return replace(run, floors=run.floors | {"without_photos": floor}), ""

    comparison = combine([system("a", 0.2), system("b", 0.95)], "key")
    a, b = (comparison.against_floors(row, "test")["bleu4"] for row in comparison.rows)
    assert (a.beats_floors, b.beats_floors, b.floor.name) == (True, False, "without_photos, of b")


def test_several_runs_are_tested_against_the_first_row_that_finished(studies):
    trials = [failed(studies.trial({"lr": 1}, 0, 0.5)), studies.trial({"lr": 2}, 0, 0.5)]
    study = studies.record("lr", {"lr": [1, 2]}, trials, [0])
    other = studies.record("b", {}, [studies.trial({}, 0, 0.8)], [0], run_id="b" * 32, is_named=True)
    comparison = combine([(study, ""), (other, "")], "key")
    _, first, last = comparison.rows
    assert comparison.contrast == (last, first)
    assert {row for row, _ in comparison.tables[0].leads} == {last}


def test_a_run_that_was_stored_without_that_floor_says_so(studies):
    run = studies.temperature()
    older = replace(run, floors={name: each for name, each in run.floors.items() if name != "without_photos"})
    assert ["stored without" in " ".join(Comparison.of(each).verdict) for each in (run, older)] == [
        False,
        True,
    ]


def test_links_are_no_main_score_where_the_true_trees_are_chains(studies):
    run = studies.temperature()
    perfect = {"test": studies.score(1, text=False, tree=True)}
    assert Comparison.of(replace(run, floors=run.floors | {"chain": perfect})).main == ["bleu4", "cider"]


def test_every_caption_says_what_leaking_splits_share(studies, tmp_path, capsys):
    shared, run = "The splits share 3 groups.", studies.temperature()
    run = replace(run, corpus=run.corpus | {"shared": shared}, notes=[shared])
    write_report(comparison := Comparison.of(run), DiskLocation(tmp_path))
    captions = re.findall("<figcaption>(.*?)</figcaption>", (tmp_path / "report.html").read_text(), re.DOTALL)
    latex = [line for file in tmp_path.glob("*.tex") for line in file.read_text().splitlines()]
    captions += [line for line in latex if line.startswith("\\caption{")]
    assert len(captions) > 12
    assert all(shared in caption for caption in captions)
    assert not any(shared in line for line in latex if line.startswith("%"))
    exhibits = len(list(tmp_path.glob("table-*.tex"))) + len(list(tmp_path.glob("figure-*.svg")))
    assert (tmp_path / "report.md").read_text().count(shared) == exhibits + 1
    print_comparison(comparison)
    assert shared in " ".join(capsys.readouterr().out.split())
    assert shared in describe(comparison)
    assert combine([(studies.temperature(), ""), (run, "")], "key").run.corpus["shared"] == shared


@pytest.mark.parametrize(("lead", "wins"), [(1, False), (2.02, False), (4, True)])
def test_a_sure_but_slight_lead_over_without_photos_on_meaning_is_no_win(studies, lead, wins):
    def ranks(values):
        table = np.column_stack([values, np.ones(len(values))])
        return {"test": Scores.of({"meaning": Measure(table)}, ["meaning"], map(str, range(len(values))), {})}

    blind, noise = np.linspace(60, 90, 200), np.resize([-0.5, 0.5], 200)
    trial = studies.trial({}, 0, 0.5, scores=ranks(blind + lead + noise))
    comparison = Comparison.of(
        studies.record("train", {}, [trial], [0], floors={"without_photos": ranks(blind)})
    )
    assert ("beats every floor" in comparison.verdict[0], "than 2 points" in comparison.verdict[-1]) == (
        wins,
        not wins,
    )
    assert opening_table(comparison).rows[1].cells[0].style == ("ahead" if wins else "")
