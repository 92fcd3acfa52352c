"""The search along one coordinate at a time, with steps of every scale."""

import math
from dataclasses import dataclass, field

import numpy as np

from hpc_coevo.arrays import Array, Doubles, round_up
from hpc_coevo.search.batch_notes import BatchNotes
from hpc_coevo.spaces import RealSpace

_LEAST_BATCH = 8  # trials that share the cost of a turn
# Steps are shares of the box.
_FIRST_STEP = 0.1
_SHORTEST_STEP = 1e-13  # a shorter one is lost to rounding
_LONGEST_STEP = 0.5  # a longer one mostly ends on a bound
_LONG_STEP_DECADES = 1.5  # below the whole box; long steps leave local optima
_GROWTH = 2.0  # after a success; four failures undo it, which is the one-fifth rule
_LONG = -1  # in a batch's note, where a short trial has its coordinate


@dataclass
class CoordinateState:
    """The best solution so far, and how far to step from it."""

    rng: np.random.Generator
    parent: Doubles
    steps: Doubles  # one for each coordinate
    score: float = -math.inf
    short_trials: BatchNotes = field(default_factory=BatchNotes)


class CoordinateSearch:
    """Half the trials take a coordinate's own step, which adapts, and half take a long one."""

    def __init__(self, space: RealSpace, width: int, rng: np.random.Generator) -> None:
        self._space, self._count = space, round_up(_LEAST_BATCH, width)
        self.state = CoordinateState(rng, space.random(1, rng)[0], np.full(space.size, _FIRST_STEP))

    def ask(self) -> Array:
        space, state, rng, count = self._space, self.state, self.state.rng, self._count
        if state.score == -math.inf:
            return space.random(count, rng)
        moved, short = rng.integers(space.size, size=count), rng.random(count) < 0.5
        long_steps = 10 ** rng.uniform(-_LONG_STEP_DECADES, 0, count)
        steps = np.where(short, state.steps[moved], long_steps)
        low, high = space.low[moved], space.high[moved]
        values = state.parent[moved] + steps * (high - low) * rng.standard_normal(count)
        batch = np.tile(state.parent, (count, 1))
        batch[np.arange(count), moved] = np.clip(values, low, high)
        state.short_trials.put(batch, np.where(short, moved, _LONG).tolist())
        return batch

    def tell(self, solutions: Array, scores: Doubles) -> None:
        state = self.state
        if (note := state.short_trials.take(solutions)) is not None:
            moved = np.array(note)
            factors = np.where(scores > state.score, _GROWTH, _GROWTH**-0.25)
            np.multiply.at(state.steps, moved[moved != _LONG], factors[moved != _LONG])
            state.steps.clip(_SHORTEST_STEP, _LONGEST_STEP, out=state.steps)
        if scores.max() > state.score:
            state.parent, state.score = solutions[scores.argmax()], float(scores.max())
