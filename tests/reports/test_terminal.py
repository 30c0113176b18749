"""The tables in the terminal."""

import subprocess
import sys
from dataclasses import replace
from statistics import fmean

import pytest
from rich.cells import cell_len

from stepweave.cli.outcome import print_comparison
from stepweave.evaluation.significance import estimate
from stepweave.reports.comparison import Comparison
from stepweave.reports.terminal import terminal_blocks
from stepweave.runs.records import FoldRecord


def tables_of(run, is_over=True):
    """Each by its rows' and its columns' names."""
    grids = (block for block in terminal_blocks(Comparison.of(run, is_over)) if not isinstance(block, str))
    return [
        {row[0].strip(): dict(zip(header[1:], row[1:], strict=True)) for row in rows}
        for header, *rows in grids
    ]


def with_margin(trials, metric):
    scores = [trial.scores["test"] for trial in trials]
    low, high = estimate(scores)[metric].interval
    return f"{fmean(each.values[metric] for each in scores):.2f} ±{(high - low) / 2:.1f}"


def test_means_holes_the_best_and_floors(studies):
    run = studies.temperature()
    [table] = tables_of(run)
    assert list(table)[:3] == ["tau=0.005", "= tau=0.05 (tied)", "* tau=0.5 (best)"]
    assert list(table)[-3:] == ["floor: nearest_photo", "floor: without_photos", "floor: chain"]
    assert (table["tau=0.005"]["bleu4"], table["= tau=0.05 (tied)"]["seeds"]) == ("failed", "1 of 2")
    assert table["floor: chain"]["bleu4"] == "-"
    assert table["= tau=anneal (tied)"]["bleu4"] == with_margin(run.trials[-2:], "bleu4")


def test_pruned_settings_are_left_out(studies):
    run = studies.search()
    [table] = tables_of(run)
    assert sum("lr=" in name for name in table) == sum(trial.status == "finished" for trial in run.trials)


@pytest.mark.parametrize("seeds", [[0], [0, 1, 2]])
def test_one_setting_shows_its_main_scores_and_each_hidden_photo(studies, seeds):
    trials = [studies.trial({}, seed, 0.7, hidden=[0.1, 0.2]) for seed in seeds]
    scores, hidden = tables_of(studies.record("train", {}, trials, seeds))
    assert list(scores) == ["test", "floor: random_text", "floor: nearest_photo", "floor: without_photos"]
    assert list(scores["test"]) == ["bleu4", "cider"]
    assert with_margin(trials, "cider").startswith(scores["test"]["cider"])
    assert ("±" in scores["test"]["cider"]) == (len(seeds) > 1)
    mean = fmean(trial.scores["test_hide_1"].values["bleu4"] for trial in trials)
    assert hidden["1"]["bleu4"].startswith(f"{mean:.2f}")


def test_a_running_study_has_its_finished_settings_and_no_verdict(studies):
    trials = [studies.trial({"tau": tau}, 0, 0.7) for tau in (0.5, 5.0)]
    trials[1] = replace(trials[1], status="running", scores={})
    run = studies.record("tau", {"tau": [0.5, 5.0]}, trials, floors={})
    [table] = tables_of(run, is_over=False)
    assert {name: cells["seeds"] for name, cells in table.items()} == {"* tau=0.5 (best)": "1 of 2"}
    assert Comparison.of(run, is_over=False).verdict == []
    assert tables_of(replace(run, trials=[], best=None), is_over=False) == [{}]


def test_folds_that_are_not_yet_pooled_are_rows_without_test_scores(studies):
    trials = [studies.trial({"tau": 0.5}, 0, 0.7, fold=fold) for fold in (0, 1)]
    run = studies.record("tau", {"tau": [0.5]}, trials, [0], floors={}, folds=[FoldRecord(0, {})] * 2)
    [table] = tables_of(run, is_over=False)
    assert {name: list(cells) for name, cells in table.items()} == {
        f"tau=0.5 fold={fold}": ["seeds", "val loss"] for fold in (0, 1)
    }


@pytest.mark.parametrize(
    "shape", ["labeled_ratio", "lambda_grid", "ablation", "search", "awkward", "all_failed"]
)
def test_it_fits_a_terminal(studies, shape, capsys):
    comparison = Comparison.of(getattr(studies, shape)())
    print_comparison(comparison)
    header, _, *lines = capsys.readouterr().out.partition("\n\n")[0].splitlines()
    assert "synthetic" in header
    assert sum("floor: " not in line for line in lines) == len(comparison.rows)
    assert max(map(cell_len, lines)) < 100


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        (["terminal", "descriptions", "folder", "combining"], {"matplotlib", "scipy"}),
        (["contents"], {"matplotlib.pyplot", "torch", "ray", "mlflow"}),
    ],
)
def test_imports_stay_light(modules, unwanted):
    code = f"import sys, {', '.join(f'stepweave.reports.{each}' for each in modules)}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not unwanted & set(loaded.split())
