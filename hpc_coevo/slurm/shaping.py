"""Arranging runs into job arrays: one resource shape each, short runs packed together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hpc_coevo.config.settings import Run, Settings
from hpc_coevo.config.site import Site

_PACK_SECONDS = 600  # of runs in one job, so that the scheduler's cost for it hardly counts


class Shape(NamedTuple):
    """The resources of one job."""

    tasks: int
    cpus_per_task: int
    gpu: bool


@dataclass
class JobArray:
    """Slurm jobs of one shape. Each element is a job, and does its runs in turn."""

    shape: Shape
    elements: list[list[Run]] = field(default_factory=list)
    at_once: int = 1
    after: int | None = None  # the earlier array that it waits for, to respect the cap


def _shape(settings: Settings, node_cpus: int) -> Shape:
    job, gpu = settings.job, settings.uses_gpu
    if not settings.users_fitness:
        return Shape(settings.cells, job.threads, gpu)
    if job.workers * job.threads <= node_cpus:
        return Shape(1, job.workers * job.threads, gpu)
    return Shape(job.workers + 1, job.threads, gpu)


def _share_of_a_job(settings: Settings, shape: Shape, site: Site) -> float:
    if shape.tasks > 1:
        return math.inf  # a failed rank ends its whole job, so a ring never shares one
    if site.runs_per_job:
        return 1 / (site.runs_per_job + 0.5)  # the half keeps rounding from deciding
    half_the_limit = 60 * (site.time or math.inf) / 2  # since the estimate is rough
    return settings.rough_seconds / min(_PACK_SECONDS, half_the_limit)


def _elements(runs: Sequence[Run], site: Site, node_cpus: int) -> dict[Shape, list[list[Run]]]:
    """By shape, the runs of each job."""
    by_shape: dict[Shape, list[list[Run]]] = {}
    filled: dict[Shape, float] = {}  # the share of its last job that is taken
    for run in runs:
        shape = _shape(run.settings, node_cpus)
        share = _share_of_a_job(run.settings, shape, site)
        filled[shape] = filled.get(shape, math.inf) + share
        if filled[shape] > 1:
            by_shape.setdefault(shape, []).append([])
            filled[shape] = share
        by_shape[shape][-1].append(run)
    return by_shape


def arrange(runs: Sequence[Run], site: Site, largest: int, node_cpus: int) -> list[JobArray]:
    """`largest` is the most elements that an array may have."""
    arrays = [
        JobArray(shape, elements[start : start + largest])
        for shape, elements in _elements(runs, site, node_cpus).items()
        for start in range(0, len(elements), largest)
    ]
    # Slurm caps each array on its own, so the site's cap is shared out among them.
    for number in range(site.max_running, len(arrays)):
        arrays[number].after = number - site.max_running
    spare = site.max_running - len(arrays)
    while spare > 0 and (growing := [a for a in arrays if a.at_once < len(a.elements)][:spare]):
        spare -= len(growing)
        for array in growing:
            array.at_once += 1
    return arrays
