"""The search by modelling, for a fitness that is linear wherever no constraint cuts it down.

A plane says which strings would set a record, and a critic which of them are least likely to fall
short. So each evaluation gives either a record or a lesson for the critic.
"""

import itertools
import math
import operator
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Doubles, Floats, Indices
from hpc_coevo.jit.compiler import kernel
from hpc_coevo.jit.maths import subkey
from hpc_coevo.jit.simd import STRIP, if_less, splat, store, uniform
from hpc_coevo.nets.kernels.rows import read
from hpc_coevo.problems.problem import Space
from hpc_coevo.randomness import draw_key
from hpc_coevo.search.auto.critic import RECENT, Critic, signs
from hpc_coevo.search.auto.linear_surrogate import LinearSurrogate
from hpc_coevo.search.auto.memory import Memory
from hpc_coevo.search.optimiser import Optimiser, full_batch

LONGEST_MODELLED = 2048  # bits; the plane's cost for each evaluation grows with their square
_BATCH, _KEPT, _STEPS = 32, 2, 40  # a walk of so many steps gives so many strings
_TENURE = 7  # steps at most for which a flip cannot be undone
_JITTER = 0.5  # at most, of a flip's merit
_MARGIN = 1e-4  # by which a record must be beaten, in typical slopes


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
    """
    size = strings.shape[1]
    for walk in range(len(strings)):
        scratch[0] = 0  # the step from which each bit may flip; the other row is their merits
        height, rating, jitter = 0.0, 0.0, _JITTER * (walk + 1) / len(strings)
        for unit in range(len(outputs)):
            rating += outputs[unit] * max(sums[walk, unit], 0)
        for step in range(flips.shape[1]):
            draw, direction = subkey(key, walk * flips.shape[1] + step), 1 - 2 * (height > _MARGIN)
            for column in range(0, size, STRIP):
                change, after = -2.0 * read(strings, walk, column), splat(0.0)
                for unit in range(len(outputs)):
                    moved = sums[walk, unit] + change * read(weights, unit, column)
                    after += outputs[unit] * if_less(moved, 0.0, 0.0, moved)
                rise = direction * change * read(slopes, walk, column)
                merit = (after - rating) / rise * (1.0 + jitter * (2 * uniform(draw, column) - 1))
                merit = if_less(step, read(scratch, 0, column), -math.inf, merit)
                store(scratch, (1, column), if_less(0.0, rise, merit, -math.inf))
            bit, most = int(draw >> np.uint64(40)) % size, -math.inf
            for other in range(size):
                if scratch[1, other] > most:
                    bit, most = other, scratch[1, other]
            strings[walk, bit], rating = -strings[walk, bit], 0.0
            height += 2 * strings[walk, bit] * slopes[walk, bit]
            for unit in range(len(outputs)):
                sums[walk, unit] += 2 * strings[walk, bit] * weights[unit, bit]
                rating += outputs[unit] * max(sums[walk, unit], 0)
            flips[walk, step] = bit
            scratch[0, bit] = step + 2 + (draw >> np.uint64(32)) % np.uint64(_TENURE)
            if height > _MARGIN:
                ratings[walk, step] = rating


class SurrogateSearch(Optimiser):
    """It learns from the evaluations of all searches, and is `ready` while its plane is exact."""

    _remembered = ("_read", "_fitted", "_due", "_record", "_record_score", "_promising")

    def __init__(self, space: Space, memory: Memory, width: int, rng: np.random.Generator) -> None:
        super().__init__(space, rng)
        self._memory, self._count = memory, full_batch(_BATCH, width)
        self._critic, self._plane = Critic(space.size, rng), LinearSurrogate(space.size)
        self._interval = max(64, space.size // 2)  # evaluations between fits
        self._read, self._due = 0, self._interval  # places in the memory
        self._fitted = 0  # a place in what the critic was told
        self._record, self._record_score = space.random(1, rng), -math.inf
        self._promising = True

    def ready(self) -> bool:
        if self._memory.added >= self._due:
            self._refit()
        return self._plane.exact and self._promising

    def _catch_up(self) -> None:
        strings, scores = self._memory.newest(self._memory.added - self._read)
        self._read = self._memory.added
        self._critic.remember(self._memory.rows(strings[-RECENT:]), scores[-RECENT:])
        if scores.max(initial=-math.inf) > self._record_score:
            self._record = self._memory.rows([strings[scores.argmax()]])
            self._record_score = float(scores.max())

    def _refit(self) -> None:
        self._catch_up()
        self._plane.add(*self._critic.newest(self._critic.told - self._fitted))
        self._fitted = self._critic.told
        if not self._plane.fit():
            self._plane.raise_floor(*self._critic.newest())
        hopeful = self._plane.exact and self._promising
        self._due = self._read + max(self._interval, 0 if hopeful else self._read // 16)
        self._promising = True

    def _propose(self) -> Array:
        self._catch_up()
        self._critic.train(self.rng, self._plane.floor)
        walks, start = -(-self._count // _KEPT), signs(self._record)
        weights, sums, outputs = self._critic.around(start)
        flips = np.empty((walks, _STEPS), np.int64)
        ratings = np.full((walks, _STEPS), -np.inf, np.float32)
        scratch = np.empty((2, self.space.size + STRIP), np.float32)
        models = self._plane.guesses(walks, self.rng), weights, outputs, draw_key(self.rng)
        _walk(*models, start.repeat(walks, 0), np.tile(sums, (walks, 1)), scratch, flips, ratings)
        (record,), candidates = self._memory.strings(self._record), []
        for bits, order, count in zip(
            flips.tolist(),
            np.argsort(-ratings, kind="stable").tolist(),
            (ratings > -np.inf).sum(axis=1).tolist(),
            strict=True,
        ):
            path = list(itertools.accumulate((1 << bit for bit in bits), operator.xor))
            strings = dict.fromkeys(record ^ path[step] for step in order[:count])
            candidates.append([string for string in strings if string not in self._memory.scores])
        in_turns = itertools.chain.from_iterable(itertools.zip_longest(*candidates))
        chosen = [string for string in in_turns if string is not None]
        self._promising = bool(chosen)
        return self._memory.batch_from(chosen or [record], self._count, self.rng)

    def _learn(self, batch: Array, scores: Doubles) -> None:
        self._memory.add(self._memory.strings(batch), scores)

    def _components(self) -> dict[str, Any]:
        return {"critic": self._critic, "plane": self._plane}
