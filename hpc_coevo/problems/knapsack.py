"""The multi-dimensional 0/1 knapsack."""

import numpy as np

from hpc_coevo.arrays import Bits, Doubles
from hpc_coevo.problems.problem import Problem, Space

_BLOCK = 1 << 15  # bits converted at a time, to stay in the cache


class Knapsack(Problem):
    """The profit of the chosen items or, if they do not fit, minus their total overweight.

    All amounts are whole numbers of 1 / `scale`, so that sums of decimals are exact.
    """

    def __init__(
        self,
        profits: Doubles,
        weights: Doubles,
        capacities: Doubles,
        optimum: float | None = None,
        scale: int = 1,
    ) -> None:
        self.profits, self.weights, self.capacities = profits, weights, capacities
        self.space, self.optimum, self.scale = Space(len(profits), "max"), optimum, scale
        self._columns = np.vstack([profits, weights]).T.astype(np.float64)

    def __call__(self, solutions: Bits) -> Doubles:
        step = max(1, _BLOCK // self.space.size)
        blocks = (solutions[start : start + step] for start in range(0, len(solutions), step))
        sums = np.concatenate([block.astype(np.float64) @ self._columns for block in blocks])
        overweight = np.maximum(sums[:, 1:] - self.capacities, 0).sum(axis=1)
        return np.asarray(np.where(overweight > 0, -overweight, sums[:, 0]) / self.scale)

    def optimum_range(self) -> tuple[float, float]:
        """What a greedy filling reaches, and what no filling can exceed."""
        upper = self.profits.sum()
        for weights, capacity in zip(self.weights, self.capacities, strict=True):
            order = np.argsort(-self.profits / np.maximum(weights, 1e-9))
            fitting = np.searchsorted(np.cumsum(weights[order]), capacity, side="right")
            upper = min(upper, self.profits[order[: fitting + 1]].sum())
        burden = (self.weights / np.maximum(self.capacities, 1)[:, None]).sum(axis=0)
        room, lower = self.capacities.astype(np.float64), 0.0
        for item in np.argsort(-self.profits / np.maximum(burden, 1e-9)):
            if (self.weights[:, item] <= room).all():
                room -= self.weights[:, item]
                lower += self.profits[item]
        return lower / self.scale, upper / self.scale


def random_knapsack(items: int, constraints: int, rng: np.random.Generator) -> Knapsack:
    """Profits and weights from 1 to 100, with room for a quarter of the weight."""
    profits, *rows = rng.integers(1, 101, (constraints + 1, items)).astype(np.float64)
    weights = np.array(rows)
    problem = Knapsack(profits, weights, weights.sum(axis=1) // 4)
    if constraints == 1 and items <= 5000:  # dynamic programming gives the optimum
        best = np.zeros(int(problem.capacities[0]) + 1)
        for profit, weight in zip(profits, weights[0].astype(int), strict=True):
            best[weight:] = np.maximum(best[weight:], best[: max(0, len(best) - weight)] + profit)
        problem.optimum = best[-1]
    return problem
