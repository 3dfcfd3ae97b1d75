"""The estimates, against scipy and by hand."""

import numpy as np
import pytest
from scipy import stats

from marl_robots.comparison.statistics import (
    interquartile_mean,
    probability_of_improvement,
    resampled,
)


def iqm(*strata, resamples=20_000):
    strata = [np.array(each, float) for each in strata]
    return interquartile_mean(strata, resampled(list(map(len, strata)), resamples))


def improvement(ours, theirs):
    sides = [[np.array(each, float) for each in side] for side in (ours, theirs)]
    shares = [resampled(list(map(len, side)), 20_000, seed) for seed, side in enumerate(sides)]
    return probability_of_improvement(*sides, *shares)


def scipy_interval(samples, statistic):
    """It resamples each sample on its own, which is to stratify."""
    options = {"n_resamples": 20_000, "method": "percentile", "rng": np.random.default_rng(5)}
    return tuple(stats.bootstrap(samples, statistic, **options).confidence_interval)


@pytest.mark.parametrize(("tasks", "runs"), [(1, 1), (1, 3), (1, 4), (1, 10), (3, 5), (2, 7)])
def test_the_iqm_is_scipys_trimmed_mean(tasks, runs):
    scores = np.random.default_rng(runs).lognormal(size=(tasks, runs))
    assert iqm(*scores, resamples=1).value == pytest.approx(stats.trim_mean(scores.ravel(), 0.25))


def test_a_task_with_more_runs_has_no_more_weight():
    # The middle half is the 4, with a weight of 1/4, and 10, 20 and 30, with 1/12 each.
    assert iqm([0, 4], [10, 20, 30, 40, 50, 60]).value == pytest.approx((4 + 20) / 2)


def test_the_interval_is_scipys_stratified_one():
    scores = np.random.default_rng(0).normal(size=(3, 8)) + np.array([[0], [1], [4]])
    expected = scipy_interval(
        scores, lambda *tasks, axis: stats.trim_mean(np.concatenate(tasks, axis), 0.25, axis)
    )
    assert iqm(*scores)[1:] == pytest.approx(expected, abs=0.02)


def test_differences_between_tasks_do_not_widen_the_interval():
    assert iqm([1, 1, 1], [9, 9, 9]) == pytest.approx((5, 5, 5))


def test_one_run_gives_no_interval():
    assert iqm([1, 2, 3], [2])[1:] == improvement([[1, 2]], [[1]])[1:] == (None, None)


def test_improvement_counts_ties_as_half_and_averages_over_tasks():
    # 1 wins none, 2 ties one and 3 wins two of the first task's six pairs. The second is all lost.
    assert improvement([[1, 2, 3], [0, 0]], [[2, 2.5], [1, 1]]).value == pytest.approx(2.5 / 12)


def test_improvement_is_mann_whitneys_u_with_scipys_interval():
    random = np.random.default_rng(1)
    ours, theirs = random.integers(2, 12, (2, 9)), random.integers(0, 10, (2, 6))

    def statistic(a, b, c, d, axis=0):
        pairs = ((a, c), (b, d))
        return sum(stats.mannwhitneyu(*x, axis=axis, method="asymptotic")[0] for x in pairs) / 108

    found = improvement(ours, theirs)
    assert found.value == pytest.approx(statistic(*ours, *theirs))
    assert found[1:] == pytest.approx(scipy_interval((*ours, *theirs), statistic), abs=0.015)
