"""The statistics of judging, against scipy and against their definitions."""

from itertools import permutations, product
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from stepweave.evaluation.preferences import OUTCOMES, agreement, longest_quarter, preference

quickly = settings(derandomize=True, deadline=None, max_examples=40)
votes = st.sampled_from(OUTCOMES)


@quickly
@given(st.lists(votes, min_size=1, max_size=40))
def test_one_judge_gives_wilsons_interval_and_the_exact_sign_test(choices):
    result = preference([[choice] for choice in choices])
    for outcome, share in result.shares.items():
        test = binomtest(choices.count(outcome), len(choices))
        expected = [test.statistic, *test.proportion_ci(method="wilson")]
        assert [share.value, share.low, share.high] == pytest.approx(100 * np.array(expected), abs=1e-9)
    won, lost = choices.count("first"), choices.count("second")
    tail = sum(comb(won + lost, k) for k in range(min(won, lost) + 1)) / 2 ** (won + lost)
    assert result.p == pytest.approx(min(1, 2 * tail))


@quickly
@given(st.lists(st.tuples(votes, st.integers(1, 9)), min_size=1, max_size=20))
def test_judges_who_repeat_each_other_add_no_evidence(pairs):
    assert preference([[choice] * judges for choice, judges in pairs]) == preference([[c] for c, _ in pairs])


def test_with_linked_votes_intervals_cover_and_equal_models_are_not_told_apart():
    random, results = np.random.default_rng(0), []
    for _ in range(300):
        leanings = random.dirichlet([0.4, 0.4, 0.2], size=30)  # each pair has its own, which its judges share
        results.append(preference([list(random.choice(OUTCOMES, 5, p=each)) for each in leanings]))
    assert np.mean([each.shares["first"].low <= 40 <= each.shares["first"].high for each in results]) >= 0.95
    assert np.mean([each.p < 0.05 for each in results]) <= 0.05


@quickly
@given(st.lists(st.lists(votes, min_size=1, max_size=4), min_size=1, max_size=8))
def test_alpha_follows_its_definition_by_coincidences(pairs):
    coincidences = np.zeros((3, 3))
    for each in pairs:
        for a, b in permutations(each, 2):
            coincidences[OUTCOMES.index(a), OUTCOMES.index(b)] += 1 / (len(each) - 1)
    result, n, totals = agreement(pairs), coincidences.sum(), coincidences.sum(0)
    if not n:
        assert result is None
        return
    observed, expected = n - coincidences.trace(), (n**2 - totals @ totals) / (n - 1)
    assert result.observed == pytest.approx(100 * coincidences.trace() / n)
    assert result.alpha == (pytest.approx(1 - observed / expected) if expected > 1e-9 else None)


@quickly
@given(st.lists(st.lists(votes, min_size=1, max_size=5), min_size=2, max_size=7))
def test_p_is_the_share_of_all_flips_of_whole_groups_that_lead_as_far(groups):
    numbers = [number for number, group in enumerate(groups) for _ in group]
    result = preference([[choice] for group in groups for choice in group], numbers)
    leads = np.array([group.count("first") - group.count("second") for group in groups])
    flips = np.array(list(product((1, -1), repeat=len(groups))))
    assert result.p == pytest.approx(np.mean(abs(flips @ leads) >= abs(leads.sum())))


def test_groups_that_lean_together_are_not_taken_for_a_difference():
    random, sizes = np.random.default_rng(0), [40, 20, 15, 10, 10, 5, 5, 5, 4, 3, 2, 1]
    groups, grouped, ungrouped = np.repeat(range(len(sizes)), sizes).tolist(), [], []
    for _ in range(200):
        leanings = random.dirichlet([1, 1, 0.5], size=len(sizes))
        pairs = [[OUTCOMES[at]] for at in random.multinomial(1, leanings[groups]).argmax(1)]
        grouped.append(preference(pairs, groups))
        ungrouped.append(preference(pairs))
    assert np.mean([each.shares["first"].low <= 40 <= each.shares["first"].high for each in grouped]) >= 0.93
    assert np.mean([each.p < 0.05 for each in grouped]) <= 0.06
    assert np.mean([each.p < 0.05 for each in ungrouped]) > 0.3
    assert preference(pairs, range(len(pairs))) == ungrouped[-1]
    assert preference([["first"]] * 20, [0] * 20).p == 1


def test_the_longest_quarter_goes_by_steps_and_then_words():
    assert longest_quarter({"a": (3, 90), "b": (5, 10), "c": (4, 30), "d": (4, 20), "e": (2, 99)}) == [
        "b",
        "c",
    ]
