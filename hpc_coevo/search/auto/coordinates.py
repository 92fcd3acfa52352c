"""The search along one coordinate at a time, with steps of every scale."""

import math

import numpy as np

from hpc_coevo.arrays import Array, Doubles
from hpc_coevo.problems.problem import Space
from hpc_coevo.search.optimiser import Optimiser, full_batch

_LEAST_BATCH, _SMALLEST_STEP = 8, 1e-13


class Coordinates(Optimiser):
    """Half the trials take a coordinate's own step, which follows the 1/5 rule; half a long one."""

    _remembered = ("_parent", "_score", "_steps", "_moved", "_short")

    def __init__(self, space: Space, width: int, rng: np.random.Generator) -> None:
        super().__init__(space, rng)
        assert space.bounds is not None
        self._low, self._high = space.bounds
        self._count = full_batch(_LEAST_BATCH, width)
        self._parent, self._score = space.random(1, rng)[0], -math.inf
        self._steps = np.full(space.size, 0.1)  # as shares of the box
        self._moved, self._short = np.empty(0, np.int64), np.empty(0, bool)

    def _propose(self) -> Array:
        rng, count = self.rng, self._count
        if self._score == -math.inf:
            return self.space.random(count, rng)
        moved, self._short = rng.integers(self.space.size, size=count), rng.random(count) < 0.5
        steps = np.where(self._short, self._steps[moved], 10 ** rng.uniform(-1.5, 0, count))
        low, high = self._low[moved], self._high[moved]
        values = self._parent[moved] + steps * (high - low) * rng.standard_normal(count)
        batch, self._moved = np.tile(self._parent, (count, 1)), moved
        batch[np.arange(count), moved] = np.clip(values, low, high)
        return batch

    def _learn(self, batch: Array, scores: Doubles) -> None:
        if self._score > -math.inf:
            factors = np.where(scores > self._score, 2.0, 2**-0.25)[self._short]
            np.multiply.at(self._steps, self._moved[self._short], factors)
            self._steps.clip(_SMALLEST_STEP, 0.5, out=self._steps)
        if scores.max() > self._score:
            self._parent, self._score = batch[scores.argmax()], float(scores.max())
