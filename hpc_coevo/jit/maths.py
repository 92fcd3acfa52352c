"""Elementary functions and random numbers on strips, to float32 accuracy. NaN stays NaN."""

import math

import numpy as np

from hpc_coevo.jit.compiler import inline
from hpc_coevo.jit.simd import (
    ROUNDER,
    Strip,
    floor_log2,
    if_less,
    power_of_two,
    sqrt,
    uniform,
)

_LN2 = math.log(2)
_SECOND_DRAW = 1 << 30  # counters of a row's second uniform draw; no row is this long


@inline
def bounded_exp(x: Strip) -> Strip:
    """exp(x) for x <= 88."""
    x = if_less(x, -87.0, -87.0, x)
    rounded = x * (1 / _LN2) + ROUNDER
    twos = rounded - ROUNDER
    r = x * (1 / _LN2) - twos
    square = r * r  # 2^r by Chebyshev interpolation on [-0.5, 0.5], in three short chains
    high = (0.009666369 + r * 0.00133813) * square + (0.24022349 + r * 0.05550381)
    return (high * square + (1.0 + r * 0.693147181)) * power_of_two(rounded)


@inline
def exp(x: Strip) -> Strip:
    """exp(x), infinite from 88 on."""
    return if_less(88.0, x, math.inf, bounded_exp(x))


@inline
def log(x: Strip) -> Strip:
    """log(x) for finite x > 0, by the series of atanh."""
    twos = floor_log2(x * math.sqrt(2))
    mantissa = x * power_of_two(ROUNDER - twos)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    square = z * z
    return twos * _LN2 + z * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@inline
def sigmoid(x: Strip) -> Strip:
    return 1.0 / (1.0 + bounded_exp(if_less(x, -87.0, 87.0, 0.0 - x)))


@inline
def subkey(key: np.uint64, number: int) -> np.uint64:
    """An independent key for each number (SplitMix64's output function)."""
    bits = np.uint64(key) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def normal(key: np.uint64, first: int) -> Strip:
    """Standard normal numbers for the counters from `first` on (Box and Muller)."""
    radius = sqrt(-2.0 * log(uniform(key, first)))
    angle = (uniform(key, first + _SECOND_DRAW) - 0.5) * math.pi
    square = angle * angle
    series = 1 / 120 + square * (-1 / 5040 + square * (1 / 362880 - square * (1 / 39916800)))
    return radius * angle * (1.0 + square * (-1 / 6 + square * series))
