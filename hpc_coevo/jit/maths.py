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
_LOWEST_EXPONENT = -87.0  # exp of anything lower is too small for a normal float32
_HIGHEST_EXPONENT = 88.0  # exp of anything higher comes close to overflowing a float32
_SECOND_DRAW = 1 << 30  # counters of a row's second uniform draw; no row is this long


@inline
def bounded_exp(x: Strip) -> Strip:
    """exp(x) for x <= 88, as 2^whole * 2^rest, where whole + rest = x / ln 2."""
    x = if_less(x, _LOWEST_EXPONENT, _LOWEST_EXPONENT, x)
    rounded = x * (1 / _LN2) + ROUNDER
    whole = rounded - ROUNDER
    rest = x * (1 / _LN2) - whole
    # 2^rest by Chebyshev interpolation on [-0.5, 0.5]. The terms are taken in pairs (Estrin's
    # scheme), so that the CPU can work on three pairs at once.
    square = rest * rest
    high_terms = (0.009666369 + rest * 0.00133813) * square + (0.24022349 + rest * 0.05550381)
    return (high_terms * square + (1.0 + rest * 0.693147181)) * power_of_two(rounded)


@inline
def exp(x: Strip) -> Strip:
    """exp(x), infinite above 88."""
    return if_less(_HIGHEST_EXPONENT, x, math.inf, bounded_exp(x))


@inline
def log(x: Strip) -> Strip:
    """log(x) for finite x > 0, where x = mantissa * 2^exponent with a mantissa near 1."""
    exponent = floor_log2(x * math.sqrt(2))
    mantissa = x * power_of_two(ROUNDER - exponent)
    # log(mantissa) = 2 atanh(z), whose series converges quickly.
    z = (mantissa - 1.0) / (mantissa + 1.0)
    square = z * z
    return exponent * _LN2 + z * (2.0 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@inline
def sigmoid(x: Strip) -> Strip:
    """1 / (1 + exp(-x))."""
    return 1.0 / (1.0 + bounded_exp(if_less(x, _LOWEST_EXPONENT, -_LOWEST_EXPONENT, 0.0 - x)))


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
    # The Taylor series of sin(angle), up to the 11th power.
    square = angle * angle
    high_terms = 1 / 120 + square * (-1 / 5040 + square * (1 / 362880 - square * (1 / 39916800)))
    return radius * angle * (1.0 + square * (-1 / 6 + square * high_terms))
