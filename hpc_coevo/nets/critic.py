"""A small network that learns which of two strings is fitter."""

import math

import numpy as np

from hpc_coevo.arrays import Doubles, Floats, Indices, State
from hpc_coevo.jit.compiler import helper, kernel
from hpc_coevo.jit.simd import FLUSH_DENORMALS, swap_float_mode
from hpc_coevo.nets.dense import Stack
from hpc_coevo.nets.interface import Optimiser
from hpc_coevo.nets.kernels.layers import CHUNK, Net, backward, entrance, exit_of, forward, learn
from hpc_coevo.nets.kernels.products import optimiser_step
from hpc_coevo.nets.kernels.rows import GAUSSIAN, gather, subtract
from hpc_coevo.nets.packing import PackedStack


@helper
def _forward(net: Net, packed: Floats, table: Floats, rows: Indices, centre: Floats) -> None:
    gather(table, rows, GAUSSIAN, 0.0, np.uint64(0), entrance(net, net.values))
    subtract(centre, entrance(net, net.values), len(rows))
    forward(net, packed, len(rows))


@kernel
def _rate(
    net: Net, packed: Floats, table: Floats, rows: Indices, centre: Floats, ratings: Floats
) -> None:
    for start in range(0, len(rows), CHUNK):
        chunk = rows[start : start + CHUNK]
        _forward(net, packed, table, chunk, centre)
        for at in range(len(chunk)):
            ratings[start + at] = exit_of(net, net.values)[at, 0]


@kernel
def _train(
    net: Net,
    state: Floats,
    table: Floats,
    scores: Doubles,
    batches: Indices,
    centre: Floats,
    optimiser: Optimiser,
    decay: float,
    steps: int,
) -> None:
    """A step for each batch of rows, on the logistic ranking loss of all pairs within a chunk."""
    mode = swap_float_mode(FLUSH_DENORMALS)
    ratings, deltas = exit_of(net, net.values), exit_of(net, net.deltas)
    for batch in range(len(batches)):
        step = optimiser_step(optimiser, steps + batch + 1, decay)
        for start in range(0, batches.shape[1], CHUNK):
            rows = batches[batch][start : start + CHUNK]
            _forward(net, state[0], table, rows, centre)
            for a in range(len(rows)):
                deltas[a, 0] = 0
                for b in range(a):
                    if scores[rows[a]] != scores[rows[b]]:
                        chance = 1 / (1 + math.exp(ratings[b, 0] - ratings[a, 0]))
                        error = chance - (scores[rows[a]] > scores[rows[b]])
                        deltas[a, 0] += error
                        deltas[b, 0] -= error
            backward(net, state[0], len(rows), deltas, False)
            learn(
                net, state, len(rows), deltas, step, start == 0, start + CHUNK >= batches.shape[1]
            )
    swap_float_mode(mode)


class Critic:
    def __init__(self, size: int, hidden: int, rng: np.random.Generator) -> None:
        stack = Stack((size, hidden, 1), ("tanh", "identity"))
        self._packed = PackedStack(stack)
        self._state, self._steps = self._packed.zeros(4), 0
        self.centre = np.zeros((1, size), np.float32)  # taken off every input
        self._packed.pack(stack.initial(rng), self._state[0])

    def train(
        self, table: Floats, scores: Doubles, batches: Indices, optimiser: Optimiser, decay: float
    ) -> None:
        examples = table, scores, batches, self.centre
        _train(self._packed.net, self._state, *examples, optimiser, float(decay), self._steps)
        self._steps += len(batches)

    def rate(self, table: Floats) -> Floats:
        """Higher for rows that it takes to be fitter."""
        ratings = np.empty(len(table), np.float32)
        _rate(self._packed.net, self._state[0], table, np.arange(len(table)), self.centre, ratings)
        return ratings

    def state(self) -> State:
        return {"packed": self._state, "steps": np.array(self._steps), "centre": self.centre}

    def restore(self, state: State) -> None:
        self._state[:], self._steps = state["packed"], int(state["steps"])
        self.centre[:] = state["centre"]
