"""Joint training with SOAP (Vyas et al., 2024): Adam in the eigenbases of each layer's gradients.

A layer's gradient G is shaped (inputs + 1, outputs). With L and R the eigenvectors of the sums of
G @ G.T and G.T @ G, Adam sees L.T @ G @ R, and its step is rotated back. The kernels keep those
sums; `hpc_coevo.nets.soap` finds their eigenvectors. All matrices here are padded as chunks are.

The gradient passes a ReLU at the decoder's output as if it were not there. So an output below zero
costs nothing where the target is zero, and is still pulled up where it is not.
"""

from typing import Any, NamedTuple

import numpy as np

from hpc_coevo.arrays import Array, Floats, Indices
from hpc_coevo.jit.compiler import helper, kernel, macro
from hpc_coevo.jit.simd import FLUSH_DENORMALS, STRIP, load, sqrt, store, swap_float_mode, view
from hpc_coevo.nets.interface import Objective, UpdateRule
from hpc_coevo.nets.kernels.autoencoder import encode_chunk, feed, sample_back
from hpc_coevo.nets.kernels.layers import (
    Net,
    backward,
    chunk_of,
    deltas_of,
    exit_of,
    forward,
    panels_of,
    row_length,
)
from hpc_coevo.nets.kernels.products import matrix_product
from hpc_coevo.nets.kernels.rows import loss_deltas

TALL_CHUNK = 96  # rows; batches are large here, and a taller chunk reads the weights less often
COVARIANCE_INTERVAL = 4  # steps; the sums change slowly, and cost two products

# Where each matrix of a layer starts in `Learning.memory`. A side that is not rotated has -1.
MATRICES = np.dtype(
    [
        ("gradient", np.int64),
        ("first", np.int64),  # Adam's moments, in the rotated coordinates
        ("second", np.int64),
        ("left", np.int64),
        ("left_sum", np.int64),
        ("right", np.int64),
        ("right_transposed", np.int64),
        ("right_sum", np.int64),
    ]
)


class Learning(NamedTuple):
    """One network with all that SOAP keeps for it."""

    net: Net
    packed: Floats
    matrices: Array  # of MATRICES, one for each layer after the linear path, which is not trained
    memory: Floats
    scratch: Floats  # room for any layer's gradient, or for its transpose
    rates: Floats  # for those layers, the learning rate as a multiple of the update rule's


@macro
def _matrix(memory: Floats, start: int, rows: int, columns: int) -> Any:
    return view(memory, start, (rows, row_length(columns)))


@helper
def _add_gradients(side: Learning, rows: int, last: Floats, keep: float) -> None:
    """Add a chunk's gradient to `keep` times the gradient so far."""
    for number in range(len(side.matrices)):
        layer = side.net.layers[number + 1]
        height, width = layer.inputs + 1, layer.outputs
        inputs = chunk_of(side.net.values, layer.source, layer.inputs)
        gradient = _matrix(side.memory, side.matrices[number].gradient, height, width)
        deltas = deltas_of(side.net, number + 1, last)
        matrix_product(inputs.T, height, rows, deltas, width, gradient, keep)


@helper
def _add_covariances(side: Learning, number: int) -> None:
    layer, at = side.net.layers[number + 1], side.matrices[number]
    height, width = layer.inputs + 1, layer.outputs
    gradient = _matrix(side.memory, at.gradient, height, width)
    if at.left >= 0:
        transposed = _matrix(side.scratch, 0, width, height)
        for column in range(width):
            for row in range(height):
                transposed[column, row] = gradient[row, column]
            for row in range(height, transposed.shape[1]):
                transposed[column, row] = 0
        left_sum = _matrix(side.memory, at.left_sum, height, height)
        matrix_product(gradient, height, width, transposed, height, left_sum, 1.0)
    if at.right >= 0:
        right_sum = _matrix(side.memory, at.right_sum, width, width)
        matrix_product(gradient.T, width, height, gradient, width, right_sum, 1.0)


