"""What an optimiser may know of a problem, and what its evaluator needs."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from hpc_coevo.arrays import Array, Doubles

Goal = Literal["min", "max"]


@dataclass(frozen=True)
class Space:
    """Bit strings of a length or, with bounds, real vectors in a box."""

    size: int
    goal: Goal
    bounds: Doubles | None = None  # a row of lower bounds and a row of upper ones

    @property
    def sign(self) -> float:
        """Times fitness, it gives a score that is to be maximised."""
        return 1.0 if self.goal == "max" else -1.0

    def random(self, count: int, rng: np.random.Generator) -> Array:
        if self.bounds is None:
            return rng.integers(2, size=(count, self.size), dtype=np.uint8)
        return rng.uniform(self.bounds[0], self.bounds[1], (count, self.size))

    def for_users(self, solutions: Array) -> Array:
        """A copy. Bits become int64, since 2 * x - 1 or sum(x) would wrap around in bytes."""
        return solutions.astype(np.int64 if self.bounds is None else np.float64)


class Problem:
    space: Space
    optimum: float | None = None  # or a bound on it, which a run may stop at

    def __call__(self, solutions: Array) -> Doubles:
        """The fitness of each row."""
        raise NotImplementedError
