"""Tests, effect sizes and intervals. NaN stands for what the data cannot tell."""

import functools
import math
import warnings
from collections.abc import Sequence

import numpy as np
from scipy import stats

from hpc_coevo_analysis.study import Array

_RESAMPLES = 2000  # of a bootstrap; enough for the ends of a 95% interval
_MOST_EXACT_PAIRS = 2500  # 50 against 50 trials; the time of the exact test grows as its square


def rank_sum_p(a: Array, b: Array) -> float:
    """Wilcoxon's two-sided rank-sum test of two samples.

    It is exact, with ties or without, if len(a) * len(b) is at most 2,500: twice the smaller tail
    of the rank sum, among all ways to split the values into samples of these sizes. For larger
    samples it is `scipy.stats.mannwhitneyu`, which corrects its normal approximation for ties.
    """
    smaller, larger = sorted([a, b], key=len)
    pooled = np.concatenate([smaller, larger])
    if not _varies(pooled):
        return 1.0
    if len(a) * len(b) > _MOST_EXACT_PAIRS:
        return float(stats.mannwhitneyu(a, b).pvalue)
    # Tied values share their mean rank, which may end in a half. Doubled, all ranks are whole.
    ranks = (2 * stats.rankdata(pooled)).astype(int)
    observed = ranks[: len(smaller)].sum()
    ways = _ways_to_each_sum(tuple(sorted(ranks.tolist())), len(smaller))
    smaller_tail = min(ways[: observed + 1].sum(), ways[observed:].sum())
    return min(1.0, float(2 * smaller_tail / ways.sum()))


@functools.lru_cache(maxsize=16)  # samples without ties all have the same ranks
def _ways_to_each_sum(ranks: tuple[int, ...], size: int) -> Array:
    """Entry s is the number of ways to choose `size` of the ascending `ranks` with a sum of s.

    This is the shift algorithm of Streitberg and Roehmel.
    """
    ways = np.zeros((size + 1, sum(ranks[-size:]) + 1))  # by how many are chosen, and their sum
    ways[0, 0] = 1
    for seen, rank in enumerate(ranks):
        # Any earlier choice can take this rank too. Only those that can still reach `size` matter.
        fewest = max(0, size - (len(ranks) - seen))
        most = min(seen, size - 1)
        low, high = sum(ranks[:fewest]), sum(ranks[seen - most : seen]) + 1
        earlier = ways[fewest : most + 1, low:high].copy()
        ways[fewest + 1 : most + 2, low + rank : high + rank] += earlier
    return np.array(ways[size])


def chance_lower(a: Array, b: Array) -> float:
    """Vargha and Delaney's A: how often a value of `a` is below one of `b`, ties counting half."""
    ranks_of_b = stats.rankdata(np.concatenate([a, b]))[len(a) :]
    return float((ranks_of_b.mean() - (len(b) + 1) / 2) / len(a))


def _varies(sample: Array) -> bool:
    return bool(sample.min() < sample.max())


def welch_p(a: Array, b: Array) -> float:
    """Welch's two-sided t-test, which does not assume equal variances."""
    if min(len(a), len(b)) < 2 or not (_varies(a) or _varies(b)):
        return math.nan
    with warnings.catch_warnings(action="ignore"):
        return float(stats.ttest_ind(a, b, equal_var=False).pvalue)


def anova(samples: Sequence[Array]) -> tuple[float, float]:
    """One-way ANOVA's F and p."""
    if len(samples) < 2 or not any(map(_varies, samples)):
        return math.nan, math.nan
    with warnings.catch_warnings(action="ignore"):
        result = stats.f_oneway(*samples)
    return float(result.statistic), float(result.pvalue)


def bonferroni(p: float, tests: int) -> float:
    """A p-value, corrected for being one of `tests`."""
    return float(np.minimum(p * tests, 1))


def _resampled(count: int) -> Array:
    """Indices of shape (resamples, count). They are seeded, so that a report can be repeated."""
    return np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))


def _interval(estimates: Array) -> tuple[float, float]:
    low, high = np.quantile(estimates, [0.025, 0.975], method="inverted_cdf")
    return float(low), float(high)


def median_interval(values: Array) -> tuple[float, float]:
    """The 95% percentile bootstrap interval."""
    if len(values) < 2:
        return math.nan, math.nan
    return _interval(np.median(values[_resampled(len(values))], axis=1))


def expected_running_time(evaluations: Array, solved: Array) -> Array:
    """All evaluations spent, those of failed trials included, for each success."""
    with np.errstate(divide="ignore"):
        return np.asarray(evaluations.sum(axis=-1) / solved.sum(axis=-1))


def running_time_interval(evaluations: Array, solved: Array) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of the expected running time."""
    if len(solved) < 2:
        return math.nan, math.nan
    trials = _resampled(len(solved))
    return _interval(expected_running_time(evaluations[trials], solved[trials]))
