"""The user's own fitness function, or a problem of the `ioh` package."""

import math
import traceback
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Doubles
from hpc_coevo.config.optimisers import UserFitness
from hpc_coevo.errors import UserError
from hpc_coevo.problems.problem import Problem, Space

Failures = dict[int, str]  # by row: why it has no fitness


def joined(singles: list[tuple[Doubles, Failures]]) -> tuple[Doubles, Failures]:
    """Attempts on single rows, as one attempt on all."""
    failures = {row: reasons[0] for row, (_, reasons) in enumerate(singles) if reasons}
    return np.concatenate([fitness for fitness, _ in singles]), failures


def _ioh_space(problem: Any) -> Space:
    about, bounds = problem.meta_data, np.array([problem.bounds.lb, problem.bounds.ub])
    real = bounds.dtype.kind == "f"
    if not real and (bounds != [[0], [1]]).any():
        raise UserError(f"{about.name} takes integers; only bits and real values are supported")
    goal = about.optimization_type.name == "MAX"
    return Space(about.n_variables, "max" if goal else "min", bounds if real else None)


def users_space(settings: UserFitness) -> Space:
    if settings.goal is None:
        raise UserError('problem.goal must be given: "min" or "max"')
    bounds, size = settings.bounds, settings.size
    if bounds and isinstance(bounds[0], list):
        size = size or len(bounds)
    if size is None:
        raise UserError("problem.size must be given: the number of bits or real values")
    if bounds is None:
        return Space(size, settings.goal)
    pairs: list[Any] = [entry for entry in bounds if isinstance(entry, list)] or [bounds]
    if len(pairs) not in (1, size) or any(len(pair) != 2 for pair in pairs):
        raise UserError(f"problem.bounds must be [low, high], or {size} such pairs")
    box = np.broadcast_to(np.array(pairs, np.float64), (size, 2)).T.copy()
    if (box[0] >= box[1]).any():
        raise UserError("problem.bounds: each lower bound must be below its upper bound")
    return Space(size, settings.goal, box)


def _without_our_frame(error: BaseException) -> str:
    frames = error.__traceback__ and error.__traceback__.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


class UsersProblem(Problem):
    def __init__(self, settings: UserFitness) -> None:
        self.settings, self._function = settings, settings.fitness.load_object()
        if not callable(self._function):
            raise UserError(f"{settings.fitness.text} is not a function")
        if not hasattr(self._function, "meta_data"):
            self.space = users_space(settings)
            return
        self.space, best = _ioh_space(self._function), self._function.optimum.y
        if settings.goal not in (None, self.space.goal) or settings.size not in (
            None,
            self.space.size,
        ):
            raise UserError(
                f"this ioh problem has size {self.space.size} and goal {self.space.goal}"
            )
        tolerance = 0 if self.space.bounds is None else 1e-8
        self.optimum = best - self.space.sign * tolerance if math.isfinite(best) else None

    def attempt(self, solutions: Array, enough: float = math.nan) -> tuple[Doubles, Failures]:
        """The fitness of each row, NaN where the function failed, and why it did.

        Rows after one that scores `enough` may be left out.
        """
        given = self.space.for_users(solutions)
        fitness, failures = np.full(len(given), np.nan), {}
        if self.settings.batch:
            try:
                values = np.asarray(self._function(given), np.float64)
                if values.squeeze().shape != fitness.squeeze().shape:
                    raise ValueError(f"it returned shape {values.shape} for {len(given)} solutions")
                fitness[:] = values.ravel()
            except (Exception, SystemExit) as error:
                if len(given) > 1:  # only the rows that cause it are to fail
                    return joined([self.attempt(row[None]) for row in solutions])
                failures[0] = _without_our_frame(error)
        for row in range(0 if self.settings.batch else len(given)):
            try:
                if (value := self._function(given[row])) is None:
                    failures[row] = f"{self.settings.fitness.text} returned None"
                    continue
                fitness[row] = value = float(
                    value.item() if isinstance(value, np.ndarray) else value
                )
                if self.space.sign * value >= enough:
                    fitness = fitness[: row + 1]
                    break
            except (Exception, SystemExit) as error:
                failures[row] = _without_our_frame(error)
        for row in np.flatnonzero(np.isnan(fitness)).tolist():
            failures.setdefault(row, "it returned NaN")
        return fitness, failures
