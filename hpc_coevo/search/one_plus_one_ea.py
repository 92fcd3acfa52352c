"""The (1+1) evolutionary algorithm on bit strings."""

import math
from dataclasses import dataclass

import numpy as np

from hpc_coevo.arrays import Array, Doubles
from hpc_coevo.search.pace import interpreted_seconds
from hpc_coevo.spaces import Space, require_bits


@dataclass
class EaState:
    """The one parent, as a batch that is empty at first, and its score."""

    parent: Array
    score: float = -math.inf


class OnePlusOneEa:
    """Flips each of n bits with probability 1/n, and keeps the child unless it is worse."""

    state: EaState
    rough_seconds = staticmethod(interpreted_seconds)

    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        self._space, self._rng = require_bits(space, "one-plus-one-ea"), rng
        self.state = EaState(space.empty())

    def ask(self) -> Array:
        if not len(self.state.parent):
            return self._space.random(1, self._rng)
        size, flips = self._space.size, 0
        while not flips:  # an unchanged copy would waste an evaluation
            flips = self._rng.binomial(size, 1 / size)
        child = self.state.parent.copy()
        child[0, self._rng.choice(size, flips, replace=False, shuffle=False)] ^= 1
        return child

    def tell(self, solutions: Array, fitness: Doubles) -> None:
        if (score := float(self._space.scores(fitness)[0])) >= self.state.score:
            self.state.parent, self.state.score = solutions, score
