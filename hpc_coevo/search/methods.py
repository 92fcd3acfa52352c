"""From settings to an optimiser."""

import numpy as np

from hpc_coevo.config import optimisers as config
from hpc_coevo.config.settings import Settings
from hpc_coevo.problems.problem import Space
from hpc_coevo.search.daga import Daga
from hpc_coevo.search.ga import Ga
from hpc_coevo.search.optimiser import Optimiser
from hpc_coevo.search.strategies import CmaEs, OnePlusOne


def make_optimiser(settings: Settings, space: Space, rng: np.random.Generator) -> Optimiser:
    search = settings.tables["search"]
    if isinstance(search, config.Daga):
        return Daga(space, search, rng)
    if isinstance(search, config.Ga):
        return Ga(space, search, rng)
    if isinstance(search, config.AutoSearch):
        from hpc_coevo.search.auto.portfolio import DagaAuto  # with SciPy, which is slow to load

        return DagaAuto(
            space, search.width, getattr(settings.tables["problem"], "noisy", False), rng
        )
    strategy = CmaEs if settings.algorithm == "cma-es" else OnePlusOne
    return strategy(space, settings.table("search", config.Es), rng)
