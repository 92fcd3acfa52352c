"""The search by surrogate models, for a fitness that is linear wherever no constraint cuts it down.

A linear surrogate, the plane, says which strings would set a record, and a critic which of them
are least likely to fall short. So each evaluation gives either a record or a lesson for the critic.
"""

import itertools
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpc_coevo.arrays import Array, Bits, Doubles, Floats, Indices, ceil_div, round_up
from hpc_coevo.jit.compiler import kernel
from hpc_coevo.jit.maths import subkey
from hpc_coevo.jit.simd import STRIP, if_less, splat, store, uniform
from hpc_coevo.nets.kernels.rows import read
from hpc_coevo.randomness import draw_key
from hpc_coevo.search.auto.critic import RECENT, Critic, signs
from hpc_coevo.search.auto.linear_surrogate import LinearSurrogate
from hpc_coevo.search.auto.memory import Memory
from hpc_coevo.spaces import Space

LONGEST_MODELLED = 2048  # bits; the plane's cost for each evaluation grows with their square
_BATCH = 32  # strings in a turn
_KEPT = 2  # strings from each walk; more would be too much alike
_STEPS = 40  # flips in a walk, which is enough to exchange many items
_LEAST_INTERVAL = 64  # evaluations between fits, which share the cost of one
_HOPELESS_GROWTH = 16  # while no plane helps, a fit waits for one more string in this many
_TENURE = 7  # steps at most for which a flip cannot be undone
_JITTER = 0.5  # at most, of a flip's merit
_MARGIN = 1e-4  # by which a record must be beaten, in typical slopes

# The rows of a walk's scratch table, which has a column for each bit.
_FREE_FROM = 0  # the step from which the bit may flip again
_MERIT = 1  # of flipping it in this step

# A step draws one 64-bit number, and shifts it to get its small random numbers.
_TENURE_SHIFT = np.uint64(32)
_FALLBACK_SHIFT = np.uint64(40)


@kernel
def _walk(
    slopes: Floats,
    weights: Floats,
    outputs: Floats,
    key: np.uint64,
    strings: Floats,
    sums: Floats,
    scratch: Floats,
    flips: Indices,
    ratings: Floats,
) -> None:
    """Walk each string along the record's level on its plane: up if below it, down if above.

    Each step takes the flip with the best change in the critic's rating for its change in height.
    Steps that end above the level get their rating; the rest are left alone.

    Args:
        slopes: Each walk's plane, shape (walks, size).
        weights: Of the critic's hidden units, shape (units, size).
        outputs: Those units' weights in the rating, shape (units,).
        strings: Where each walk is, as signs, shape (walks, size). It is changed.
        sums: The hidden units' sums for those strings, shape (walks, units). It is changed.
        scratch: Room for the rows `_FREE_FROM` and `_MERIT`, each a strip longer than a string.
        flips: Gets the bit that each step flips, shape (walks, steps).
        ratings: Gets the critic's rating after each step, in the same shape.
    """
    size = strings.shape[1]
    for walk in range(len(strings)):
        scratch[_FREE_FROM] = 0
        height, rating = 0.0, 0.0  # on the plane, above the record; and by the critic
        jitter = _JITTER * (walk + 1) / len(strings)  # later walks are more random
        for unit in range(len(outputs)):
            rating += outputs[unit] * max(sums[walk, unit], 0)
        for step in range(flips.shape[1]):
            draw = subkey(key, walk * flips.shape[1] + step)
            direction = 1 - 2 * (height > _MARGIN)  # 1 for up, -1 for down
            # The merit of each flip, for a SIMD strip of bits at a time.
            for column in range(0, size, STRIP):
                change, after = -2.0 * read(strings, walk, column), splat(0.0)
                for unit in range(len(outputs)):
                    moved = sums[walk, unit] + change * read(weights, unit, column)
                    after += outputs[unit] * if_less(moved, 0.0, 0.0, moved)
                rise = direction * change * read(slopes, walk, column)
                merit = (after - rating) / rise * (1.0 + jitter * (2 * uniform(draw, column) - 1))
                merit = if_less(step, read(scratch, _FREE_FROM, column), -math.inf, merit)
                store(scratch, (_MERIT, column), if_less(0.0, rise, merit, -math.inf))
            # Take the best flip, or a random one if none is allowed.
            bit, most = int(draw >> _FALLBACK_SHIFT) % size, -math.inf
            for other in range(size):
                if scratch[_MERIT, other] > most:
                    bit, most = other, scratch[_MERIT, other]
            strings[walk, bit], rating = -strings[walk, bit], 0.0
            height += 2 * strings[walk, bit] * slopes[walk, bit]
            for unit in range(len(outputs)):
                sums[walk, unit] += 2 * strings[walk, bit] * weights[unit, bit]
                rating += outputs[unit] * max(sums[walk, unit], 0)
            flips[walk, step] = bit
            # It stays as it is for the next 1 to `_TENURE` steps.
            scratch[_FREE_FROM, bit] = step + 2 + (draw >> _TENURE_SHIFT) % np.uint64(_TENURE)
            if height > _MARGIN:
                ratings[walk, step] = rating


