"""Benchmark functions on real vectors, all with a minimum of 0."""

import numpy as np

from hpc_coevo.arrays import Doubles
from hpc_coevo.problems.problem import Problem
from hpc_coevo.spaces import RealSpace

_SHIFT_REACH = 0.8  # a shifted optimum lies within this share of the bounds


def sphere(x: Doubles) -> Doubles:
    """The sum of squares of each row of `x`."""
    return np.asarray((x * x).sum(axis=1))


def rosenbrock(x: Doubles) -> Doubles:
    """For each row of `x`: a narrow, curved valley, lowest where all coordinates are 1."""
    head = x[:, :-1]
    return np.asarray((100 * (x[:, 1:] - head * head) ** 2 + (1 - head) ** 2).sum(axis=1))


def rastrigin(x: Doubles) -> Doubles:
    """For each row of `x`: a sphere with a local minimum near each point of whole numbers."""
    return np.asarray((x * x + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1))


# Each function, the bound of its coordinates, and the value that they all have at its optimum.
_FUNCTIONS = {
    "sphere": (sphere, 5.12, 0.0),
    "rosenbrock": (rosenbrock, 2.048, 1.0),
    "rastrigin": (rastrigin, 5.12, 0.0),
}


class RealBenchmark(Problem):
    """A function by name. If it is `shifted`, `rng` moves its optimum away from the centre."""

    optimum = 1e-8  # near enough to 0

    def __init__(self, name: str, size: int, shifted: bool, rng: np.random.Generator) -> None:
        self._function, bound, best = _FUNCTIONS[name]
        self.space = RealSpace(size, "min", np.full(size, -bound), np.full(size, bound))
        moved = _SHIFT_REACH * rng.uniform(-bound, bound, size)
        self.shift = moved - best if shifted else np.zeros(size)

    def __call__(self, solutions: Doubles) -> Doubles:
        return self._function(solutions - self.shift)
