"""A small network that learns, from recent evaluations, which of two strings is fitter."""

import math

import numpy as np

from hpc_coevo.arrays import Array, Bits, Doubles, Floats, Indices, State
from hpc_coevo.jit.compiler import helper, kernel
from hpc_coevo.jit.simd import FLUSH_DENORMALS, swap_float_mode
from hpc_coevo.nets.dense import Stack
from hpc_coevo.nets.interface import UpdateRule
from hpc_coevo.nets.kernels.layers import CHUNK, Net, backward, entrance, exit_of, forward, learn
from hpc_coevo.nets.kernels.products import optimiser_step
from hpc_coevo.nets.kernels.rows import GAUSSIAN, gather, subtract
from hpc_coevo.nets.packing import PackedStack

# The values here were tuned together, on knapsacks and formulas.
RECENT = 2500  # evaluations that it learns from; older ones are from where the search no longer is
_HIDDEN = 16  # units; each can stand for one constraint
_STEPS = 4  # of training in each turn of its search
_BATCH = 96  # rows in a step: four of the kernels' chunks
_DECAY = 0.1  # of the weights, so that it forgets with its table
_ADAM = UpdateRule(rate=0.03, beta1=0.9, beta2=0.99)
# Strings near the best agree in most bits, and it learns their differences faster when centred.
_CENTRED = 32  # the newest strings, towards whose mean the inputs' origin moves
_CENTRING = 0.1  # the share of the way that it moves in a turn

_STATE_ROWS = 4  # that `learn` works on: the weights, Adam's two moments, and the gradient
_SAVED_ROWS = 3  # the gradient starts afresh in each step


def signs(bits: Array) -> Floats:
    """Bits as -1 and 1."""
    return np.asarray(np.float32(2) * bits - np.float32(1))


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
    update_rule: UpdateRule,
    decay: float,
    steps: int,
) -> None:
    """A step for each batch of rows, on the logistic ranking loss of all pairs within a chunk."""
    mode = swap_float_mode(FLUSH_DENORMALS)
    ratings, deltas = exit_of(net, net.values), exit_of(net, net.deltas)
    for batch in range(len(batches)):
        step = optimiser_step(update_rule, steps + batch + 1, decay)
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
    """A surrogate model that ranks strings, with the table of evaluations that it learns from."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self._stack = Stack((size, _HIDDEN, 1), ("relu", "identity"))
        self._packed = PackedStack(self._stack)
        self._state, self._steps = self._packed.zeros(_STATE_ROWS), 0
        self._packed.pack(self._stack.initial(rng), self._state[0])
        self._centre = np.zeros((1, size), np.float32)  # taken off every input
        self._table, self._scores = np.zeros((RECENT, size), np.float32), np.zeros(RECENT)
        self.told = 0

    def remember(self, strings: Bits, scores: Doubles) -> None:
        places = (self.told + np.arange(len(strings)))[-RECENT:] % RECENT
        self._table[places], self._scores[places] = signs(strings[-RECENT:]), scores[-RECENT:]
        self.told += len(strings)

    def newest(self, count: int = RECENT) -> tuple[Floats, Doubles]:
        """Strings as signs, and their scores."""
        places = np.arange(self.told - min(count, self.told, RECENT), self.told) % RECENT
        return self._table[places], self._scores[places]

    def train(self, rng: np.random.Generator, ceiling: float = math.inf) -> None:
        """A few steps, for which all scores above `ceiling` are alike."""
        self._centre += _CENTRING * (self.newest(_CENTRED)[0].mean(axis=0) - self._centre)
        batches = rng.integers(min(self.told, RECENT), size=(_STEPS, _BATCH))
        examples = self._table, np.minimum(self._scores, ceiling), batches, self._centre
        _train(self._packed.net, self._state, *examples, _ADAM, _DECAY, self._steps)
        self._steps += _STEPS

    def rate(self, table: Floats) -> Floats:
        """Higher for rows of signs that it takes to be fitter."""
        ratings, rows = np.empty(len(table), np.float32), np.arange(len(table))
        _rate(self._packed.net, self._state[0], table, rows, self._centre, ratings)
        return ratings

    def _flat(self, packed: Floats) -> Floats:
        flat = np.empty(self._stack.size, np.float32)
        self._packed.unpack(packed, flat)
        return flat

    def around(self, row: Floats) -> tuple[Floats, Floats, Floats]:
        """The hidden units' weights, their sums for this row, and their weights in the rating."""
        (weights, bias), (outputs, _) = self._stack.layers(self._flat(self._state[0]))
        return weights, (weights * (row - self._centre)).sum(axis=1) + bias, outputs[0]

    def state(self) -> State:
        return {
            "network": np.array([self._flat(packed) for packed in self._state[:_SAVED_ROWS]]),
            "counts": np.array([self._steps, self.told]),
            "centre": self._centre,
            "strings": self._table > 0,
            "scores": self._scores,
        }

    def restore(self, state: State) -> None:
        self._steps, self.told = state["counts"].tolist()
        for flat, packed in zip(state["network"], self._state, strict=False):
            self._packed.pack(flat, packed)
        self._centre[:] = state["centre"]
        self._table[:], self._scores[:] = signs(state["strings"]), state["scores"]
