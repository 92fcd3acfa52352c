"""Tests, effect sizes and intervals. NaN stands for what the data cannot tell."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
from scipy import stats

from hpc_coevo_analysis.loading import Array

_RESAMPLES = 2000


def rank_sum_p(a: Array, b: Array) -> float:
    """Wilcoxon's two-sided rank-sum test: exact for small samples, and corrected for ties."""
    if not _varies(np.concatenate([a, b])):
        return 1.0
    return float(stats.mannwhitneyu(a, b).pvalue)


def chance_lower(a: Array, b: Array) -> float:
    """Vargha and Delaney's A: how often a value of `a` is below one of `b`, ties counting half."""
    ranks = stats.rankdata(np.concatenate([a, b]))[len(a) :]
    return float((ranks.mean() - (len(b) + 1) / 2) / len(a))


def _varies(sample: Array) -> bool:
    return bool(sample.min() < sample.max())


def welch_p(a: Array, b: Array) -> float:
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
    return float(np.minimum(p * tests, 1))


def _resampled(count: int) -> Array:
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
    if len(solved) < 2:
        return math.nan, math.nan
    trials = _resampled(len(solved))
    return _interval(expected_running_time(evaluations[trials], solved[trials]))
