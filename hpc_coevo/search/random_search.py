"""Uniform random search, which any other method must beat."""

from dataclasses import dataclass

import numpy as np

from hpc_coevo.arrays import Array, Doubles
from hpc_coevo.errors import require_memory
from hpc_coevo.search.pace import interpreted_seconds
from hpc_coevo.spaces import Space

_BATCH = 256  # enough to keep many workers busy; it does not change what is found
_BYTES_A_VALUE = 16  # of a batch: at most a float64, and the copy that the fitness gets


@dataclass
class RandomState:
    """It remembers nothing."""


class RandomSearch:
    """Draws each batch uniformly from the space, whatever it has been told."""

    state: RandomState
    rough_seconds = staticmethod(interpreted_seconds)

    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        require_memory(_BYTES_A_VALUE * _BATCH * space.size, "random search")
        self._space, self._rng, self.state = space, rng, RandomState()

    def ask(self) -> Array:
        return self._space.random(_BATCH, self._rng)

    def tell(self, solutions: Array, fitness: Doubles) -> None:
        pass
