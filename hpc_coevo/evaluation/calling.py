"""Calling the user's fitness function in this process, and making sense of what it returns."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from hpc_coevo.arrays import Array, Doubles
from hpc_coevo.errors import users_traceback
from hpc_coevo.evaluation.seeding import EvaluationSeeder
from hpc_coevo.identity import watching
from hpc_coevo.identity.watching import call_users_code
from hpc_coevo.problems.user import UsersProblem

Failures = dict[int, str]  # by row: why it has no fitness


class Task(NamedTuple):
    """Some solutions to evaluate. Those after one that reaches `target_score` may be left out."""

    solutions: Array
    numbers: range  # of the evaluations in their run, from 0
    target_score: float = math.nan

    def singles(self) -> list["Task"]:
        rows = range(len(self.numbers))
        return [Task(self.solutions[row : row + 1], self.numbers[row : row + 1]) for row in rows]


class Attempt(NamedTuple):
    """What came of a task."""

    fitness: Doubles  # NaN where it failed
    failures: Failures
    # A signal may have cut that process short, and its value with it, before it reaches us.
    ran_other_process: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling a short array takes longer than a cheap evaluation; its bytes are quick."""
        return _attempt_from_bytes, (self.fitness.tobytes(), *self[1:])

    @classmethod
    def joined(cls, singles: list["Attempt"]) -> "Attempt":
        """Attempts on single rows, as one attempt on all."""
        failures = {row: one.failures[0] for row, one in enumerate(singles) if one.failures}
        fitness = np.concatenate([one.fitness for one in singles])
        return cls(fitness, failures, any(one.ran_other_process for one in singles))


def _attempt_from_bytes(fitness: bytes, failures: Failures, ran_other_process: bool) -> Attempt:
    return Attempt(np.frombuffer(fitness), failures, ran_other_process)


class _UnusableValue(Exception):
    """The function has returned something that is no fitness."""


def _as_numbers(returned: Any, count: int) -> Doubles:
    """`count` values from a number, a tuple, an array or a tensor. A masked one becomes NaN."""
    if returned is None:
        raise _UnusableValue("returned None")
    torch = sys.modules.get("torch")
    if torch and isinstance(returned, torch.Tensor):
        returned = returned.detach().cpu().tolist()
    values = np.ma.asarray(returned)
    if values.dtype.kind == "c":
        raise _UnusableValue("returned a complex number")
    if values.size != count or values.squeeze().ndim > 1:
        wanted = "one solution" if count == 1 else f"{count} solutions"
        raise _UnusableValue(f"returned shape {values.shape} for {wanted}")
    return np.asarray(np.ma.filled(values.astype(np.float64), np.nan)).ravel()


_PLAIN_NUMBERS = (float, int, np.floating, np.integer)


class FitnessCaller:
    """Whatever the function raises or returns, it costs one failed evaluation at most."""

    def __init__(self, problem: UsersProblem, first_seed: int) -> None:
        self._function, self._space = problem.function, problem.space
        self._settings, self._seeder = problem.settings, EvaluationSeeder(first_seed)

    def attempt(self, task: Task) -> Attempt:
        evaluate = self._batch if self._settings.batch else self._one_by_one
        self._seeder.begin_task()
        fitness, failures = evaluate(task)
        if not self._seeder.task_stands():
            fitness, failures = evaluate(task)
        watching.settle()
        return Attempt(fitness, failures, watching.has_started_programs())

    def _call(self, solutions: Array, number: int) -> Doubles | float | str:
        """The fitness of one solution or of a batch, or else why there is none."""
        self._seeder.before_call(number)
        try:
            returned = call_users_code(self._function, solutions)
            if solutions.ndim > 1:
                return _as_numbers(returned, len(solutions))
            if isinstance(returned, _PLAIN_NUMBERS):
                return float(returned)
            return float(_as_numbers(returned, 1)[0])
        except _UnusableValue as unusable:
            return f"{self._settings.fitness.text} {unusable}"
        except (Exception, SystemExit) as error:
            return users_traceback(error)

    def _one_by_one(self, task: Task) -> tuple[Doubles, Failures]:
        fitness: list[float] = []
        failures, sign, given = {}, self._space.sign, self._space.for_users(task.solutions)
        for row, number in enumerate(task.numbers):
            outcome = self._call(given[row], number)
            if isinstance(outcome, float) and not math.isnan(outcome):
                fitness.append(outcome)
                if sign * outcome >= task.target_score:
                    break
            else:
                fitness.append(math.nan)
                failures[row] = outcome if isinstance(outcome, str) else "it returned NaN"
        return np.array(fitness), failures

    def _batch(self, task: Task) -> tuple[Doubles, Failures]:
        outcome = self._call(self._space.for_users(task.solutions), task.numbers[0])
        if isinstance(outcome, np.ndarray):
            failed = np.flatnonzero(np.isnan(outcome)).tolist()
            return outcome, dict.fromkeys(failed, "it returned NaN")
        if len(task.numbers) == 1:
            return np.full(1, np.nan), {0: str(outcome)}
        # Only the rows that cause the error are to fail.
        joined = Attempt.joined([Attempt(*self._batch(single)) for single in task.singles()])
        return joined.fitness, joined.failures
