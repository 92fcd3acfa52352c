"""What an optimiser is: the one interface of built-in methods and of users' own."""

from typing import Protocol

from hpc_coevo.arrays import Array, Doubles


class AskAndTell(Protocol):
    """A class with these two methods, built as `Class(space, rng, **keywords)`.

    Several batches may be out at a time. Each comes back whole, but in any order, or never.

    It is saved in one of two ways. A built-in class may annotate an attribute `state`, which is a
    dataclass (see `state.py`) that holds all that changes, apart from `rng`. It is then trusted:
    what `ask` returns is neither checked nor converted. Any other class, and every user's class,
    is checked, and is resumed by asking and telling it everything again (see `replay.py`).

    Optional declarations are listed under "Adding a method" in docs/architecture.md.
    """

    def ask(self) -> Array:
        """New solutions, one to a row. No rows mean that nothing is left to try."""

    def tell(self, solutions: Array, fitness: Doubles) -> None:
        """Learn from a batch that `ask` gave. Fitness has the user's sign, and NaN is a failure."""
