"""Search spaces: all that an optimiser may know of a problem."""

import abc
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from hpc_coevo.arrays import Array, Doubles
from hpc_coevo.errors import UserError

Goal = Literal["min", "max"]


@dataclass(frozen=True)
class Space(abc.ABC):
    """The solutions that an optimiser may propose. A solution is a row of `size` values.

    Attributes:
        size: The number of bits or real values in a solution.
        goal: Whether the best fitness is the lowest ("min") or the highest ("max").
        noisy: Whether one solution can get different fitness values.

    >>> space = BitSpace(4, "min")
    >>> space.random(3, np.random.default_rng(1)).shape
    (3, 4)
    >>> space.empty()
    array([], shape=(0, 4), dtype=uint8)
    >>> space.scores(np.array([2.0, np.nan])).tolist()
    [-2.0, -inf]
    """

    size: int
    goal: Goal
    noisy: bool = field(default=False, kw_only=True)

    @property
    @abc.abstractmethod
    def bounds(self) -> Doubles | None:
        """A row of lower bounds and a row of upper ones, shape (2, size). None for bits."""

    @property
    def sign(self) -> float:
        """Times fitness, it gives a score that is to be maximised."""
        return 1.0 if self.goal == "max" else -1.0

    def scores(self, fitness: Doubles) -> Doubles:
        """Fitness turned so that higher is better. A failure (NaN) scores minus infinity."""
        return np.fmax(self.sign * fitness, -np.inf)

    @abc.abstractmethod
    def random(self, count: int, rng: np.random.Generator) -> Array:
        """Solutions that are drawn uniformly, shape (count, size)."""

    def empty(self) -> Array:
        """A batch of no solutions, shape (0, size), of the type that `random` gives."""
        return self.from_users(np.empty((0, self.size)))

    @abc.abstractmethod
    def contains(self, solutions: Array) -> Array:
        """For each value of these solutions, whether it is allowed."""

    @abc.abstractmethod
    def for_users(self, solutions: Array) -> Array:
        """A copy in the type that users' code gets."""

    @abc.abstractmethod
    def from_users(self, solutions: Array) -> Array:
        """A copy in the type that built-in optimisers and problems work in."""


@dataclass(frozen=True)
class BitSpace(Space):
    """Bit strings. Our code holds bits in bytes, and users' code gets them as int64.

    In bytes, `2 * x - 1` or `sum(x)` would silently wrap around.
    """

    draws_for_users: bool = field(default=False, kw_only=True)

    @property
    def bounds(self) -> None:
        return None

    def random(self, count: int, rng: np.random.Generator) -> Array:
        strings = rng.integers(2, size=(count, self.size), dtype=np.uint8)
        return self.for_users(strings) if self.draws_for_users else strings

    def empty(self) -> Array:
        return self.for_users(super().empty()) if self.draws_for_users else super().empty()

    def contains(self, solutions: Array) -> Array:
        return np.asarray((solutions == 0) | (solutions == 1))

    def for_users(self, solutions: Array) -> Array:
        return solutions.astype(np.int64)

    def from_users(self, solutions: Array) -> Array:
        return solutions.astype(np.uint8, order="C")


@dataclass(frozen=True)
class RealSpace(Space):
    """Real vectors in a box, from `low` to `high` in each coordinate."""

    low: Doubles
    high: Doubles

    @property
    def bounds(self) -> Doubles:
        return np.array([self.low, self.high])

    @property
    def span(self) -> Doubles:
        """The box's length along each coordinate."""
        return self.high - self.low

    def random(self, count: int, rng: np.random.Generator) -> Array:
        return rng.uniform(self.low, self.high, (count, self.size))

    def contains(self, solutions: Array) -> Array:
        return np.asarray((self.low <= solutions) & (solutions <= self.high))

    def for_users(self, solutions: Array) -> Array:
        return solutions.astype(np.float64)

    def from_users(self, solutions: Array) -> Array:
        return solutions.astype(np.float64, order="C")


def require_bits(space: Space, method: str) -> BitSpace:
    """The space if it is of bits; otherwise a `UserError` that names the method."""
    if not isinstance(space, BitSpace):
        raise UserError(f"{method} needs bits, and this problem has real values")
    return space


def require_reals(space: Space, method: str) -> RealSpace:
    """The space if it is of real values; otherwise a `UserError` that names the method."""
    if not isinstance(space, RealSpace):
        raise UserError(f"{method} needs real values, and this problem has bits")
    return space
