"""A search as the run loop sees it: an optimiser and an evaluator that take turns."""

import time
from collections.abc import Mapping

import numpy as np

from hpc_coevo.algorithm import Outcome, Progress, Summary
from hpc_coevo.arrays import State, branch, nest
from hpc_coevo.config.settings import SearchSettings
from hpc_coevo.errors import UserError
from hpc_coevo.evaluation.evaluator import Evaluator
from hpc_coevo.search.driver import Driver

_STEP_SECONDS = 0.05  # quick generations share a step, so that the run loop costs them nothing


class SearchRun:
    """One optimiser on one problem. See `Algorithm`."""

    parts, lockstep = range(1), True

    def __init__(
        self, settings: SearchSettings, evaluator: Evaluator, rng: np.random.Generator
    ) -> None:
        self.evaluator, self._budget = evaluator, settings.search.budget
        self.driver = Driver(settings, evaluator.problem.space, rng)
        self.seconds, self._exhausted = 0.0, False

    def start(self, saved: Mapping[int, State]) -> None:
        self.driver.warm_up()
        if not self.evaluator.backend:  # compile now, so that the search's time is its own
            self.evaluator.problem(self.driver.space.random(1, np.random.default_rng(0)))
        if saved:
            self.driver.restore(branch("optimiser", saved[0]))
            self.evaluator.restore(branch("evaluator0", saved[0]))
            self.seconds = float(saved[0]["seconds"])

    @property
    def finished(self) -> bool:
        return self._exhausted or self.evaluator.finished

    def step(self) -> None:
        began = time.perf_counter()
        while self._generation() and not self.finished:
            if time.perf_counter() - began >= _STEP_SECONDS:
                break
        self.seconds += time.perf_counter() - began
        if self.finished and self.evaluator.backend:
            self.evaluator.backend.conclude()

    def _generation(self) -> bool:
        """False while slow evaluations are still under way."""
        batch = self.driver.pending[0] if self.driver.pending else self.driver.ask()
        if not len(batch):
            self._exhausted = True
            return True
        fitness = self.evaluator.evaluate(batch)
        if fitness is not None and len(fitness) == len(batch):  # the run's end may cut it short
            self.driver.tell(0, fitness)
        return fitness is not None

    def idle(self) -> None:
        pass

    def position(self, part: int) -> int:
        return self.evaluator.used

    def state(self, part: int) -> State:
        parts = nest("optimiser", self.driver.state()) | nest("evaluator0", self.evaluator.state())
        return parts | {"seconds": np.array(self.seconds)}

    def progress(self) -> Progress:
        note = f"{self.evaluator.used:,} of {self._budget:,} evaluations"
        if self.evaluator.improvements:
            note += f", best {self.evaluator.best.fitness:.10g}"
        return Progress(self.evaluator.used, self._budget, note)

    def withdraw_doubtful(self) -> int | None:
        return self.evaluator.backend.withdraw_doubtful() if self.evaluator.backend else None

    def close(self) -> None:
        if self.evaluator.backend:
            self.evaluator.backend.close()

    def population(self) -> State:
        solutions = self.driver.population()
        if solutions is None:
            solutions = self.evaluator.best.solution[None]
        return {"solutions": solutions}

    def result_bytes(self) -> int:
        return 8 * self.driver.space.size

    def outcome(self) -> Outcome:
        evaluator, space = self.evaluator, self.driver.space
        if not evaluator.improvements:
            raise UserError("the optimiser asked for no solution at all")
        evaluations, generations = evaluator.solved_at()
        summary: Summary = {
            "best_fitness": evaluator.best.fitness,
            "evaluations": evaluations,
            "generations": generations,
            "solved": evaluator.solved,
            "search_seconds": self.seconds,
            "evaluations_used": evaluator.used,
            "failed_evaluations": evaluator.failed,
            "goal": space.goal,
            "size": space.size,
            "target": np.nan if evaluator.target is None else float(evaluator.target),
        }
        record = evaluator.state()
        evaluation, generation, fitness = record["improvements"].T
        arrays = {
            "best/solution": space.for_users(evaluator.best.solution),
            "history/evaluations": evaluation.astype(np.int64),
            "history/generation": generation.astype(np.int64),
            "history/best_fitness": fitness,
        }
        if evaluator.failures:
            arrays["failures/evaluation"] = record["failed_evaluations"]
            arrays["failures/reason"] = record["reasons"]
        return Outcome(summary, arrays)
