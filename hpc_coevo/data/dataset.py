"""A table of rows in [0, 1], split three ways."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from hpc_coevo.arrays import Array, Doubles, Floats, Indices, State

_BLOCK_VALUES = 2**19  # four megabytes of doubles


@dataclass(frozen=True)
class Dataset:
    """The flattened rows of all splits, and which of them belong to each."""

    rows: Floats  # (rows, used columns)
    shape: tuple[int, ...]  # of one whole row; see `used_columns`
    train: Indices
    validation: Indices
    test: Indices
    units: str = "original"
    description: State = field(default_factory=dict)  # kept in the result, under data/

    @property
    def used_columns(self) -> Indices | None:
        """Which values of a whole, flattened row `rows` holds; None if it holds all."""
        return self.description.get("used_columns")


def widened(
    values: Array, shape: tuple[int, ...], used_columns: Indices | None, fill: float = np.nan
) -> Array:
    """Whole, flat rows from `values`, whose last axis has only the used columns of `shape`."""
    if used_columns is None:
        return values
    whole = np.full((*values.shape[:-1], math.prod(shape)), fill, values.dtype)
    whole[..., used_columns] = values
    return whole


def flat_blocks(table: Array) -> Iterator[tuple[int, Doubles]]:
    """Flattened rows a few megabytes at a time, each block with the number of its first row.

    This way no large array is ever copied whole.
    """
    step = max(1, _BLOCK_VALUES // table[0].size)
    for start in range(0, len(table), step):
        block = table[start : start + step]
        yield start, block.reshape(len(block), -1).astype(np.float64)
