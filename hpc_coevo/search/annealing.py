"""Simulated annealing on bit strings, with a temperature that needs no tuning."""

import math
from dataclasses import dataclass

import numpy as np

from hpc_coevo.arrays import Array, Doubles, Indices
from hpc_coevo.search.pace import interpreted_seconds
from hpc_coevo.spaces import Space, require_bits

# The temperature is a share of the median worsening, so it suits a fitness in any unit.
_FIRST_SHARE = 0.4  # a median worsening is taken one time in twelve
_LAST_SHARE = 0.03  # and at the end never
_REMEMBERED = 200  # worsenings; few enough to follow the search as it settles


@dataclass
class AnnealingState:
    """The current solution, and the recent worsenings that set the temperature."""

    current: Array
    order: Indices  # in which the bits are flipped
    worsenings: Doubles  # the latest ones, overwritten in a circle
    worsenings_seen: int = 0
    score: float = -math.inf
    steps: int = 0


class Annealing:
    """Flips one bit at a time, and keeps a worse string with Metropolis's probability."""

    state: AnnealingState
    rough_seconds = staticmethod(interpreted_seconds)

    def __init__(self, space: Space, rng: np.random.Generator, budget: int) -> None:
        self._space, self._rng, self._budget = require_bits(space, "annealing"), rng, budget
        order = rng.permutation(space.size)
        self.state = AnnealingState(space.empty(), order, np.zeros(_REMEMBERED))

    def ask(self) -> Array:
        state = self.state
        state.steps += 1
        if not len(state.current):
            return self._space.random(1, self._rng)
        neighbour = state.current.copy()
        neighbour[0, state.order[state.steps % self._space.size]] ^= 1
        return neighbour

    def tell(self, solutions: Array, fitness: Doubles) -> None:
        state, score = self.state, float(self._space.scores(fitness)[0])
        if score >= state.score or self._accepts(state.score - score):
            state.current, state.score = solutions, score

    def _accepts(self, worsening: float) -> bool:
        if worsening == math.inf:  # a failure says nothing of the fitness's scale
            return False
        state = self.state
        state.worsenings[state.worsenings_seen % _REMEMBERED] = worsening
        state.worsenings_seen += 1
        recent = np.sort(state.worsenings[: state.worsenings_seen])
        progress = min(state.steps / self._budget, 1)
        share = _FIRST_SHARE * (_LAST_SHARE / _FIRST_SHARE) ** progress
        return bool(worsening < share * recent[len(recent) // 2] * self._rng.exponential())
