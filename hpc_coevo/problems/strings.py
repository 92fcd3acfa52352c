"""Benchmark functions on bit strings."""

import numpy as np

from hpc_coevo.arrays import Bits, Doubles
from hpc_coevo.jit.compiler import kernel
from hpc_coevo.problems.problem import Problem
from hpc_coevo.spaces import BitSpace

_SIDE = 9  # of a pattern, in pixels
_TRAP_BITS = 5
_EIGHT_ONES = 0x0101010101010101  # as bytes, seen as one word


@kernel
def _hiff(strings: Bits, blocks: Bits, fitness: Doubles) -> None:
    """Join neighbouring `blocks` level by level.

    A block is 1 if it is all zeros, 2 if it is all ones and 0 if it is mixed, so AND joins two.
    """
    for row in range(len(strings)):
        count = strings.shape[1]  # of blocks at this level
        worth = 1  # of one that is not mixed
        total = count
        for at in range(count):
            blocks[at] = strings[row, at] + 1
        while count > 1:
            count //= 2
            worth *= 2
            for at in range(count):
                blocks[at] = blocks[2 * at] & blocks[2 * at + 1]
                total += worth * (blocks[at] != 0)
        fitness[row] = total


def hiff(strings: Bits) -> Doubles:
    """Each aligned block of 1, 2, 4, ... equal bits is worth its length."""
    fitness = np.empty(len(strings))
    _hiff(np.ascontiguousarray(strings), np.empty(strings.shape[1], np.uint8), fitness)
    return fitness


def royal_road(strings: Bits) -> Doubles:
    """Each aligned block of eight ones is worth 8."""
    blocks = np.ascontiguousarray(strings).view(np.uint64)
    return np.asarray(8.0 * (blocks == _EIGHT_ONES).sum(axis=1))


def trap(strings: Bits) -> Doubles:
    """A block of five is worth 5 if all are ones, and otherwise one less than its zeros."""
    ones = strings.reshape(len(strings), -1, _TRAP_BITS).sum(axis=2, dtype=np.int8)
    worths = np.where(ones == _TRAP_BITS, _TRAP_BITS, _TRAP_BITS - 1 - ones)
    return np.asarray(worths.sum(axis=1, dtype=np.float64))


@kernel
def _count_ones(strings: Bits, fitness: Doubles) -> None:
    for row in range(len(strings)):
        ones = 0
        for at in range(strings.shape[1]):
            ones += strings[row, at]
        fitness[row] = ones


def max_ones(strings: Bits) -> Doubles:
    """The number of ones in each row of `strings`."""
    fitness = np.empty(len(strings))
    _count_ones(np.ascontiguousarray(strings), fitness)
    return fitness


class BitBenchmark(Problem):
    """All but MaxOnes see the string through a random mask, so that no bit value is favoured."""

    def __init__(self, name: str, size: int, shuffled: bool, rng: np.random.Generator) -> None:
        functions = {"max-ones": max_ones, "hiff": hiff, "royal-road": royal_road, "trap": trap}
        self._function, self.space = functions[name], BitSpace(size, "max")
        self.optimum = size * size.bit_length() if name == "hiff" else size
        if name == "max-ones":
            self.mask = np.zeros(size, np.uint8)
        else:
            self.mask = rng.integers(2, size=size, dtype=np.uint8)
        self.order = rng.permutation(size) if shuffled else None

    def __call__(self, solutions: Bits) -> Doubles:
        masked = solutions ^ self.mask
        return self._function(masked if self.order is None else masked[:, self.order])


class NearestOf(Problem):
    """The Hamming distance to the nearest of some strings."""

    optimum = 0

    def __init__(self, strings: Bits) -> None:
        self._strings, self.space = strings, BitSpace(strings.shape[1], "min")

    def __call__(self, solutions: Bits) -> Doubles:
        distances = [max_ones(solutions ^ string) for string in self._strings]
        return np.asarray(np.min(distances, axis=0))


def pattern(name: str) -> Bits:
    """A 9x9 image: `box`, `cross`, or a B or an X for each quadrant in reading order."""
    rows, columns = np.indices((_SIDE, _SIDE))
    box = (rows % (_SIDE - 1) == 0) | (columns % (_SIDE - 1) == 0)
    cross = (rows == columns) | (rows + columns == _SIDE - 1)
    spelt_out = {"box": "BBBB", "cross": "XXXX"}.get(name, name)
    letters = np.array(list(spelt_out))
    quadrant = 2 * (rows > _SIDE // 2) + (columns > _SIDE // 2)
    return np.asarray(np.where(letters[quadrant] == "B", box, cross), np.uint8).ravel()
