"""The one evaluator: it counts for all optimisers alike, and never passes the budget."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from hpc_coevo.arrays import Array, Doubles, State
from hpc_coevo.config.optimisers import Search
from hpc_coevo.errors import UserError
from hpc_coevo.problems.problem import Problem
from hpc_coevo.problems.user import Failures

_HOPELESS = 50  # failures, with no success before them, that end a run
_KEPT_FAILURES = 100


class EvaluationBackend(Protocol):
    """Evaluates a user's function, which may be slow, parallel and unreliable."""

    def judge(
        self, solutions: Array, first: int, enough: float, decisive: Callable[[Doubles], bool]
    ) -> tuple[Doubles, Failures] | None:
        """Work on evaluations `first`, `first` + 1, ... for a moment; None if there is more to do.

        It may return the first few only, once `decisive` accepts them; a score of `enough` will.
        """

    def close(self) -> None: ...


class Evaluator:
    def __init__(
        self,
        problem: Problem,
        target: float | None,
        search: Search,
        judge: EvaluationBackend | None = None,
    ) -> None:
        self.problem, self.judge, self._search = problem, judge, search
        self.target = problem.optimum if target is None else target
        self._sign = problem.space.sign
        self._wanted = math.nan if self.target is None else self._sign * self.target
        self.used = self.batches = self.failed = 0
        self.improvements: list[tuple[float, ...]] = []  # evaluation, generation and fitness
        self.failures: list[tuple[int, str]] = []
        self.best = np.empty(0)
        self._best_score = math.nan

    @property
    def solved(self) -> bool:
        return self._best_score >= self._wanted

    @property
    def finished(self) -> bool:
        return self.used >= self._search.budget or (self.solved and self._search.stop_at_target)

    @property
    def best_fitness(self) -> float:
        return self._sign * self._best_score

    def solved_at(self) -> tuple[int, int]:
        """The evaluation and generation that reached the target, or else the last ones."""
        reaching = (step for step in self.improvements if self._sign * step[2] >= self._wanted)
        evaluation, generation, *_ = next(reaching, (self.used, self.batches))
        return int(evaluation), int(generation)

    def _decisive(self, fitness: Doubles) -> bool:
        hopeless = self.failed == self.used and self.used + len(fitness) >= _HOPELESS
        if hopeless and np.isnan(fitness[: _HOPELESS - self.used]).all():
            return True
        return self._search.stop_at_target and bool((self._sign * fitness >= self._wanted).any())

    def evaluate(self, batch: Array) -> Doubles | None:
        """The batch's fitness, cut short at the budget or the target; None if it is not ready."""
        batch = batch[: self._search.budget - self.used]
        answer: tuple[Doubles, Failures] | None
        if self.judge:
            enough = self._wanted if self._search.stop_at_target else math.nan
            answer = self.judge.judge(batch, self.used, enough, self._decisive)
        else:
            answer = self.problem(batch), {}
        if answer is None:
            return None
        fitness, failures = answer
        self.batches += 1
        count = self._record_improvements(batch, fitness)
        counted = sorted(row for row in failures if row < count)
        room = _KEPT_FAILURES - len(self.failures)
        self.failures += [(self.used + row + 1, failures[row]) for row in counted[:room]]
        self.used, self.failed = self.used + count, self.failed + len(counted)
        first = [evaluation for evaluation, _ in self.failures[:_HOPELESS]]
        if counted and first[-1] == len(first) >= min(_HOPELESS, self._search.budget):
            cause = self.failures[0][1].rstrip()
            raise UserError(f"the first {len(first)} evaluations all failed. The first:\n{cause}")
        return fitness[:count]

    def _record_improvements(self, batch: Array, fitness: Doubles) -> int:
        """Gives how many of the evaluations count: none after the one that ends the run."""
        scores = self._sign * fitness
        if scores.max() <= self._best_score:
            return len(scores)
        so_far = np.fmax.accumulate(np.concatenate([[self._best_score], scores]))
        for row in np.flatnonzero(~np.isnan(scores) & ~(scores <= so_far[:-1])).tolist():
            self._best_score, self.best = float(scores[row]), batch[row].copy()
            self.improvements.append((self.used + row + 1, self.batches, float(fitness[row])))
            if self.solved and self._search.stop_at_target:
                return row + 1
        return len(scores)

    def state(self) -> State:
        return {
            "counts": np.array([self.used, self.batches, self.failed]),
            "improvements": np.array(self.improvements).reshape(-1, 3),
            "best": self.best,
            "failed_evaluations": np.array([at for at, _ in self.failures], np.int64),
            "reasons": np.array([reason for _, reason in self.failures], str),
        }

    def restore(self, state: State) -> None:
        self.used, self.batches, self.failed = state["counts"].tolist()
        self.improvements, self.best = (
            list(map(tuple, state["improvements"].tolist())),
            state["best"],
        )
        self._best_score = self._sign * self.improvements[-1][2] if self.improvements else math.nan
        failures = state["failed_evaluations"].tolist(), state["reasons"].tolist()
        self.failures = list(zip(*failures, strict=True))