@dataclass
class SurrogateState:
    """The two models, the record, and how much of the shared memory they have taken in."""

    rng: np.random.Generator
    critic: Critic
    plane: LinearSurrogate
    record: Bits  # the best string of any search, as a batch of one
    next_fit: int  # this and the next count the strings that the memory has been given
    strings_read: int = 0
    strings_fitted: int = 0  # of those that the critic has been given
    record_score: float = -math.inf
    promising: bool = True  # whether the last walks found any new string


class SurrogateSearch:
    """It learns from the evaluations of all searches, and is `ready` while its plane is exact."""

    def __init__(self, space: Space, memory: Memory, width: int, rng: np.random.Generator) -> None:
        self._size, self._memory, self._count = space.size, memory, round_up(_BATCH, width)
        self._interval = max(_LEAST_INTERVAL, space.size // 2)
        models = Critic(space.size, rng), LinearSurrogate(space.size)
        self.state = SurrogateState(rng, *models, space.random(1, rng), self._interval)

    def ready(self) -> bool:
        if self._memory.added >= self.state.next_fit:
            self._refit()
        return self.state.plane.exact and self.state.promising

    def ask(self) -> Array:
        state = self.state
        self._catch_up()
        state.critic.train(state.rng, state.plane.floor)
        (record,) = self._memory.strings(state.record)
        by_walk = [self._best_of_walk(record, *walk) for walk in self._walks()]
        in_turns = itertools.chain.from_iterable(itertools.zip_longest(*by_walk))
        candidates = [string for string in in_turns if string is not None]
        state.promising = bool(candidates)
        return self._memory.batch_from(candidates or [record], self._count, state.rng)

    def tell(self, solutions: Array, scores: Doubles) -> None:
        self._memory.add(self._memory.strings(solutions), scores)

    def _walks(self) -> Iterator[tuple[list[int], list[int]]]:
        """For each walk from the record: its flips, and its steps above the record, best first."""
        state, count = self.state, ceil_div(self._count, _KEPT)
        start = signs(state.record)
        weights, sums, outputs = state.critic.around(start)
        flips = np.empty((count, _STEPS), np.int64)
        ratings = np.full((count, _STEPS), -np.inf, np.float32)
        scratch = np.empty((2, self._size + STRIP), np.float32)
        models = state.plane.guesses(count, state.rng), weights, outputs, draw_key(state.rng)
        _walk(*models, start.repeat(count, 0), np.tile(sums, (count, 1)), scratch, flips, ratings)
        rankings = np.argsort(-ratings, kind="stable").tolist()
        rated = (ratings > -np.inf).sum(axis=1).tolist()
        for bits, ranking, above in zip(flips.tolist(), rankings, rated, strict=True):
            yield bits, ranking[:above]

    def _best_of_walk(self, start: int, bits: list[int], steps: list[int]) -> list[int]:
        """The strings after these steps of a walk, if they are new."""
        changes = list(itertools.accumulate((1 << bit for bit in bits), operator.xor))
        strings, known = dict.fromkeys(start ^ changes[step] for step in steps), self._memory.scores
        return [string for string in strings if string not in known]

    def _catch_up(self) -> None:
        """Take in what all searches have evaluated since the last time."""
        state, memory = self.state, self._memory
        strings, scores = memory.newest(memory.added - state.strings_read)
        state.strings_read = memory.added
        state.critic.remember(memory.rows(strings[-RECENT:]), scores[-RECENT:])
        if scores.max(initial=-math.inf) > state.record_score:
            state.record = memory.rows([strings[scores.argmax()]])
            state.record_score = float(scores.max())

    def _refit(self) -> None:
        state, critic, plane = self.state, self.state.critic, self.state.plane
        self._catch_up()
        plane.add(*critic.newest(critic.told - state.strings_fitted))
        state.strings_fitted = critic.told
        if not plane.fit():
            plane.raise_floor(*critic.newest())
        wait = self._interval
        if not (plane.exact and state.promising):
            wait = max(wait, state.strings_read // _HOPELESS_GROWTH)
        state.next_fit, state.promising = state.strings_read + wait, True
