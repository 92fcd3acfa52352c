"""The univariate marginal distribution algorithm on bit strings."""

import math
from dataclasses import dataclass

import numpy as np

from hpc_coevo.arrays import Array, Doubles
from hpc_coevo.config.optimisers import PopulationSize
from hpc_coevo.errors import require_memory
from hpc_coevo.search.pace import interpreted_seconds
from hpc_coevo.spaces import Space, require_bits

_LEAST_POPULATION = 20  # by default; with fewer, chance alone fixes bits
_SELECTED_SHARE = 0.25  # of a batch
_LEARNING_RATE = 0.5  # going only halfway to the selected strings damps that chance too
_BYTES_A_BIT = 10  # of a batch: a float64 draw, its comparison, and the bit itself


@dataclass
class UmdaState:
    """The distribution that the next batch is drawn from."""

    probabilities: Doubles  # of a one, for each bit


class Umda:
    """Draws each bit on its own, with a probability that follows the fittest strings.

    By default its population is the root of the budget, which gives as many generations.
    """

    state: UmdaState
    rough_seconds = staticmethod(interpreted_seconds)

    def __init__(
        self,
        space: Space,
        rng: np.random.Generator,
        budget: int,
        population: PopulationSize | None = None,
    ) -> None:
        self._space, self._rng = require_bits(space, "umda"), rng
        self._population = population or max(_LEAST_POPULATION, math.isqrt(budget))
        require_memory(_BYTES_A_BIT * self._population * space.size, "UMDA")
        self.state = UmdaState(np.full(space.size, 0.5))

    def ask(self) -> Array:
        draws = self._rng.random((self._population, self._space.size))
        return (draws < self.state.probabilities).astype(np.uint8)

    def tell(self, solutions: Array, fitness: Doubles) -> None:
        ranking = np.argsort(-self._space.scores(fitness), kind="stable")
        selected = solutions[ranking[: max(1, int(_SELECTED_SHARE * len(solutions)))]]
        old = self.state.probabilities
        moved = old + _LEARNING_RATE * (selected.mean(axis=0) - old)
        margin = min(1 / self._space.size, 0.5)  # so that no bit is ever fixed for good
        self.state.probabilities = moved.clip(margin, 1 - margin)
