"""A rough cost of a run from its settings alone, good enough for packing short ones together."""

import math
from itertools import pairwise

from hpc_coevo.config.autoencoders import BuiltInModel, Clustering, Training
from hpc_coevo.config.optimisers import Daga, InstanceFile, Search
from hpc_coevo.config.settings import Settings

_FLOPS = 4e10  # of one core in the compiled engine
_OVERHEAD = 0.05  # seconds


def _training_seconds(settings: Settings) -> float:
    data, model = settings.tables["data"], settings.tables["model"]
    training = settings.table("training", Training)
    deadline = training.deadline_seconds or math.inf
    dense = isinstance(model, BuiltInModel) and model.architecture == "dense"
    if not dense or not isinstance(data, Clustering) or training.engine == "autograd":
        return deadline
    assert isinstance(model, BuiltInModel)
    weights = 2 * sum(a * b for a, b in pairwise([data.dimensions, *model.hidden, model.latent]))
    rows = training.generations * data.clusters * data.rows_per_cluster
    return min(deadline, rows * weights * (6 + 16 / training.batch_size) / _FLOPS)


def _search_seconds(settings: Settings) -> float:
    problem, search = settings.tables["problem"], settings.table("search", Search)
    if settings.users_fitness:
        return math.inf
    size = getattr(problem, "size", 100)
    if isinstance(problem, InstanceFile) and problem.file.stamp:
        file_bytes = problem.file.stamp[0][0]
        size = min(file_bytes / 10, max(500, file_bytes / 200))
    each = 4e-5 if settings.algorithm != "ga" else 1e-8 * size
    if isinstance(search, Daga):
        each = (4 + 10 * search.epochs * search.top_fraction) * size * search.hidden / _FLOPS
    return search.budget * each * (1 + len(settings.earlier))


def rough_seconds(settings: Settings) -> float:
    """Wall-clock time with one rank for each cell; infinite if only a trial could tell."""
    training = "training" in settings.tables
    return _OVERHEAD + (_training_seconds(settings) if training else _search_seconds(settings))
