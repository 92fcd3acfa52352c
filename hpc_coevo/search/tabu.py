"""Tabu search on bit strings."""

import math
from dataclasses import dataclass

import numpy as np

from hpc_coevo.arrays import Array, Doubles, Indices
from hpc_coevo.search.pace import interpreted_seconds
from hpc_coevo.spaces import Space, require_bits

# A flip cannot be undone for some moves. Their number is drawn, which breaks up cycles.
_SHORTEST_TENURE = 3
_TENURE_SPREAD = 0.1  # times the number of bits
_NO_BIT = -1


@dataclass
class TabuState:
    """The current string, the bits that are tabu, and how far the search for a move is."""

    current: Array
    order: Indices  # in which the bits are tried
    free_from: Indices  # for each bit, the move from which it may flip again
    score: float = -math.inf
    moves: int = 0
    cursor: int = 0  # in `order`
    tried: int = 0  # flips of the current string
    least_bad_bit: int = _NO_BIT
    least_bad_score: float = -math.inf


class Tabu:
    """Takes the first improving flip that is not tabu or, if there is none, the least bad one."""

    state: TabuState
    rough_seconds = staticmethod(interpreted_seconds)

    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        self._space, self._rng = require_bits(space, "tabu"), rng
        order, free_from = rng.permutation(space.size), np.zeros(space.size, np.int64)
        self.state = TabuState(space.empty(), order, free_from)

    def ask(self) -> Array:
        state = self.state
        if not len(state.current):
            return self._space.random(1, self._rng)
        while True:
            state.cursor = (state.cursor + 1) % self._space.size
            if state.free_from[bit := state.order[state.cursor]] <= state.moves:
                break
        neighbour = state.current.copy()
        neighbour[0, bit] ^= 1
        return neighbour

    def tell(self, solutions: Array, fitness: Doubles) -> None:
        state, score = self.state, float(self._space.scores(fitness)[0])
        if not len(state.current):
            state.current, state.score = solutions, score
            return
        flipped = np.flatnonzero(solutions != state.current)
        if len(flipped) != 1:  # it was asked for before the last move
            return
        state.tried += 1
        if state.least_bad_bit == _NO_BIT or score > state.least_bad_score:
            state.least_bad_bit, state.least_bad_score = int(flipped[0]), score
        if score > state.score or state.tried >= np.count_nonzero(state.free_from <= state.moves):
            self._move(state.least_bad_bit, state.least_bad_score)

    def _move(self, bit: int, score: float) -> None:
        state, size = self.state, self._space.size
        state.current = state.current.copy()
        state.current[0, bit] ^= 1
        tenure = _SHORTEST_TENURE + int(self._rng.integers(int(_TENURE_SPREAD * size) + 1))
        state.score, state.moves = score, state.moves + 1
        state.free_from[bit] = state.moves + min(tenure, size - 1)  # one bit must stay free
        state.tried, state.least_bad_bit = 0, _NO_BIT