@helper
def _step(side: Learning, number: int, rule: UpdateRule, steps: int, decay: float) -> None:
    """Update one layer's weights. Its gradient is spoilt."""
    layer, at, memory = side.net.layers[number + 1], side.matrices[number], side.memory
    height, width = layer.inputs + 1, layer.outputs
    # Each product reads `current` and writes `other`, and then the two change places.
    current = _matrix(memory, at.gradient, height, width)
    other = _matrix(side.scratch, 0, height, width)
    if at.left >= 0:
        left = _matrix(memory, at.left, height, height)
        matrix_product(left.T, height, height, current, width, other, 0.0)
        current, other = other, current
    if at.right >= 0:
        right = _matrix(memory, at.right, width, width)
        matrix_product(current, height, width, right, width, other, 0.0)
        current, other = other, current

    first = _matrix(memory, at.first, height, width)
    second = _matrix(memory, at.second, height, width)
    first_bias, second_bias = 1 - rule.beta1 ** float(steps), 1 - rule.beta2 ** float(steps)
    for row in range(height):
        for column in range(0, width, STRIP):
            place = (row, column)
            gradient = load(current, place)
            mean = rule.beta1 * load(first, place) + (1 - rule.beta1) * gradient
            square = rule.beta2 * load(second, place) + (1 - rule.beta2) * gradient * gradient
            store(first, place, mean)
            store(second, place, square)
            store(current, place, mean / (sqrt(square * (1 / second_bias)) + rule.epsilon))

    if at.left >= 0:
        left = _matrix(memory, at.left, height, height)
        matrix_product(left, height, height, current, width, other, 0.0)
        current, other = other, current
    if at.right >= 0:
        right = _matrix(memory, at.right_transposed, width, width)
        matrix_product(current, height, width, right, width, other, 0.0)
        current = other

    weights = panels_of(side.packed, layer)
    rate = rule.rate * side.rates[number] / first_bias
    keep = 1 - rule.rate * decay
    for panel in range(len(weights)):
        for row in range(height):
            change = rate * load(current, (row, panel * STRIP))
            store(weights, (panel, row, 0), keep * load(weights, (panel, row, 0)) - change)


@helper
def _descend(side: Learning, rule: UpdateRule, steps: int, decay: float) -> None:
    for number in range(len(side.matrices)):
        if (steps - 1) % COVARIANCE_INTERVAL == 0:
            _add_covariances(side, number)
        _step(side, number, rule, steps, decay)


@kernel
def train(
    encoder: Learning,
    decoder: Learning,
    inputs: Floats,
    places: Indices,
    data: Floats,
    rows: Indices,
    objective: Objective,
    rule: UpdateRule,
    decay: float,
    steps: int,
    key: np.uint64,
) -> None:
    """Learn to give `data[rows]` for `inputs[places]`, after `steps` earlier steps.

    Both `places` and `rows` are shaped (steps, batch size). The noise follows from the places.
    """
    mode = swap_float_mode(FLUSH_DENORMALS)
    outputs = exit_of(decoder.net, decoder.net.values)
    head_deltas = exit_of(encoder.net, encoder.net.deltas)
    batch_size = rows.shape[1]
    for batch in range(len(rows)):
        for start in range(0, batch_size, TALL_CHUNK):
            chunk = places[batch][start : start + TALL_CHUNK]
            targets = rows[batch][start : start + TALL_CHUNK]
            count, keep = len(chunk), 1.0 if start else 0.0
            feed(encoder.net, inputs, chunk, objective.input_noise, key)
            encode_chunk(encoder.net, encoder.packed, decoder.net, chunk, objective, key)
            forward(decoder.net, decoder.packed, count)
            loss_deltas(outputs, data, targets, False, objective, 1 / batch_size)
            backward(decoder.net, decoder.packed, count, outputs, True)
            _add_gradients(decoder, count, outputs, keep)
            sample_back(encoder.net, decoder.net, count, objective.kl / batch_size)
            backward(encoder.net, encoder.packed, count, head_deltas, False)
            _add_gradients(encoder, count, head_deltas, keep)
        _descend(encoder, rule, steps + batch + 1, decay)
        _descend(decoder, rule, steps + batch + 1, decay)
    swap_float_mode(mode)
