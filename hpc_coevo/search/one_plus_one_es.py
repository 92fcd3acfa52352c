"""The (1+1) evolution strategy with the one-fifth success rule."""

import math
from dataclasses import dataclass

import numpy as np

from hpc_coevo.arrays import Array, Doubles
from hpc_coevo.config.section import Positive
from hpc_coevo.search.pace import interpreted_seconds
from hpc_coevo.spaces import Space, require_reals

_SIGMA_SHARE = 0.25  # of the box at the start, unless search.sigma is given
_SUCCESS_RATE = 0.2  # at which the step stays as it is
_LONGEST_STEP = 1e6  # on a plateau every step succeeds, and it would overflow


@dataclass
class EsState:
    """The one parent, as a batch that is empty at first, its score and the step size."""

    parent: Array
    score: float = -math.inf
    step: float = 1.0  # times sigma
    generation: int = 0


class OnePlusOneEs:
    """The step grows after a success and shrinks after a failure."""

    state: EsState
    rough_seconds = staticmethod(interpreted_seconds)

    def __init__(
        self, space: Space, rng: np.random.Generator, sigma: Positive | None = None
    ) -> None:
        self._space, self._rng = require_reals(space, "one-plus-one-es"), rng
        self._sigma = sigma or _SIGMA_SHARE * self._space.span
        self._growth = math.exp(1 / math.sqrt(space.size + 1))
        self.state = EsState(space.empty())

    def ask(self) -> Array:
        state, space = self.state, self._space
        if not state.generation:
            return space.random(1, self._rng)
        noise = self._rng.standard_normal(state.parent.shape)
        child = state.parent + state.step * self._sigma * noise
        return np.asarray(np.minimum(np.maximum(child, space.low), space.high))

    def tell(self, solutions: Array, fitness: Doubles) -> None:
        state, score = self.state, float(self._space.scores(fitness)[0])
        success = score >= state.score
        if success:
            state.parent, state.score = solutions, score
        if state.generation:
            factor = self._growth ** (success - _SUCCESS_RATE)
            state.step = min(state.step * factor, _LONGEST_STEP)
        state.generation += 1
