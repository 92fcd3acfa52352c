"""Principal component analysis: the linear autoencoder that a network starts from and must beat."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from hpc_coevo.arrays import Array, Doubles, Floats, Indices

_MOST_ROWS = 20_000  # more would change the error of a few components by far less than 1%
_SPARE_DIRECTIONS = 20  # iterated beside those that are wanted, which then converge quickly
_ITERATIONS = 5
_BLOCK_VALUES = 2**18  # held as float64 at a time


@functools.cache
def _thread_pools() -> Any:
    return ThreadpoolController()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS rounds differently on more threads, and a result must not depend on their number."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def row_blocks(rows: Indices, width: int) -> Iterator[Indices]:
    """The row numbers, in blocks whose values take a few megabytes."""
    step = max(1, _BLOCK_VALUES // width)
    return (rows[start : start + step] for start in range(0, len(rows), step))


@dataclass(frozen=True)
class PCA:
    """The best linear code of a given length for some rows."""

    mean: Doubles  # the mean row
    components: Doubles  # orthonormal rows; fewer than were asked for if the table is too small
    deviations: Doubles  # of the rows along each component, falling
    spread: float  # the root mean squared error of a value, if the mean is predicted
    residual: float  # and if the components are used

    def reconstruct(self, rows: Array) -> Doubles:
        """Rows, shaped (rows, columns), as the components give them back."""
        return np.asarray((rows - self.mean) @ self.components.T @ self.components + self.mean)


@one_blas_thread()
def fit_pca(table: Floats, rows: Indices, count: int, rng: np.random.Generator) -> PCA:
    """The first `count` components of `table[rows]`, by randomised subspace iteration."""
    width = table.shape[1]
    sums = (table[block].sum(0, np.float64) for block in row_blocks(rows, width))
    mean = sum(sums, np.zeros(width)) / len(rows)
    sample = np.sort(rng.permutation(rows)[:_MOST_ROWS])

    def centred_blocks() -> Iterator[Doubles]:
        return (table[block] - mean for block in row_blocks(sample, width))

    directions = min(count + _SPARE_DIRECTIONS, width, len(sample))
    image = rng.normal(size=(width, directions))
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(image).Q
        images = (block.T @ (block @ basis) for block in centred_blocks())
        image = sum(images, np.zeros_like(basis)) / len(sample)  # the covariance times the basis
    variances, rotation = np.linalg.eigh(basis.T @ image)
    components = (basis @ rotation).T[::-1][:count].copy()
    deviations = np.sqrt(variances[::-1][:count].clip(0))
    total = sum(np.vdot(block, block) for block in centred_blocks()) / len(sample)
    left_over = max(total - np.sum(deviations**2), 0)
    return PCA(mean, components, deviations, (total / width) ** 0.5, (left_over / width) ** 0.5)
