"""The multi-dimensional 0/1 knapsack."""

import numpy as np

from hpc_coevo.arrays import Bits, Doubles
from hpc_coevo.problems.problem import Problem
from hpc_coevo.spaces import BitSpace

_BLOCK_BITS = 2**15  # converted to floats at a time, to stay in the cache
_WEIGHTLESS = 1e-9  # stands in for a weight of 0 when items are ranked by profit for their weight
_MOST_SOLVED_ITEMS = 5000  # dynamic programming takes time in the square of the items


class Knapsack(Problem):
    """The profit of the chosen items or, if they do not fit, minus their total overweight.

    All amounts are whole numbers of 1 / `scale`, so that sums of decimals are exact.

    Args:
        profits: shaped (items,).
        weights: shaped (constraints, items).
        capacities: shaped (constraints,).
        optimum: the best profit, not scaled, if it is known.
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
        self.space, self.optimum, self.scale = BitSpace(len(profits), "max"), optimum, scale
        self._columns = np.vstack([profits, weights]).T.astype(np.float64)

    def __call__(self, solutions: Bits) -> Doubles:
        step = max(1, _BLOCK_BITS // self.space.size)
        blocks = (solutions[start : start + step] for start in range(0, len(solutions), step))
        sums = np.concatenate([block.astype(np.float64) @ self._columns for block in blocks])
        overweight = np.maximum(sums[:, 1:] - self.capacities, 0).sum(axis=1)
        return np.asarray(np.where(overweight > 0, -overweight, sums[:, 0]) / self.scale)

    def optimum_range(self) -> tuple[float, float]:
        """What a greedy filling reaches, and what no filling can exceed."""
        return self._greedy_profit() / self.scale, self._upper_bound() / self.scale

    def _upper_bound(self) -> float:
        """For each constraint alone: the best items for their weight, and one that overflows."""
        upper = float(self.profits.sum())
        for weights, capacity in zip(self.weights, self.capacities, strict=True):
            order = np.argsort(-self.profits / np.maximum(weights, _WEIGHTLESS))
            fitting = np.searchsorted(np.cumsum(weights[order]), capacity, side="right")
            upper = min(upper, self.profits[order[: fitting + 1]].sum())
        return upper

    def _greedy_profit(self) -> float:
        """The profit of taking items in the order of their profit for the room that they take."""
        burden = (self.weights / np.maximum(self.capacities, 1)[:, None]).sum(axis=0)
        room = self.capacities.astype(np.float64)
        profit = 0.0
        for item in np.argsort(-self.profits / np.maximum(burden, _WEIGHTLESS)):
            if (self.weights[:, item] <= room).all():
                room -= self.weights[:, item]
                profit += self.profits[item]
        return profit


def _best_profit(profits: Doubles, weights: Doubles, capacity: int) -> float:
    """The optimum for one constraint and whole weights, by dynamic programming."""
    best = np.zeros(capacity + 1)  # for each capacity, with the items so far
    for profit, weight in zip(profits, weights.astype(int), strict=True):
        if weight <= capacity:
            best[weight:] = np.maximum(best[weight:], best[: len(best) - weight] + profit)
    return float(best[-1])


def random_knapsack(items: int, constraints: int, rng: np.random.Generator) -> Knapsack:
    """Profits and weights from 1 to 100, with room for a quarter of the weight."""
    profits, *rows = rng.integers(1, 101, (constraints + 1, items)).astype(np.float64)
    weights = np.array(rows)
    problem = Knapsack(profits, weights, weights.sum(axis=1) // 4)
    if constraints == 1 and items <= _MOST_SOLVED_ITEMS:
        problem.optimum = _best_profit(profits, weights[0], int(problem.capacities[0]))
    return problem
