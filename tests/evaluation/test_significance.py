import numpy as np
import pytest
from scipy import stats

from stepweave.errors import InputError
from stepweave.evaluation.predictions import Prediction
from stepweave.evaluation.scores import Measure, Scores
from stepweave.evaluation.scoring import ScoreOptions, score_predictions
from stepweave.evaluation.significance import compare, estimate, holm
from tests.evaluation.samples import procedure, random_texts
from tests.evaluation.simulation import (
    NOISES,
    rejection_rate,
    rejection_rate_with_groups,
    run_scoring,
    simulate,
    simulate_groups,
)


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.mark.parametrize(
    ("seeds", "noise", "studies"),
    [
        *((5, noise, 400) for noise in NOISES),
        (3, "seeds", 400),
        (2, "seeds", 400),
        (2, "both", 400),
        (1, "procedures", 2000),
    ],
)
def test_a_true_null_is_rejected_at_most_about_one_time_in_twenty(seeds, noise, studies):
    standard_error = np.sqrt(0.05 * 0.95 / studies)

    assert rejection_rate(seeds, noise, studies=studies) <= 0.05 + 2 * standard_error


@pytest.mark.parametrize(
    ("seeds", "noise", "difference"),
    [(5, "seeds", 3), (3, "seeds", 6), (2, "seeds", 20), (1, "procedures", 4)],
)
def test_a_real_difference_is_found(seeds, noise, difference):
    assert rejection_rate(seeds, noise, difference, studies=100) >= 0.9


def test_with_one_seed_it_is_the_paired_t_test(random):
    a = random.normal(40, 10, 30)
    b = a + random.normal(1, 3, 30)
    expected = stats.ttest_rel(b, a)

    found = compare([run_scoring(a)], [run_scoring(b)], samples=100_000)["rouge_l"]

    assert found.delta == pytest.approx((b - a).mean())
    assert found.p == pytest.approx(expected.pvalue, rel=0.05)
    assert found.interval == pytest.approx(expected.confidence_interval(), abs=0.01)


def test_with_seed_noise_alone_it_is_welchs_test():
    a, b = [30.0, 31.5, 29.0], [33.0, 36.0, 31.0, 35.5, 34.0]
    expected = stats.ttest_ind(b, a, equal_var=False)
    runs_a, runs_b = ([run_scoring([value] * 8) for value in side] for side in (a, b))

    found = compare(runs_a, runs_b)["rouge_l"]

    assert (found.p, *found.interval) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval()), rel=1e-4
    )
    assert found.seeds == (3, 5)
    assert estimate(runs_a)["rouge_l"].interval == pytest.approx(
        stats.ttest_1samp(a, 0).confidence_interval()
    )


@pytest.mark.parametrize("seeds", [1, 3])
def test_identical_runs_do_not_differ(random, seeds):
    runs, _ = simulate(random, seeds, "both")

    found = compare(runs, runs[::-1])["rouge_l"]

    assert (found.delta, found.p) == (0, 1)


def test_the_interval_excludes_zero_exactly_when_p_is_below_five_percent(random):
    tests = [compare(*simulate(random, 3, "both", 3), samples=200)["rouge_l"] for _ in range(100)]

    assert [test.p < 0.05 for test in tests] == [
        not test.interval[0] <= 0 <= test.interval[1] for test in tests
    ]
    assert 10 < sum(test.p < 0.05 for test in tests) < 90


def test_the_interval_of_bleu_is_that_of_rescoring_each_resample(random):
    hypotheses, references = random_texts(0, units=60, longest=12)

    def scored(rows):
        predictions = [Prediction(str(i), (hypotheses[row],), None) for i, row in enumerate(rows)]
        procedures = [procedure(str(i), references[row][0]) for i, row in enumerate(rows)]
        return score_predictions(predictions, procedures, ScoreOptions("whitespace", metrics=("bleu2",)))

    rescored = [scored(random.integers(60, size=60)).values["bleu2"] for _ in range(300)]
    low, high = estimate([scored(range(60))])["bleu2"].interval

    assert high - low == pytest.approx(2 * 2 * np.std(rescored), rel=0.12)


