"""Which settings validation cannot tell from the best."""

from random import Random

import pytest
from scipy.stats import ttest_ind

from stepweave.evaluation.significance import p_higher
from stepweave.reports.comparison import Comparison
from stepweave.reports.terminal import settings_grid
from stepweave.runs.records import Run, TrialResult
from tests.reports.studies import with_best


def tied(figures, select="loss", key="lr", baseline=None):
    """`figures` holds each setting's validation figure by seed."""
    trials = [
        TrialResult({key: name}, seed, "", "finished", baseline=name == baseline, objective=figure)
        for name, by_seed in figures.items()
        for seed, figure in enumerate(by_seed)
    ]
    run = Run(
        **dict.fromkeys(("name", "run_id"), ""),
        **{name: {} for name in ("corpus", "settings", "floors", "versions")},
        **{name: [] for name in ("seeds", "samples", "notes")},
        space={key: list(figures)},
        select=select,
        best=None,
        trials=trials,
    )
    return [row.params[key] for row in Comparison.of(with_best(run)).tied_with_best]


def test_the_test_is_welchs():
    draw = Random(0)
    for sizes in [(2, 2), (3, 3), (2, 5)]:
        a, b = (
            [draw.gauss(0, spread) for _ in range(size)] for size, spread in zip(sizes, (1, 3), strict=True)
        )
        assert p_higher(a, b) == pytest.approx(ttest_ind(a, b, equal_var=False, alternative="greater").pvalue)


def test_settings_that_differ_by_less_than_their_seeds_are_tied():
    figures = {1: [0.74, 0.76, 0.75], 2: [0.75, 0.77, 0.755], 3: [1.20, 1.22, 1.21]}
    assert tied(figures) == [1, 2]
    assert tied(figures, select="rouge_l") == [3]
    assert tied(figures, baseline=2) == [1]


def test_one_seed_tells_nothing_apart_and_a_tree_loss_is_no_rival():
    assert tied({1: [0.7], 2: [5.0]}) == [1, 2]
    assert tied({"xe": [0.7], "tree_only": [0.1]}, key="model") == ["xe"]


def test_a_setting_that_is_as_good_as_any_is_seldom_left_out():
    draw = Random(0)
    studies = ({name: [draw.gauss(0, 1) for _ in range(3)] for name in range(9)} for _ in range(400))
    assert sum(0 not in tied(figures) for figures in studies) <= 0.05 * 400


def test_the_table_and_the_report_name_them(studies):
    trials = [
        studies.trial({"tau": tau}, seed, 0.5, objective=loss + seed / 100)
        for tau, loss in [(1, 1.0), (2, 1.001), (3, 9.0)]
        for seed in range(3)
    ]
    record = studies.record("temperature", {"tau": [1, 2, 3]}, trials, seeds=(0, 1, 2))
    assert [row[0] for row in settings_grid(Comparison.of(record))[1:4]] == [
        "* tau=1 (best)",
        "= tau=2 (tied)",
        "  tau=3",
    ]
    assert (
        "The best is statistically tied on validation with 1 other setting: τ = 2."
        in Comparison.of(record).choice
    )
