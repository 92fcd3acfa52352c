"""What an evaluator needs of a problem."""

from hpc_coevo.arrays import Array, Doubles
from hpc_coevo.spaces import Space


class Problem:
    """A space, and a fitness function that takes a batch of its solutions."""

    space: Space
    optimum: float | None = None  # or a bound on it, which a run may stop at

    def __call__(self, solutions: Array) -> Doubles:
        """The fitness of each row."""
        raise NotImplementedError
