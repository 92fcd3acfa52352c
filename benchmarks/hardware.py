"""What one core can do: fused multiply-adds a second, and bytes a second through its L2 cache."""

import numba

from benchmarks.timing import side_by_side
from hpc_coevo.arrays import aligned_zeros
from hpc_coevo.jit.simd import STRIP, load, splat, store, total


@numba.njit
def _multiply_add(rounds, x):
    m = splat(x)
    a, b, c, d, e, f = m, m + 1.0, m + 2.0, m + 3.0, m + 4.0, m + 5.0
    for _ in range(rounds):
        a, b, c, d, e, f = a * m + m, b * m + m, c * m + m, d * m + m, e * m + m, f * m + m
    return total(a + b + c + d + e + f)


@numba.njit
def _rewrite(rounds, memory):
    for _ in range(rounds):
        for at in range(0, len(memory), STRIP):
            store(memory, (at,), load(memory, (at,)) + 1.0)


def limits():
    rounds, memory = 10**7, aligned_zeros(2**16)
    arithmetic, cache = side_by_side(
        lambda: _multiply_add(rounds, 0.5), lambda: _rewrite(5000, memory)
    )
    return 6 * STRIP * rounds / arithmetic, 2 * 5000 * memory.nbytes / cache
