"""The three matrix products of a dense layer, with the optimiser's step fused into the last."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hpc_coevo.arrays import Floats
from hpc_coevo.jit.compiler import helper, inline, macro
from hpc_coevo.jit.simd import (
    GROUP,
    STRIP,
    Strip,
    estimate_inverse_sqrt,
    item,
    load,
    load_four,
    load_group,
    splat,
    store,
    totals,
    view,
    zero_group,
)
from hpc_coevo.nets.interface import UpdateRule

_NEVER_ZERO = 1e-36  # keeps the inverse root of a second moment finite; far below epsilon squared
_BLOCK = 1024 // STRIP  # panels at a time, so that four rows of each stay in the L1 cache


class Step(NamedTuple):
    """One step of an update rule. Adam's bias corrections are in `rate` and `epsilon`."""

    adam: bool
    rate: np.float32
    beta1: np.float32
    beta2: np.float32
    epsilon: np.float32
    keep: np.float32  # of each weight; below 1 it is weight decay, which spares the biases


@helper
def optimiser_step(update_rule: UpdateRule, number: int, decay: float) -> Step:
    """Step `number`, from 1. Moments are kept without their factors (1 - beta), to save work."""
    rate, epsilon = update_rule.rate, update_rule.epsilon
    if update_rule.adam:
        beta1, beta2 = update_rule.beta1, update_rule.beta2
        # Halved, because `_descend` works with twice the root of the second moment.
        second = math.sqrt((1 - beta2) / (1 - beta2 ** float(number))) / 2
        rate *= (1 - beta1) / (1 - beta1 ** float(number)) / second
        epsilon /= second
    return Step(
        update_rule.adam,
        np.float32(rate),
        np.float32(update_rule.beta1),
        np.float32(update_rule.beta2),
        np.float32(epsilon),
        np.float32(1 - update_rule.rate * decay),
    )


def _product_into(finish: Callable[[Any, int, Strip], None]) -> Callable[..., None]:
    """Make a function that computes one strip of the columns of `left @ right`.

    The product is never stored: each of its rows goes from the registers to
    `finish(job, row, strip)`, where `job` is whatever `finish` needs.
    """

    @inline
    def product(left: Floats, rows: int, depth: int, right: Floats, column: int, job: Any) -> None:
        row = 0
        while row + 6 <= rows:  # twelve registers, of the 16 that AVX2 has
            a = b = c = d = e = f = splat(0.0)
            for k in range(depth):
                strip = load(right, (k, column))
                a += item(left, (row, k)) * strip
                b += item(left, (row + 1, k)) * strip
                c += item(left, (row + 2, k)) * strip
                d += item(left, (row + 3, k)) * strip
                e += item(left, (row + 4, k)) * strip
                f += item(left, (row + 5, k)) * strip
            finish(job, row, a)
            finish(job, row + 1, b)
            finish(job, row + 2, c)
            finish(job, row + 3, d)
            finish(job, row + 4, e)
            finish(job, row + 5, f)
            row += 6
        while row < rows:  # two rows at a time; odd and even terms apart, to hide the latency
            lower = min(row + 1, rows - 1)
            a = b = c = d = splat(0.0)
            for k in range(1, depth, 2):
                even, odd = load(right, (k - 1, column)), load(right, (k, column))
                a += item(left, (row, k - 1)) * even
                b += item(left, (lower, k - 1)) * even
                c += item(left, (row, k)) * odd
                d += item(left, (lower, k)) * odd
            if depth % 2:
                strip = load(right, (depth - 1, column))
                a += item(left, (row, depth - 1)) * strip
                b += item(left, (lower, depth - 1)) * strip
            finish(job, row, a + c)
            if lower > row:
                finish(job, lower, b + d)
            row += 2

    return product


@inline
def _write(job: Any, row: int, strip: Strip) -> None:
    outputs, column = job
    store(outputs, (row, column), strip)


@inline
def _accumulate(gradient: Floats, row: int, strip: Strip) -> None:
    store(gradient, (row, 0), load(gradient, (row, 0)) + strip)


@inline
def _blend(job: Any, row: int, strip: Strip) -> None:
    outputs, column, keep = job
    if keep != 0:
        strip += keep * load(outputs, (row, column))
    store(outputs, (row, column), strip)


@inline
def _descend(job: Any, row: int, gradient: Strip) -> None:
    """Update one row of a panel. Only the first `decaying` rows get weight decay."""
    (weights, first, second, earlier, step), adam, accumulated, decaying = job
    at = (row, 0)
    if accumulated:
        gradient += load(earlier, at)
        store(earlier, at, splat(0.0))
    if adam:
        mean = step.beta1 * load(first, at) + gradient
        square = step.beta2 * load(second, at) + (gradient * gradient + _NEVER_ZERO)
        store(first, at, mean)
        store(second, at, square)
        inverse = estimate_inverse_sqrt(square)
        root = square * inverse  # one Newton step below gives twice the exact root
        gradient = mean / (root * (3.0 - root * inverse) + step.epsilon)
    weight = load(weights, at)
    if row < decaying:
        weight *= step.keep
    store(weights, at, weight - step.rate * gradient)


