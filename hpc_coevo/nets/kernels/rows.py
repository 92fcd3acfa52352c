"""Work on each value of a chunk: reading, corrupting, activating, and the losses."""

import numpy as np

from hpc_coevo.arrays import Floats, Indices
from hpc_coevo.jit.compiler import helper, inline
from hpc_coevo.jit.maths import bounded_exp, log, normal, sigmoid, subkey
from hpc_coevo.jit.simd import (
    STRIP,
    Strip,
    absolute,
    if_less,
    keep_first,
    load,
    load_first,
    prefetch,
    splat,
    store,
    total,
    uniform,
)
from hpc_coevo.nets.dense import ACTIVATIONS, LEAKY_SLOPE
from hpc_coevo.nets.interface import Objective

IDENTITY, RELU, LEAKY_RELU, ELU, SIGMOID, TANH, SILU = range(len(ACTIVATIONS))
CORRUPTIONS = ("gaussian", "flip", "mask")
GAUSSIAN, FLIP, MASK = range(len(CORRUPTIONS))
_FACTORS = 64  # so many numbers in (1, 2] can be multiplied without overflow


@inline
def read(table: Floats, row: int, column: int) -> Strip:
    """A strip of an unpadded table, with zeros past the row's end."""
    left = table.shape[1] - column
    return load(table, (row, column)) if left >= STRIP else load_first(table, (row, column), left)


@inline
def write(chunk: Floats, row: int, column: int, width: int, strip: Strip) -> None:
    """Store a strip of a row that is `width` long, keeping the padding zero."""
    left = width - column
    store(chunk, (row, column), strip if left >= STRIP else keep_first(strip, left))


@helper
def gather(
    table: Floats, rows: Indices, corruption: int, level: float, key: np.uint64, chunk: Floats
) -> None:
    """Copy rows of the table into a chunk, corrupted at `level`."""
    width = table.shape[1]
    for at in range(len(rows)):
        row_key, following = subkey(key, 2 * rows[at]), rows[min(at + 1, len(rows) - 1)]
        for column in range(0, width, STRIP):
            prefetch(table, (following, column))
            x = read(table, rows[at], column)
            if level > 0 and corruption == GAUSSIAN:
                x += level * normal(row_key, column)
            elif level > 0:
                spoilt = 1.0 - x if corruption == FLIP else splat(0.0)
                x = if_less(uniform(row_key, column), level, spoilt, x)
            write(chunk, at, column, width, x)
        chunk[at, width] = 1


@helper
def subtract(centre: Floats, chunk: Floats, rows: int) -> None:
    """Take a table of one row, or of no columns, off each row."""
    for row in range(rows):
        for column in range(0, centre.shape[1], STRIP):
            store(chunk, (row, column), load(chunk, (row, column)) - read(centre, 0, column))


@helper
def activate(chunk: Floats, rows: int, width: int, activation: int) -> None:
    """Turn a layer's sums into its outputs, in place, and end each row with the bias's 1."""
    for row in range(rows):
        if activation == IDENTITY:
            chunk[row, width] = 1
            continue
        for column in range(0, width, STRIP):
            x = load(chunk, (row, column))
            if activation == RELU:
                x = if_less(x, 0.0, 0.0, x)
            elif activation == LEAKY_RELU:
                x = if_less(x, 0.0, LEAKY_SLOPE * x, x)
            elif activation == ELU:
                x = if_less(x, 0.0, bounded_exp(x) - 1.0, x)
            elif activation == SIGMOID:
                x = sigmoid(x)
            else:
                x = 2.0 * sigmoid(2.0 * x) - 1.0
            write(chunk, row, column, width, x)
        chunk[row, width] = 1


@helper
def activate_silu(chunk: Floats, rows: int, width: int, slopes: Floats) -> None:
    """As `activate`. SiLU's output does not determine its slope, so that is kept too."""
    for row in range(rows):
        for column in range(0, width, STRIP):
            x = load(chunk, (row, column))
            gate = sigmoid(x)
            store(slopes, (row, column), gate + x * gate * (1.0 - gate))
            write(chunk, row, column, width, x * gate)
        chunk[row, width] = 1


