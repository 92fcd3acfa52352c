"""The object that `hpc_coevo.optimiser` gives, for those who write their own loop."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Doubles, State
from hpc_coevo.errors import UserError
from hpc_coevo.evaluation.best import BestSoFar
from hpc_coevo.messages import counted
from hpc_coevo.search.driver import Driver
from hpc_coevo.search.selection import keys_of


@dataclass
class _Answers:
    """What has been told so far of one batch that is out."""

    fitness: Doubles
    known: Array
    rows_by_key: dict[bytes, list[int]] | None = None  # of the rows that are not known

    @classmethod
    def none_of(cls, count: int) -> "_Answers":
        return cls(np.zeros(count), np.zeros(count, bool))


class Optimiser:
    """`ask` for solutions, evaluate them as you like, and `tell` their fitness.

    Several batches can be out at once, and solutions can be told in any order or grouping.

    >>> import hpc_coevo
    >>> optimiser = hpc_coevo.optimiser("umda", size=8, goal="max", population=30)
    >>> for _ in range(5):
    ...     first, second = optimiser.ask(), optimiser.ask()
    ...     optimiser.tell(second, second.sum(axis=1))
    ...     optimiser.tell(first, first.sum(axis=1))
    >>> optimiser.best_fitness, optimiser.best_solution.tolist()
    (8.0, [1, 1, 1, 1, 1, 1, 1, 1])
    """

    def __init__(self, driver: Driver) -> None:
        self._driver, self.space = driver, driver.space
        self._best = BestSoFar(self.space.sign)
        self._answers: list[_Answers] = []  # one for each batch of `driver.pending`
        self._latest_is_out = False

    @property
    def best_fitness(self) -> float:
        """The best value that has been told; NaN before any."""
        return self._best.fitness

    @property
    def best_solution(self) -> Array | None:
        """The solution that has `best_fitness`, shape (size,); None before any."""
        return self.space.for_users(self._best.solution) if len(self._best.solution) else None

    def ask(self) -> Array:
        """A new batch, shape (count, size): int64 bits or float64 values.

        It has no rows if nothing is left to try.
        """
        batch = self._driver.ask()
        self._latest_is_out = len(batch) > 0
        if len(batch):
            self._answers.append(_Answers.none_of(len(batch)))
        return self.space.for_users(batch)

    def tell(self, solutions: Any, fitness: Any = None) -> None:
        """Give one value for each solution. NaN marks a failure, which ranks last.

        Args:
            solutions: Rows that `ask` gave, shape (count, size).
            fitness: Their values, shape (count,).

        `tell(fitness)` is short for telling the whole batch that `ask` gave last, in its order.
        """
        if fitness is None:
            self._tell_latest(self._values(solutions))
            return
        rows, values = np.atleast_2d(solutions), self._values(fitness)
        if rows.shape != (len(values), self.space.size):
            wanted = counted(len(values), "fitness value")
            raise UserError(f"tell got solutions of shape {rows.shape} for {wanted}")
        places = self._places_of(rows)
        self._record(self.space.from_users(rows), values)
        for (batch, row), value in zip(places, values.tolist(), strict=True):
            self._answers[batch].fitness[row], self._answers[batch].known[row] = value, True
        for batch in sorted({batch for batch, _ in places}, reverse=True):
            if self._answers[batch].known.all():
                self._pass_on(batch, self._answers[batch].fitness)

    @staticmethod
    def _values(fitness: Any) -> Doubles:
        if isinstance(fitness, np.ma.MaskedArray):
            fitness = np.ma.filled(fitness.astype(np.float64), np.nan)
        return np.array(fitness, np.float64).ravel()

    def _tell_latest(self, values: Doubles) -> None:
        if not self._latest_is_out:
            raise UserError(
                "tell(fitness) is for the batch that ask gave last, and that is not out; "
                "for any other, call tell(solutions, fitness)"
            )
        if len(values) != len(batch := self._driver.pending[-1]):
            given, asked = counted(len(values), "fitness value"), counted(len(batch), "solution")
            raise UserError(f"tell got {given} for {asked}")
        self._record(batch, values)
        self._pass_on(len(self._answers) - 1, values)

    def _places_of(self, rows: Array) -> list[tuple[int, int]]:
        """For each row, its batch and its place in that. Copies go to the oldest batch first."""
        inside = self.space.contains(rows)
        places = []
        for number, key in enumerate(keys_of(self.space.from_users(rows))):
            batch = next((b for b in range(len(self._answers)) if self._awaited(b).get(key)), None)
            if batch is None or not inside[number].all():
                for answers in self._answers:  # nothing of this call is to be taken
                    answers.rows_by_key = None
                raise UserError(f"solution {number + 1} is not one that is out; tell each once")
            places.append((batch, self._awaited(batch)[key].pop(0)))
        return places

    def _awaited(self, batch: int) -> dict[bytes, list[int]]:
        answers = self._answers[batch]
        if answers.rows_by_key is None:
            answers.rows_by_key = {}
            for row, key in enumerate(keys_of(self._driver.pending[batch])):
                if not answers.known[row]:
                    answers.rows_by_key.setdefault(key, []).append(row)
        return answers.rows_by_key

    def _record(self, solutions: Array, values: Doubles) -> None:
        if len(values) and (rows := self._best.improving_rows(values)):
            self._best.replace_by(solutions[rows[-1]], values[rows[-1]])

    def _pass_on(self, batch: int, fitness: Doubles) -> None:
        self._latest_is_out &= batch != len(self._answers) - 1
        del self._answers[batch]
        self._driver.tell(batch, fitness)

    def state(self) -> State:
        """Plain arrays, from which an optimiser with the same settings continues identically."""
        answers = [_Answers.none_of(0), *self._answers]
        return self._driver.state() | {
            "best_fitness": np.array(self._best.fitness),
            "best": self._best.solution.reshape(-1, self.space.size).copy(),
            "batch_fitness": np.concatenate([one.fitness for one in answers]),
            "batch_known": np.concatenate([one.known for one in answers]),
            "latest_is_out": np.array(self._latest_is_out),
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        """Go on from what `state` gave, or from the file that `np.savez` made of it."""
        self._driver.restore(state)
        self._best.replace_by(state["best"].ravel(), float(state["best_fitness"]))
        self._answers = [_Answers.none_of(len(batch)) for batch in self._driver.pending]
        self._latest_is_out = bool(state.get("latest_is_out", len(self._answers)))
        if "batch_known" not in state:  # format 1 knew only whole batches
            return
        fitness, known = state["batch_fitness"], state["batch_known"]
        for answers in self._answers:
            count = len(answers.known)
            answers.fitness[:], answers.known[:] = fitness[:count], known[:count]
            fitness, known = fitness[count:], known[count:]
