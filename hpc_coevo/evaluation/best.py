"""The best solution so far."""

import math
from dataclasses import dataclass, field

import numpy as np

from hpc_coevo.arrays import Array, Doubles


@dataclass
class BestSoFar:
    """A failed evaluation (NaN) never becomes the best, but an infinitely bad one can."""

    sign: float  # times fitness, it gives a score that is to be maximised
    fitness: float = math.nan
    solution: Array = field(default_factory=lambda: np.empty(0))

    @property
    def score(self) -> float:
        return self.sign * self.fitness

    def improving_rows(self, fitness: Doubles) -> list[int]:
        """The rows that are better than the best so far and than all rows before them."""
        # Mostly there are none. A batch of one is common too, and NumPy's calls would be its cost.
        top = self.sign * fitness.item() if len(fitness) == 1 else (self.sign * fitness).max()
        if top <= self.score:  # a NaN on either side makes this false
            return []
        scores = self.sign * fitness
        best_before = np.fmax.accumulate(np.concatenate([[self.score], scores[:-1]]))
        rows: list[int] = np.flatnonzero(~np.isnan(scores) & ~(scores <= best_before)).tolist()
        return rows

    def replace_by(self, solution: Array, fitness: float) -> None:
        self.solution, self.fitness = solution.copy(), float(fitness)
