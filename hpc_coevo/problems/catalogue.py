"""From a problem's settings to the problem."""

import functools

import numpy as np

from hpc_coevo.config import optimisers as settings
from hpc_coevo.errors import UserError, require_memory
from hpc_coevo.problems.dimacs import read_dimacs
from hpc_coevo.problems.knapsack import random_knapsack
from hpc_coevo.problems.knapsack_files import read_knapsack
from hpc_coevo.problems.maxsat import random_3sat
from hpc_coevo.problems.problem import Problem
from hpc_coevo.problems.reals import RealBenchmark
from hpc_coevo.problems.strings import BitBenchmark, NearestOf, pattern
from hpc_coevo.problems.user import UsersProblem
from hpc_coevo.randomness import Seeds

_HARDEST_RATIO = 4.3  # clauses to a variable, at 3-SAT's phase transition


@functools.lru_cache(maxsize=4)  # each trial of a sweep asks again
def _from_file(chosen: settings.InstanceFile) -> Problem:
    path = chosen.file.unchanged_path()
    if chosen.name == "knapsack":
        return read_knapsack(path, chosen.instance)
    if chosen.instance not in (None, 1):
        raise UserError(
            f"{path} holds one problem, so problem.instance cannot be {chosen.instance}"
        )
    return read_dimacs(path)


def build_problem(chosen: settings.ProblemSettings, seeds: Seeds) -> Problem:
    """Masks and shifts differ from trial to trial; a generated instance is the same in all."""
    rng = seeds.stream("problem")
    match chosen:
        case settings.BitFunction():
            return BitBenchmark(chosen.name, chosen.size, chosen.shuffled, rng)
        case settings.RealFunction():
            return RealBenchmark(chosen.name, chosen.size, chosen.shifted, rng)
        case settings.Pattern():
            return NearestOf(pattern(chosen.pattern)[None])
        case settings.NearestString():
            return NearestOf(np.array([list(map(int, text)) for text in chosen.strings], np.uint8))
        case settings.InstanceFile():
            return _from_file(chosen)
        case settings.RandomSat():
            clauses = chosen.clauses or round(_HARDEST_RATIO * chosen.size)
            return random_3sat(chosen.size, clauses, np.random.default_rng(chosen.instance))
        case settings.RandomKnapsack():
            require_memory(32 * chosen.size * chosen.constraints, "the knapsack")
            rng = np.random.default_rng(chosen.instance)
            return random_knapsack(chosen.size, chosen.constraints, rng)
    assert isinstance(chosen, settings.UserFitness)
    return UsersProblem(chosen)
