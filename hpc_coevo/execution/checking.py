"""`check`: every mistake that can be found before the queue, and what the runs will cost."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from hpc_coevo.algorithm import Algorithm
from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.config.optimisers import InstanceFile, UserFitness
from hpc_coevo.config.settings import RingSettings, Run, SearchSettings
from hpc_coevo.errors import UserError
from hpc_coevo.execution.building import build
from hpc_coevo.execution.inputs import representatives
from hpc_coevo.execution.reporting import describe, peak_memory
from hpc_coevo.identity.environment import running
from hpc_coevo.parallel.threads import limited_threads
from hpc_coevo.parallel.world import World
from hpc_coevo.randomness import Seeds

_TIMED_SECONDS = 0.2  # of steps; long enough to time, and short enough for a sweep of hundreds
_RESULT_OVERHEAD = 40_000  # bytes of HDF5's own structures in a result


class Estimate(NamedTuple):
    """What the trials of one set of settings will cost."""

    label: str
    runs: int
    cores: int  # of one run
    seconds: float  # of one run, if it does not reach its target early
    memory_bytes: int  # of one rank, at most
    disk_bytes: int  # of one result


class _Measurement(NamedTuple):
    seconds: float
    result_bytes: int


def read_inputs(runs: Sequence[Run]) -> None:
    """Read the user's data and problem files. Nothing is compiled or trained."""
    seen = set()
    for run in representatives(runs):
        tables = run.settings.tables()
        task = tables["data"] if isinstance(run.settings, RingSettings) else tables["problem"]
        if (key := task.model_dump_json()) in seen:
            continue
        seen.add(key)
        if isinstance(task, UserData):
            from hpc_coevo.data.user import user_dataset

            user_dataset(task, World())
        elif isinstance(task, UserFitness) and not task.may_be_ioh:
            from hpc_coevo.problems.user import users_space

            users_space(task)  # importing the code may need what only the job's modules provide
        elif isinstance(task, UserFitness | InstanceFile):
            from hpc_coevo.problems.catalogue import build_problem

            build_problem(task, Seeds(0, 0))


def _one_neighbourhood(settings: RingSettings) -> RingSettings:
    """A ring that is only as large as one cell's neighbourhood, so each cell does the same work.

    It runs on the CPU if this machine, which is often a login node, has no GPU.
    """
    if settings.ring:
        size = len(settings.ring.neighbourhood(0))
        small = settings.ring.model_copy(update={"cells": size, "radius": size, "topology": "ring"})
        settings = replace(settings, ring=small)
    if settings.uses_gpu:
        import torch

        if not torch.cuda.is_available():
            on_cpu = settings.training.model_copy(update={"device": "cpu"})
            settings = replace(settings, training=on_cpu)
    return settings


def _seconds_of_users_fitness(settings: SearchSettings, fitness: UserFitness) -> float:
    """From one evaluation: a whole population of slow ones could take hours."""
    from hpc_coevo.evaluation.calling import FitnessCaller, Task
    from hpc_coevo.problems.user import UsersProblem
    from hpc_coevo.search.driver import Driver

    problem, rng = UsersProblem(fitness), Seeds(0, 0).stream("check")
    if settings.method.code:
        Driver(settings, problem.space, rng).ask()  # wrong shapes and bounds show at once
    task, began = Task(problem.space.random(1, rng), range(1)), time.perf_counter()
    if failures := FitnessCaller(problem, 0).attempt(task).failures:
        raise UserError(f"{fitness.fitness.text} failed on a random solution:\n{failures[0]}")
    return (time.perf_counter() - began) * settings.search.budget / settings.job.workers


def _seconds_of_all_steps(algorithm: Algorithm) -> float:
    algorithm.start({})
    pace = 0.0
    for least in 0, _TIMED_SECONDS:  # the first step warms up, and is often unlike the rest
        began, before = time.perf_counter(), algorithm.progress().done
        while not algorithm.finished:
            algorithm.step()
            if time.perf_counter() - began >= least:
                break
        if steps := algorithm.progress().done - before:
            pace = (time.perf_counter() - began) / steps
    return pace * algorithm.progress().total


def _measure(run: Run) -> _Measurement:
    """The seconds are those of one cell, or of a whole search."""
    settings = run.settings
    with running(settings.users_code()), limited_threads(settings.job.threads):
        algorithm = build(run, World())
        if isinstance(settings, SearchSettings) and (fitness := settings.users_fitness):
            seconds = _seconds_of_users_fitness(settings, fitness)
        else:
            seconds = _seconds_of_all_steps(algorithm) / settings.cells
    for code in settings.users_code():
        code.accept_own_changes()
    return _Measurement(seconds, algorithm.result_bytes())


def _estimate(run: Run, count: int, measured: dict[str, _Measurement]) -> Estimate:
    settings = run.settings
    tried = _one_neighbourhood(settings) if isinstance(settings, RingSettings) else settings
    folders = [str(code.folder) for code in settings.users_code()]
    if (key := json.dumps([tried.id_tables() | {"seed": None}, folders])) not in measured:
        measured[key] = _measure(replace(run, settings=tried))
    (seconds, disk), cores = measured[key], settings.cells * settings.job.threads
    if settings.users_fitness:
        cores *= settings.job.workers
    if isinstance(settings, RingSettings):
        from hpc_coevo.ring.history import recorded_bytes

        seconds = min(seconds, settings.training.deadline_seconds or seconds)
        disk += recorded_bytes(settings.cells, settings.training.generations)
    return Estimate(run.label, count, cores, seconds, peak_memory(), disk + _RESULT_OVERHEAD)


def check(runs: Sequence[Run]) -> list[Estimate]:
    """Take real steps with each set of settings."""
    counts = Counter(id(run.settings) for run in runs)
    estimates, measured = [], dict[str, _Measurement]()
    for run in {id(run.settings): run for run in runs}.values():
        try:
            estimates.append(_estimate(run, counts[id(run.settings)], measured))
        except (Exception, SystemExit) as error:
            raise UserError(f"{run.label}: {describe(error)[1].rstrip()}") from None
    return estimates