def test_units_are_paired_by_name_and_must_be_the_same(random):
    points, names = random.normal(40, 10, 9), list("abcdefghi")
    run = run_scoring(points, names)

    assert compare([run], [run_scoring(points[::-1] + 1, names[::-1])])["rouge_l"].interval == pytest.approx(
        (1, 1), abs=1e-3
    )
    with pytest.raises(InputError, match=r"different procedures.*'a'"):
        compare([run], [run_scoring(points[1:], names[1:])])
    with pytest.raises(InputError, match="at least one"):
        compare([run], [])


def test_a_metric_is_compared_only_if_every_run_has_it_under_one_signature():
    run = run_scoring([1, 2, 3])

    assert compare([run], [run, run_scoring([1, 2, 3], signature="other")]) == {}
    assert compare([run], [run_scoring([1, 2, 3], metric="cider")]) == {}
    assert compare([run], [run], metrics=["cider"]) == {}


def test_a_tree_score_is_as_unsure_as_its_few_trees():
    def run(*trees):
        table = np.array([*trees, *[(0, 0)] * 200])
        return Scores.of({"tree_steps": Measure(table)}, ["tree_steps"], map(str, range(len(table))), {})

    assert compare([run((1, 10), (2, 10))], [run((5, 10), (4, 10))])["tree_steps"].p > 0.2
    assert estimate([run((1, 10))]) == {}


def test_twenty_thousand_units_are_resampled_in_blocks(random):
    points = random.normal(40, 10, 20_000)

    low, high = estimate([run_scoring(points)], samples=1000)["rouge_l"].interval

    assert high - low == pytest.approx(2 * 1.96 * stats.sem(points), rel=0.1)


def test_holm():
    # Sorted: 0.005 × 4, 0.01 × 3, 0.03 × 2, and 0.04 × 1, which may not fall below the one before.
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert (holm([0.6, 0.9]), holm([])) == ([1, 1], [])


@pytest.mark.parametrize(("groups", "sizes"), [(10, "equal"), (10, "unequal"), (30, "unequal")])
def test_with_group_effects_a_true_null_is_rejected_one_time_in_twenty(groups, sizes):
    assert rejection_rate_with_groups(1, groups, sizes, of_group=3, studies=600) < 0.07
    assert rejection_rate_with_groups(1, groups, sizes, of_group=3, studies=50, knows_groups=False) > 0.25


def test_with_equal_groups_it_is_the_t_test_on_their_means(random):
    a, b = simulate_groups(random, 1, 12, "equal", of_group=2, difference=1)
    means = [100 * side[0].statistics["rouge_l"][:, 0].reshape(12, -1).mean(axis=1) for side in (a, b)]
    assert compare(a, b)["rouge_l"].p == pytest.approx(stats.ttest_rel(*means).pvalue)


def test_the_same_models_are_paired_by_seed_too(random):
    points = random.normal(40, 10, (3, 1)) + random.normal(0, 1, (3, 50))
    a, b = ([run_scoring(row + gain + random.normal(0, 0.1, 50)) for row in points] for gain in (0, 1))
    assert compare(a, b, same_models=True)["rouge_l"].p < 0.01 < 0.5 < compare(a, b)["rouge_l"].p


def test_two_bleu_scores_without_a_common_ngram_never_differ():
    truths = [procedure(f"p{at}", "sand the oak plank well") for at in range(30)]
    a, b = (
        score_predictions(
            [Prediction(each.id, (text,)) for each in truths],
            truths,
            ScoreOptions(metrics=("bleu1", "bleu4")),
        )
        for text in ("sand a b c d", "sand the x plank y")
    )
    found = compare([a], [b])
    assert 0 < found["bleu4"].delta < 0.01
    assert (found["bleu4"].p, found["bleu1"].p < 0.05) == (1, True)
