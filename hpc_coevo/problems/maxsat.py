"""MAXSAT: plain, where satisfied clauses are counted, and weighted, where cost is minimised."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from hpc_coevo.arrays import Bits, Doubles, Indices
from hpc_coevo.jit.compiler import kernel
from hpc_coevo.problems.problem import Problem, Space

_FIRST_BITS = 0x0101010101010101


@kernel
def _violated(
    strings: Bits, rows: Indices, ends: Indices, weights: Doubles, truth: Indices, cost: Doubles
) -> None:
    """Eight strings at a time: each has one byte of the word that holds a literal's value."""
    for first in range(0, len(strings), 8):
        count = min(8, len(strings) - first)
        for variable in range(strings.shape[1]):
            word = np.int64(0)
            for lane in range(count):
                word |= np.int64(strings[first + lane, variable]) << 8 * lane
            truth[2 * variable], truth[2 * variable + 1] = word, ~word
        start = sums = summed = 0
        for clause in range(len(ends)):
            satisfied = 0
            for at in range(start, ends[clause]):
                satisfied |= truth[np.uint64(rows[np.uint64(at)])]
            start = ends[clause]
            sums += ~satisfied & _FIRST_BITS
            summed += 1
            # The bytes count violations until the weight changes or one could overflow.
            if summed == 127 or clause + 1 == len(ends) or weights[clause + 1] != weights[clause]:
                for lane in range(count):
                    cost[first + lane] += weights[clause] * (sums >> 8 * lane & 0xFF)
                sums = summed = 0


class MaxSat(Problem):
    """Without weights, the number of satisfied clauses. With them, the weight of the others."""

    def __init__(
        self, variables: int, clauses: Sequence[Sequence[int]], weights: Sequence[int] | None = None
    ) -> None:
        self.clauses, self.weights = clauses, weights
        self.space = Space(variables, "max" if weights is None else "min")
        self.optimum = len(clauses) if weights is None else 0
        literals = np.fromiter(chain.from_iterable(clauses), np.int64)
        self._rows = 2 * (np.abs(literals) - 1) + (literals < 0)
        self._ends = np.cumsum([len(clause) for clause in clauses], dtype=np.int64)
        self._weights = np.ones(len(clauses)) if weights is None else np.array(weights, np.float64)
        self._truth = np.empty(2 * variables, np.int64)

    def __call__(self, solutions: Bits) -> Doubles:
        cost = np.zeros(len(solutions))
        strings = np.ascontiguousarray(solutions)
        _violated(strings, self._rows, self._ends, self._weights, self._truth, cost)
        return len(self.clauses) - cost if self.weights is None else cost


def random_3sat(variables: int, clauses: int, rng: np.random.Generator) -> MaxSat:
    """Uniform clauses among those that one hidden assignment satisfies, so that all can be."""
    hidden = rng.choice([-1, 1], variables)
    chosen = rng.integers([variables, variables - 1, variables - 2], size=(clauses, 3))
    chosen[:, 1] += chosen[:, 1] >= chosen[:, 0]
    for taken in np.sort(chosen[:, :2]).T:  # step over the two variables that are taken
        chosen[:, 2] += chosen[:, 2] >= taken
    agrees = rng.integers(1, 8, (clauses, 1)) >> np.arange(3) & 1
    return MaxSat(variables, ((chosen + 1) * hidden[chosen] * (2 * agrees - 1)).tolist())