@helper
def add(terms: Floats, chunk: Floats, rows: int, width: int) -> None:
    """Add one chunk to another."""
    for row in range(rows):
        for column in range(0, width, STRIP):
            sums = load(chunk, (row, column)) + load(terms, (row, column))
            write(chunk, row, column, width, sums)


@helper
def activate_back(outputs: Floats, deltas: Floats, rows: int, width: int, activation: int) -> None:
    """Multiply deltas by the activation's slope, which its output determines.

    For SiLU, `outputs` holds the slopes themselves.
    """
    for row in range(rows):
        for column in range(0, width, STRIP):
            y, delta = load(outputs, (row, column)), load(deltas, (row, column))
            if activation == RELU:
                delta = if_less(0.0, y, delta, 0.0)
            elif activation == LEAKY_RELU:
                delta = if_less(0.0, y, delta, LEAKY_SLOPE * delta)
            elif activation == ELU:
                delta = if_less(0.0, y, delta, (y + 1.0) * delta)
            elif activation == SIGMOID:
                delta *= y * (1.0 - y)
            elif activation == TANH:
                delta *= 1.0 - y * y
            elif activation == SILU:
                delta *= y
            write(deltas, row, column, width, delta)


@helper
def loss_deltas(
    scores: Floats,
    table: Floats,
    rows: Indices,
    sigmoid_output: bool,
    objective: Objective,
    scale: float,
) -> None:
    """Replace the last layer's sums by `scale` times the gradient of the loss."""
    width = table.shape[1]
    entropy, l1, mse = scale * objective.cross_entropy, scale * objective.l1, scale * objective.mse
    for at in range(len(rows)):
        following = rows[min(at + 1, len(rows) - 1)]
        for column in range(0, width, STRIP):
            prefetch(table, (following, column))
            y = load(scores, (at, column))
            if sigmoid_output:
                y = sigmoid(y)
            error = y - read(table, rows[at], column)
            delta = entropy * error
            if l1 != 0 or mse != 0:
                slope = if_less(error, 0.0, -l1, if_less(0.0, error, l1, 0.0)) + 2 * mse * error
                delta += slope * y * (1.0 - y) if sigmoid_output else slope
            write(scores, at, column, width, delta)


@inline
def _cross_entropy(scores: Floats, at: int, table: Floats, row: int) -> float:
    # Each term has log(1 + exp(-|z|)). The factors of one lane are multiplied, to share a log.
    width, loss = table.shape[1], 0.0
    for block in range(0, width, _FACTORS * STRIP):
        linear, product = splat(0.0), splat(1.0)
        for column in range(block, min(block + _FACTORS * STRIP, width), STRIP):
            z = load(scores, (at, column))
            tail = bounded_exp(0.0 - absolute(z))
            if width - column < STRIP:
                z, tail = keep_first(z, width - column), keep_first(tail, width - column)
            linear += if_less(z, 0.0, 0.0, z) - z * read(table, row, column)
            product += product * tail
        loss += total(linear + log(product))
    return loss


@helper
def loss_sum(
    scores: Floats, table: Floats, rows: Indices, sigmoid_output: bool, objective: Objective
) -> float:
    """The reconstruction loss of a chunk, from the last layer's sums."""
    width, loss = table.shape[1], 0.0
    for at in range(len(rows)):
        if objective.cross_entropy != 0:
            loss += objective.cross_entropy * _cross_entropy(scores, at, table, rows[at])
        if objective.l1 != 0 or objective.mse != 0:
            sums = splat(0.0)
            for column in range(0, width, STRIP):
                y = load(scores, (at, column))
                error = (sigmoid(y) if sigmoid_output else y) - read(table, rows[at], column)
                if width - column < STRIP:
                    error = keep_first(error, width - column)
                sums += objective.l1 * absolute(error) + objective.mse * error * error
            loss += total(sums)
    return loss
