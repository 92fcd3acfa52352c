"""The one evaluator: it counts for all optimisers alike, and never passes the budget."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from hpc_coevo.arrays import Array, Doubles, State
from hpc_coevo.config.optimisers import Search
from hpc_coevo.evaluation.best import BestSoFar
from hpc_coevo.evaluation.calling import Attempt
from hpc_coevo.problems.problem import Problem

_KEPT_FAILURES = 100  # enough to see what goes wrong, without swelling the result


class EvaluationBackend(Protocol):
    """Evaluates a user's function, which may be slow, parallel and unreliable."""

    def evaluate(self, solutions: Array, first: int, target_score: float) -> Attempt | None:
        """Work on evaluations `first`, `first` + 1, ... for a moment; None if there is more to do.

        The rows after one that reaches `target_score` may be left out.
        """

    def resume(self, solution: Array, number: int) -> None:
        """Learn of an evaluation that succeeded before the run was stopped."""

    def conclude(self) -> None:
        """At the end of a search, make sure that its last evaluations can be trusted."""

    def withdraw_doubtful(self) -> int | None:
        """Forget the evaluations that a stop or an error may have spoilt, and give the first."""

    def close(self) -> None:
        """End any workers."""


class Improvement(NamedTuple):
    evaluation: int  # counted from 1
    generation: int
    fitness: float


class Evaluator:
    """Evaluates batches on one problem, and keeps the counts and the history of a search."""

    def __init__(
        self,
        problem: Problem,
        target: float | None,
        search: Search,
        backend: EvaluationBackend | None = None,
    ) -> None:
        self.problem, self.backend, self._search = problem, backend, search
        self.target = problem.optimum if target is None else target
        self.best = BestSoFar(problem.space.sign)
        # No score reaches NaN, which therefore stands for the lack of a target.
        self._target_score = math.nan if self.target is None else self.best.sign * self.target
        self.used = self.batches = self.failed = 0
        self.improvements: list[Improvement] = []
        self.failures: list[tuple[int, str]] = []  # an evaluation, from 1, and why it failed

    @property
    def solved(self) -> bool:
        return self.best.score >= self._target_score

    @property
    def finished(self) -> bool:
        return self.used >= self._search.budget or (self._search.stop_at_target and self.solved)

    def solved_at(self) -> tuple[int, int]:
        """The evaluation and generation that reached the target, or else the last ones."""
        for evaluation, generation, fitness in self.improvements:
            if self.best.sign * fitness >= self._target_score:
                return evaluation, generation
        return self.used, self.batches

    def evaluate(self, batch: Array) -> Doubles | None:
        """The batch's fitness, cut short at the budget or the target; None if it is not ready."""
        batch = batch[: self._search.budget - self.used]
        if self.backend is None:
            return self._count(batch, self.problem(batch))
        target_score = self._target_score if self._search.stop_at_target else math.nan
        if (attempt := self.backend.evaluate(batch, self.used, target_score)) is None:
            return None
        first, fitness = self.used, self._count(batch, attempt.fitness)
        for row in sorted(attempt.failures):
            if row >= len(fitness):
                break
            self.failed += 1
            if len(self.failures) < _KEPT_FAILURES:
                self.failures.append((first + row + 1, attempt.failures[row]))
        return fitness

    def _count(self, batch: Array, fitness: Doubles) -> Doubles:
        """Record a batch, and give the values that count: none after the one that ends the run."""
        self.batches += 1
        for row in self.best.improving_rows(fitness):
            self.best.replace_by(batch[row], fitness[row])
            number = self.used + row + 1
            self.improvements.append(Improvement(number, self.batches, self.best.fitness))
            if self._search.stop_at_target and self.solved:
                fitness = fitness[: row + 1]
                break
        self.used += len(fitness)
        return fitness

    def state(self) -> State:
        return {
            "counts": np.array([self.used, self.batches, self.failed]),
            "improvements": np.array(self.improvements, np.float64).reshape(-1, 3),
            "best": self.best.solution,
            "failed_evaluations": np.array([number for number, _ in self.failures], np.int64),
            "reasons": np.array([reason for _, reason in self.failures], str),
        }

    def restore(self, state: State) -> None:
        self.used, self.batches, self.failed = state["counts"].tolist()
        self.improvements = [
            Improvement(int(evaluation), int(generation), fitness)
            for evaluation, generation, fitness in state["improvements"].tolist()
        ]
        failures = state["failed_evaluations"].tolist(), state["reasons"].tolist()
        self.failures = list(zip(*failures, strict=True))
        if self.improvements:
            latest = self.improvements[-1]
            self.best.replace_by(state["best"], latest.fitness)
            if self.backend:
                self.backend.resume(self.best.solution, latest.evaluation - 1)
