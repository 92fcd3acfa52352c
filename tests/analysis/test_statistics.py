import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hpc_coevo_analysis import statistics

LOW, HIGH = np.array([1.0, 2, 3]), np.array([4.0, 5, 6])
FEW = st.lists(st.sampled_from([0.0, 1, 2, 3, np.inf]), min_size=1, max_size=7)
SAMPLE = st.lists(st.integers(0, 6), min_size=2, max_size=30).map(lambda xs: np.array(xs, float))


def test_rank_sum_by_hand():
    assert statistics.rank_sum_p(LOW, HIGH) == pytest.approx(2 / math.comb(6, 3))
    assert statistics.rank_sum_p(np.ones(3), np.full(3, 2.0)) == pytest.approx(0.1)
    # Of the 20 ways to choose three of the ranks 1, 3, 3, 3, 5.5 and 5.5, three sum to 7.
    tied = np.array([1.0, 2, 2]), np.array([2.0, 3, 3])
    assert statistics.rank_sum_p(*tied) == pytest.approx(2 * 3 / 20)
    assert statistics.chance_lower(*tied) == pytest.approx(8 / 9)


@given(FEW, FEW)
def test_rank_sum_agrees_with_trying_every_split(a, b):
    ranks = stats.rankdata(a + b)
    sums = np.array([sum(chosen) for chosen in itertools.combinations(ranks, len(a))])
    observed = ranks[: len(a)].sum()
    expected = min(1, 2 * np.mean(sums <= observed), 2 * np.mean(sums >= observed))
    assert statistics.rank_sum_p(np.array(a), np.array(b)) == pytest.approx(expected)


@pytest.mark.parametrize(("m", "n"), [(30, 30), (50, 50), (5, 500)])
def test_rank_sum_is_exact_up_to_its_limit(m, n):
    rng = np.random.default_rng(0)
    a, b = rng.normal(1, size=m), rng.normal(size=n)
    theirs = stats.mannwhitneyu(a, b, method="exact").pvalue
    assert statistics.rank_sum_p(a, b) == pytest.approx(theirs, rel=1e-9, abs=0)
    # With only two values, the rank sum counts the ones, which is hypergeometric.
    a, b = a > 0, b > 0
    tail = stats.hypergeom.sf(a.sum() - 1, m + n, a.sum() + b.sum(), m)
    assert statistics.rank_sum_p(a * 1.0, b * 1.0) == pytest.approx(2 * tail, rel=1e-9, abs=0)


def test_rank_sum_of_larger_samples_is_scipys_approximation():
    a, b = np.random.default_rng(0).integers(5, size=(2, 51))
    assert statistics.rank_sum_p(a, b) == stats.mannwhitneyu(a, b, method="asymptotic").pvalue


def test_anova_and_t_test_by_hand():
    f, p = statistics.anova([LOW, HIGH])
    assert f == pytest.approx(13.5)
    assert statistics.welch_p(LOW, HIGH) == pytest.approx(p) == pytest.approx(0.021312, abs=1e-6)
    assert (statistics.bonferroni(0.02, 3), statistics.bonferroni(0.5, 3)) == (0.06, 1)


def test_groups_in_which_every_trial_failed():
    failed, budget = np.full(5, np.inf), np.full(5, 100.0)
    assert statistics.rank_sum_p(failed, failed) == 1
    assert statistics.chance_lower(LOW, failed) == 1
    assert np.isnan([statistics.welch_p(budget, budget), *statistics.anova([budget, budget])]).all()
    assert statistics.expected_running_time(budget, np.zeros(5)) == np.inf
    assert statistics.running_time_interval(budget, np.zeros(5)) == (np.inf, np.inf)


def test_running_time_counts_failed_trials():
    assert statistics.expected_running_time(np.array([10.0, 30, 100]), np.array([1, 1, 0])) == 70


@given(SAMPLE, SAMPLE)
def test_the_effect_size_is_scipys_u(a, b):
    assert statistics.chance_lower(a, b) == pytest.approx(
        stats.mannwhitneyu(b, a).statistic / len(a) / len(b)
    )


def test_the_interval_agrees_with_scipys():
    values = np.random.default_rng(0).normal(size=200)
    theirs = stats.bootstrap([values], np.median, method="percentile", rng=0).confidence_interval
    np.testing.assert_allclose(statistics.median_interval(values), theirs, atol=0.03)
