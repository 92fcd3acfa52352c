import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hpc_coevo_analysis import statistics

LOW, HIGH = np.array([1.0, 2, 3]), np.array([4.0, 5, 6])
SAMPLE = st.lists(st.integers(0, 6), min_size=2, max_size=30).map(lambda xs: np.array(xs, float))


def test_rank_sum_by_hand():
    assert statistics.rank_sum_p(LOW, HIGH) == pytest.approx(2 / math.comb(6, 3))
    # Ranks 1, 3, 3 against 3, 5.5, 5.5: U = 1, and ties cut the variance from 5.25 to 4.5.
    z = (4.5 - 1 - 0.5) / math.sqrt(4.5)
    tied = np.array([1.0, 2, 2]), np.array([2.0, 3, 3])
    assert statistics.rank_sum_p(*tied) == pytest.approx(math.erfc(z / math.sqrt(2)))
    assert statistics.chance_lower(*tied) == pytest.approx(8 / 9)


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
