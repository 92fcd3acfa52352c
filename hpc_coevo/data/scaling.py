"""Scaling the user's data to [0, 1], by a range that a few wild values cannot stretch."""

from typing import NamedTuple

import numpy as np

from hpc_coevo.arrays import Array, Doubles, Indices, ceil_div
from hpc_coevo.data.dataset import flat_blocks

_SAMPLE_VALUES = 2**20  # of the training rows, from which the usual ranges are estimated
_LEAST_SAMPLE_ROWS = 200  # however wide the rows are
_LEAST_ROWS = 20  # fewer training rows do not show what is usual
_TAIL = 0.02  # the share of values at each end of a column that is outside its usual range
_WILD = 10  # usual ranges away from that range
_LEAST_SPAN = 0.1  # data in [0, 1] is scaled all the same if no column varies this much
_LEAST_SMOOTH_COLUMNS = 16  # fewer are more likely a table's columns than points of a curve
_ROUGHNESS = 0.5  # squared steps between columns, over the variance; unrelated columns give 2
_LEAP = 0.5  # a step of this share of the largest deviation starts another quantity


class Scaling(NamedTuple):
    """A network sees `(row - offset) / scale`, where both have one value for each column."""

    offset: Doubles
    scale: Doubles
    units: str  # of the scaled values, in words


def _sample(table: Array, rows: Indices) -> Doubles:
    """Evenly spaced ones of those rows, flattened."""
    count = max(_SAMPLE_VALUES // table[0].size, _LEAST_SAMPLE_ROWS)
    chosen = rows[:: ceil_div(len(rows), count)]
    return table[chosen].reshape(len(chosen), -1).astype(np.float64)


def _is_smooth(sample: Doubles) -> bool:
    """Whether the rows are curves, such as fields or spectra, with neighbouring values alike."""
    deviations = sample.std(axis=0)
    if len(deviations) < _LEAST_SMOOTH_COLUMNS:
        return False
    squared_steps = np.mean(np.diff(sample) ** 2)
    is_one_quantity = abs(np.diff(deviations)).max() <= _LEAP * deviations.max()
    return bool(is_one_quantity and squared_steps < _ROUGHNESS * np.mean(deviations**2))


def _share_a_scale(low: Doubles, high: Doubles, sample: Doubles) -> bool:
    """Whether the columns hold one quantity. Stretching a quiet one would only magnify noise."""
    like_pixels = 2 * np.median(high - low) >= high.max() - low.min()
    return bool(like_pixels) or _is_smooth(sample)


def find_wild_rows(tables: list[Array], train: Indices) -> Indices:
    """The rows with a value far outside what is usual in training, such as a code of -9999.

    Args:
        tables: the user's tables; rows are numbered as if they were laid end to end.
        train: the training rows, which are all in the first table.
    """
    if len(train) < _LEAST_ROWS:
        return np.empty(0, np.int64)
    sample = _sample(tables[0], train)
    trimmed = max(1, round(_TAIL * len(sample)))
    low, high = np.sort(sample, axis=0)[[trimmed, -1 - trimmed]]
    if _share_a_scale(low, high, sample.clip(low, high)):
        low, high = np.full_like(low, low.min()), np.full_like(high, high.max())
    # A column that is usually constant says nothing of how far it may stray.
    span = np.where(high > low, high - low, np.inf)
    distances = np.concatenate(
        [
            (np.maximum(low - block, block - high) / span).max(axis=1)
            for table in tables
            for _, block in flat_blocks(table)
        ]
    )
    # With heavy tails many rows lie far out, and a wild one must be far beyond those as well.
    usual = np.quantile(distances[train], 1 - 2 * _TAIL, method="lower")
    return np.flatnonzero(distances > _WILD * max(usual, 1))


def fit_scaling(table: Array, train: Indices, how: str) -> Scaling:
    """The scaling that takes `table[train]` to [0, 1]. `how` is the setting `data.scaling`."""
    is_training = np.zeros((len(table), 1), bool)
    is_training[train] = True
    low, high = np.full(table[0].size, np.inf), np.full(table[0].size, -np.inf)
    for start, block in flat_blocks(table):
        chosen = is_training[start : start + len(block)]
        low = np.minimum(low, block.min(0, where=chosen, initial=np.inf))
        high = np.maximum(high, block.max(0, where=chosen, initial=-np.inf))
    spans, least, most = high - low, low.min(), high.max()
    if how == "auto" and least >= 0 and most <= 1 and not 0 < spans.max() < _LEAST_SPAN:
        return Scaling(np.zeros_like(low), np.ones_like(low), "original")
    if how == "global" or (how == "auto" and _share_a_scale(low, high, _sample(table, train))):
        units = f"fractions of the training range {least:g} to {most:g}"
        return Scaling(np.full_like(low, least), np.full_like(low, most - least or 1), units)
    return Scaling(low, np.where(spans > 0, spans, 1), "fractions of each column's training range")
