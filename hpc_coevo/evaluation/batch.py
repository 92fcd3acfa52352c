"""One batch on its way through the workers, whose answers can come in any order."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from hpc_coevo.arrays import Array
from hpc_coevo.evaluation.calling import Attempt, Failures


class Batch:
    """Its rows are handed out and answered in stretches.

    Attributes:
        first: The number of its first evaluation.
        waiting: The stretches that no worker has.
    """

    def __init__(self, solutions: Array, first: int) -> None:
        self.solutions, self.first = solutions, first
        self.fitness = np.empty(len(solutions))
        self.failures: Failures = {}
        self.waiting = deque([range(len(solutions))])
        self._answered: dict[int, range] = {}  # by their first rows, until they are ready
        self._ready = 0  # the rows before this one

    def skip(self, rows: Iterable[int]) -> None:
        """Before any is handed out, take these rows off the waiting ones."""
        for row in sorted(rows):
            rest = self.waiting.pop()
            self.waiting += range(rest.start, row), range(row + 1, rest.stop)
        self.waiting = deque(filter(None, self.waiting))

    def hand_out(self, most: int) -> range:
        rows = self.waiting.popleft()
        if len(rows) > most:
            self.waiting.appendleft(rows[most:])
        return rows[:most]

    def numbers(self, rows: range) -> range:
        """Those of the rows' evaluations in their run."""
        return range(self.first + rows.start, self.first + rows.stop)

    def fill(self, rows: range, attempt: Attempt) -> None:
        self.fitness[rows.start : rows.stop], self._answered[rows.start] = attempt.fitness, rows
        for at, reason in attempt.failures.items():
            self.failures[rows[at]] = reason

    def newly_ready(self) -> range:
        """The rows that now have an answer, as all rows before them do."""
        before = self._ready
        while self._ready in self._answered:
            self._ready = self._answered.pop(self._ready).stop
        return range(before, self._ready)
