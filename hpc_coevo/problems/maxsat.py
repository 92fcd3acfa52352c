"""MAXSAT: plain, where satisfied clauses are counted, and weighted, where cost is minimised."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from hpc_coevo.arrays import Bits, Doubles, Indices
from hpc_coevo.jit.compiler import kernel
from hpc_coevo.problems.problem import Problem
from hpc_coevo.spaces import BitSpace

_LANES = 8  # strings that are evaluated at once, each in one byte of a 64-bit word
_LOWEST_BITS = 0x0101010101010101  # of each byte
_MOST_COUNTED = 127  # in one byte, before the highest one would reach the word's sign


@kernel
def _add_violated_weights(
    strings: Bits, literals: Indices, ends: Indices, weights: Doubles, truth: Indices, cost: Doubles
) -> None:
    """Add to each string's `cost` the weights of the clauses that it does not satisfy.

    `literals` are those of all clauses, end to end, as places in `truth`; each clause stops at its
    entry of `ends`. `truth` is room for two words a variable: its values, and their negation.
    """
    for first in range(0, len(strings), _LANES):
        lanes = min(_LANES, len(strings) - first)
        for variable in range(strings.shape[1]):
            word = np.int64(0)
            for lane in range(lanes):
                word |= np.int64(strings[first + lane, variable]) << (8 * lane)
            truth[2 * variable] = word
            truth[2 * variable + 1] = ~word
        start = 0
        violations = 0  # each byte counts them for one string
        counted = 0  # clauses, since `violations` was last added to the cost
        for clause in range(len(ends)):
            satisfied = 0
            for at in range(start, ends[clause]):
                # Unsigned indices spare numba the test for negative ones.
                satisfied |= truth[np.uint64(literals[np.uint64(at)])]
            start = ends[clause]
            violations += ~satisfied & _LOWEST_BITS
            counted += 1
            is_last = clause + 1 == len(ends)
            if counted == _MOST_COUNTED or is_last or weights[clause + 1] != weights[clause]:
                for lane in range(lanes):
                    cost[first + lane] += weights[clause] * ((violations >> (8 * lane)) & 0xFF)
                violations = 0
                counted = 0


class MaxSat(Problem):
    """Without weights, the number of satisfied clauses. With them, the weight of the others.

    A clause is a list of literals as in DIMACS: 3 means that the third variable is true, and -3
    that it is false.
    """

    def __init__(
        self, variables: int, clauses: Sequence[Sequence[int]], weights: Sequence[int] | None = None
    ) -> None:
        self.clauses, self.weights = clauses, weights
        self.space = BitSpace(variables, "max" if weights is None else "min")
        self.optimum = len(clauses) if weights is None else 0
        literals = np.fromiter(chain.from_iterable(clauses), np.int64)
        self._literals = 2 * (np.abs(literals) - 1) + (literals < 0)
        self._ends = np.cumsum([len(clause) for clause in clauses], dtype=np.int64)
        self._weights = np.ones(len(clauses)) if weights is None else np.array(weights, np.float64)
        self._truth = np.empty(2 * variables, np.int64)

    def __call__(self, solutions: Bits) -> Doubles:
        cost = np.zeros(len(solutions))
        strings = np.ascontiguousarray(solutions)
        _add_violated_weights(strings, self._literals, self._ends, self._weights, self._truth, cost)
        return len(self.clauses) - cost if self.weights is None else cost


def random_3sat(variables: int, clauses: int, rng: np.random.Generator) -> MaxSat:
    """Uniform clauses among those that one hidden assignment satisfies, so that all can be."""
    hidden = rng.choice([-1, 1], variables)
    # Three different variables: each is drawn from those that are left, and steps over the taken.
    chosen = rng.integers([variables, variables - 1, variables - 2], size=(clauses, 3))
    chosen[:, 1] += chosen[:, 1] >= chosen[:, 0]
    for taken in np.sort(chosen[:, :2]).T:
        chosen[:, 2] += chosen[:, 2] >= taken
    # The bits of a number from 1 to 7 say which literals agree with the hidden assignment.
    agrees = (rng.integers(1, 8, (clauses, 1)) >> np.arange(3)) & 1
    signs = np.where(agrees, hidden[chosen], -hidden[chosen])
    return MaxSat(variables, (signs * (chosen + 1)).tolist())
