"""The user's own fitness function, or a problem of the `ioh` package, and its space."""

from dataclasses import replace
from typing import Any

import numpy as np

from hpc_coevo import ioh_adapter
from hpc_coevo.config.optimisers import UserFitness
from hpc_coevo.errors import UserError
from hpc_coevo.problems.problem import Problem
from hpc_coevo.spaces import BitSpace, RealSpace, Space


def users_space(settings: UserFitness) -> Space:
    """The space that `size`, `goal` and `bounds` describe."""
    if settings.goal is None:
        raise UserError('problem.goal must be given: "min" or "max"')
    bounds, size = settings.bounds, settings.size
    if bounds and isinstance(bounds[0], list):
        size = size or len(bounds)
    if size is None:
        raise UserError("problem.size must be given: the number of bits or real values")
    if bounds is None:
        return BitSpace(size, settings.goal, noisy=settings.noisy)
    pairs: list[Any] = [entry for entry in bounds if isinstance(entry, list)] or [bounds]
    if len(pairs) not in (1, size) or any(len(pair) != 2 for pair in pairs):
        raise UserError(f"problem.bounds must be [low, high], or {size} such pairs")
    low, high = np.broadcast_to(np.array(pairs, np.float64), (size, 2)).T.copy()
    if (low >= high).any():
        raise UserError("problem.bounds: each lower bound must be below its upper bound")
    return RealSpace(size, settings.goal, low, high, noisy=settings.noisy)


def _space_of_ioh(problem: Any, settings: UserFitness) -> Space:
    own = ioh_adapter.space_of(problem)
    if settings.goal not in (None, own.goal) or settings.size not in (None, own.size):
        raise UserError(f"this ioh problem has size {own.size} and goal {own.goal}")
    if settings.bounds is None:
        return replace(own, noisy=settings.noisy)
    if isinstance(own, BitSpace):
        raise UserError("this ioh problem takes bits, so it cannot have problem.bounds")
    return users_space(settings.model_copy(update={"size": own.size, "goal": own.goal}))


class UsersProblem(Problem):
    """It is not called as built-in problems are: `evaluation/` deals with all that can go wrong."""

    def __init__(self, settings: UserFitness) -> None:
        self.settings, self.function = settings, settings.fitness.load_object()
        if not callable(self.function):
            raise UserError(f"{settings.fitness.text} is not a function")
        if ioh_adapter.is_problem(self.function):
            self.space = _space_of_ioh(self.function, settings)
            self.optimum = ioh_adapter.target_of(self.function)
        else:
            self.space = users_space(settings)
