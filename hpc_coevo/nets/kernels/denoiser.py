"""Training and running a denoiser with tied weights, on the autoencoder's building blocks."""

from typing import NamedTuple

import numpy as np

from hpc_coevo.arrays import Floats, Indices
from hpc_coevo.jit.compiler import helper, kernel
from hpc_coevo.jit.maths import sigmoid, subkey
from hpc_coevo.jit.simd import (
    FLUSH_DENORMALS,
    STRIP,
    if_less,
    load,
    store,
    swap_float_mode,
    uniform,
)
from hpc_coevo.nets.interface import Objective, UpdateRule
from hpc_coevo.nets.kernels.layers import CHUNK
from hpc_coevo.nets.kernels.products import descend, multiply, multiply_back, optimiser_step
from hpc_coevo.nets.kernels.rows import activate, activate_back, gather, loss_deltas


class Tied(NamedTuple):
    """A denoiser's packed parameters and working memory."""

    weights: Floats  # [3, panels, visible + 1, strip]: values, with the hidden bias, and moments
    bias: Floats  # [3, panels, 1, strip]: the same for the visible units
    visible: Floats  # a batch's inputs and, below them, its outputs
    hidden: Floats  # a batch's hidden deltas and, below them, its hidden values
    ones: Floats  # a column, the input that the visible bias meets
    width: int  # of the hidden layer
    activation: int


class Corruption(NamedTuple):
    """Noise on the inputs."""

    kind: int  # a place in CORRUPTIONS
    level: float


@helper
def _reconstruct(
    net: Tied, table: Floats, rows: Indices, corruption: Corruption, key: np.uint64
) -> None:
    """Put the corrupted rows in `net.visible`, and their logits below them."""
    count, size = len(rows), table.shape[1]
    outputs, hidden = net.visible[count:], net.hidden[count:]
    gather(table, rows, corruption.kind, corruption.level, key, net.visible)
    multiply(net.visible, count, size + 1, net.weights[0], hidden)
    activate(hidden, count, net.width, net.activation)
    for row in range(count):
        hidden[row, net.width] = 0  # the visible bias is kept apart, so no 1 is to meet it
    multiply_back(hidden, count, net.weights[0], outputs)
    for row in range(count):
        for panel in range(net.bias.shape[1]):
            at = (row, panel * STRIP)
            store(outputs, at, load(outputs, at) + load(net.bias, (0, panel, 0, 0)))


@kernel
def train(
    net: Tied,
    inputs: Floats,
    targets: Floats,
    orders: Indices,
    batch_size: int,
    corruption: Corruption,
    update_rule: UpdateRule,
    decay: float,
    steps: int,
    key: np.uint64,
) -> None:
    """One epoch for each row of `orders`, on the mean over a batch of summed cross-entropies."""
    mode = swap_float_mode(FLUSH_DENORMALS)
    size, entropy = inputs.shape[1], Objective(1.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    # No gradient is accumulated here, so the fourth of each is never touched.
    weights = net.weights[0], net.weights[1], net.weights[2], net.weights[2]
    bias = net.bias[0], net.bias[1], net.bias[2], net.bias[2]
    for epoch in range(len(orders)):
        for start in range(0, orders.shape[1], batch_size):
            rows = orders[epoch][start : start + batch_size]
            count, steps = len(rows), steps + 1
            deltas = net.visible[count:]
            _reconstruct(net, inputs, rows, corruption, subkey(key, epoch))
            loss_deltas(deltas, targets, rows, True, entropy, 1 / count)
            multiply(deltas, count, size, net.weights[0], net.hidden)
            activate_back(net.hidden[count:], net.hidden, count, net.width, net.activation)
            for row in range(count):
                deltas[row, size] = 0
            # Stacked like this, one product sums the gradients of both uses of the weights.
            step = optimiser_step(update_rule, steps, decay)
            descend(net.visible, net.hidden, 2 * count, weights, step, False)
            descend(net.ones, deltas, count, bias, step, False)
    swap_float_mode(mode)


@kernel
def denoise(
    net: Tied,
    table: Floats,
    places: Indices,
    corruption: Corruption,
    key: np.uint64,
    draw: bool,
    floor: float,
    results: Floats,
) -> None:
    """Each row's output, kept `floor` away from 0 and 1, or bits drawn from it."""
    for start in range(0, len(places), CHUNK):
        rows = places[start : start + CHUNK]
        _reconstruct(net, table, rows, corruption, key)
        for at in range(len(rows)):
            row_key = subkey(key, 2 * rows[at] + 1)
            for column in range(0, table.shape[1], STRIP):
                chance = sigmoid(load(net.visible, (len(rows) + at, column)))
                capped = if_less(1 - floor, chance, 1 - floor, chance)
                chance = if_less(chance, floor, floor, capped)
                if draw:
                    chance = if_less(uniform(row_key, column), chance, 1.0, 0.0)
                store(results, (rows[at], column), chance)