@macro
def _panel(layer: Floats, number: int) -> Any:
    """layer[number], with a row length that the compiler knows."""
    return view(layer, number * layer.shape[1] * STRIP, (layer.shape[1], STRIP))


_product_written = _product_into(_write)
_product_accumulated = _product_into(_accumulate)
_product_blended = _product_into(_blend)
_product_descended = _product_into(_descend)


@helper
def multiply(inputs: Floats, rows: int, depth: int, weights: Floats, outputs: Floats) -> None:
    """outputs = inputs @ weights, over the first `depth` inputs."""
    for panel in range(weights.shape[0]):
        _product_written(inputs, rows, depth, _panel(weights, panel), 0, (outputs, panel * STRIP))


@helper
def matrix_product(
    left: Floats, rows: int, depth: int, right: Floats, columns: int, outputs: Floats, keep: float
) -> None:
    """outputs = keep * outputs + left @ right, where `right` is padded to whole strips."""
    for column in range(0, columns, STRIP):
        _product_blended(left, rows, depth, right, column, (outputs, column, keep))


@inline
def _finish_dots(outputs: Floats, at: tuple[int, int], sums: Any, adding: bool) -> None:
    store(outputs, at, sums + load_four(outputs, at) if adding else sums)


@helper
def multiply_back(deltas: Floats, rows: int, weights: Floats, outputs: Floats) -> None:
    """outputs = deltas @ weights.T without the bias; up to three values past it are spoilt."""
    # Tiles of three rows (a, b, c) by four outputs (0 to 3) fill twelve registers.
    last = weights.shape[1] - 1
    for first in range(0, weights.shape[0], _BLOCK):
        for at in range(0, last, 4):
            at1, at2, at3 = min(at + 1, last), min(at + 2, last), min(at + 3, last)
            for row in range(0, rows, 3):
                row1, row2 = min(row + 1, rows - 1), min(row + 2, rows - 1)
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = zero_group()
                for panel in range(first, min(first + _BLOCK, weights.shape[0])):
                    for lane in range(0, STRIP, GROUP):
                        a = load_group(deltas, (row, panel * STRIP + lane))
                        b = load_group(deltas, (row1, panel * STRIP + lane))
                        c = load_group(deltas, (row2, panel * STRIP + lane))
                        w = load_group(weights, (panel, at, lane))
                        a0, b0, c0 = a0 + a * w, b0 + b * w, c0 + c * w
                        w = load_group(weights, (panel, at1, lane))
                        a1, b1, c1 = a1 + a * w, b1 + b * w, c1 + c * w
                        w = load_group(weights, (panel, at2, lane))
                        a2, b2, c2 = a2 + a * w, b2 + b * w, c2 + c * w
                        w = load_group(weights, (panel, at3, lane))
                        a3, b3, c3 = a3 + a * w, b3 + b * w, c3 + c * w
                _finish_dots(outputs, (row, at), totals(a0, a1, a2, a3), first > 0)
                if row1 > row:
                    _finish_dots(outputs, (row1, at), totals(b0, b1, b2, b3), first > 0)
                if row2 > row1:
                    _finish_dots(outputs, (row2, at), totals(c0, c1, c2, c3), first > 0)


@helper
def accumulate(inputs: Floats, deltas: Floats, rows: int, gradient: Floats) -> None:
    """gradient += inputs.T @ deltas, for a chunk that is not its batch's last."""
    for panel in range(gradient.shape[0]):
        job = _panel(gradient, panel)
        _product_accumulated(inputs.T, gradient.shape[1], rows, deltas, panel * STRIP, job)


@helper
def descend(
    inputs: Floats, deltas: Floats, rows: int, state: Any, step: Step, accumulated: bool
) -> None:
    """Step along inputs.T @ deltas without ever storing that gradient.

    `state` is the weights, Adam's two moments, and what `accumulate` has summed.
    """
    weights, first, second, earlier = state
    height = weights.shape[1]
    for panel in range(weights.shape[0]):
        job = (
            _panel(weights, panel),
            _panel(first, panel),
            _panel(second, panel),
            _panel(earlier, panel),
            step,
        )
        column = panel * STRIP
        # With small batches this is most of the run, so it gets a copy without the branches.
        if step.adam and not accumulated and step.keep == 1:
            _product_descended(inputs.T, height, rows, deltas, column, (job, True, False, 0))
        else:
            general = job, step.adam, accumulated, height - 1
            _product_descended(inputs.T, height, rows, deltas, column, general)
