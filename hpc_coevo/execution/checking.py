"""`check`: every mistake that can be found before the queue, and what the runs will cost."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from hpc_coevo.config.autoencoders import Ring, Training, UserData
from hpc_coevo.config.experiment import Run
from hpc_coevo.config.optimisers import InstanceFile, Search, UserFitness
from hpc_coevo.errors import UserError
from hpc_coevo.execution.building import build, limited_threads, representatives
from hpc_coevo.execution.runner import describe, peak_memory
from hpc_coevo.parallel.world import World
from hpc_coevo.randomness import Seeds

_TIMED_SECONDS = 0.2
_RESULT_OVERHEAD, _HISTORY_BYTES = 40_000, 30  # of a result file; for each cell and generation


class Estimate(NamedTuple):
    label: str
    runs: int
    cores: int  # of one run
    seconds: float  # of one run, if it does not reach its target early
    memory_bytes: int  # of one rank, at most
    disk_bytes: int  # of one result


def read_inputs(runs: Sequence[Run]) -> None:
    """Read the user's data and problem files. Nothing is compiled or trained."""
    seen = set()
    for run in representatives(runs):
        data, problem = run.settings.tables.get("data"), run.settings.tables.get("problem")
        if (key := (data or problem or run.settings.job).model_dump_json()) in seen:
            continue
        seen.add(key)
        if isinstance(data, UserData):
            from hpc_coevo.data.user import user_dataset

            user_dataset(data, World())
        elif isinstance(problem, UserFitness):
            from hpc_coevo.problems.user import UsersProblem, users_space

            # Importing the user's code may need what only the job's modules provide.
            users_space(problem) if problem.goal and problem.size else UsersProblem(problem)
        elif isinstance(problem, InstanceFile):
            from hpc_coevo.problems.catalogue import build_problem

            build_problem(problem, Seeds(0, 0))


def _one_neighbourhood(run: Run) -> Run:
    """The run with as few cells as do the same work each; on the CPU, if there is no GPU."""
    tables = dict(run.settings.tables)
    if isinstance(ring := tables.get("ring"), Ring):
        size = len(ring.neighbourhood(0))
        tables["ring"] = ring.model_copy(update={"cells": size, "radius": size, "topology": "ring"})
    if isinstance(training := tables.get("training"), Training) and training.device == "cuda":
        import torch

        if not torch.cuda.is_available():
            tables["training"] = training.model_copy(update={"device": "cpu"})
    return replace(run, settings=replace(run.settings, tables=tables))


def _fitness_seconds(run: Run, problem: UserFitness) -> float:
    """One evaluation: a whole population of slow ones could take hours."""
    from hpc_coevo.problems.user import UsersProblem

    users = UsersProblem(problem)
    solution = users.space.random(1, Seeds(0, 0).stream("check"))
    began = time.perf_counter()
    if failures := users.attempt(solution)[1]:
        raise UserError(f"{problem.fitness.text} failed on a random solution:\n{failures[0]}")
    return time.perf_counter() - began


def _timed_steps(run: Run) -> tuple[float, int]:
    """The seconds that one cell or search would take in all, and the bytes of its network."""
    algorithm = build(run, World())
    if problem := run.settings.users_fitness:
        budget = run.settings.table("search", Search).budget
        return _fitness_seconds(run, problem) * budget / run.settings.job.workers, 0
    with limited_threads(run.settings.job.threads):
        algorithm.start({})
        for least in 0, _TIMED_SECONDS:  # the first step warms up, and is often unlike the rest
            began, before = time.perf_counter(), algorithm.progress().done
            while not algorithm.finished:
                algorithm.step()
                if time.perf_counter() - began >= least:
                    break
            if steps := algorithm.progress().done - before:
                pace = (time.perf_counter() - began) / steps
    kept = (
        v.nbytes for name, v in algorithm.state(0).items() if name.endswith(("member", "matrices"))
    )
    return pace * algorithm.progress().total / run.settings.cells, sum(kept)


def _estimate(run: Run, count: int, timed: dict[str, tuple[float, int]]) -> Estimate:
    settings, small = run.settings, _one_neighbourhood(run)
    key = json.dumps(small.settings.resolved("identity") | {"seed": None})
    if key not in timed:
        timed[key] = _timed_steps(small)
    (seconds, disk), cores = timed[key], settings.cells * settings.job.threads
    if settings.users_fitness:
        cores *= settings.job.workers
    if isinstance(training := settings.tables.get("training"), Training):
        seconds = min(seconds, training.deadline_seconds or seconds)
        disk += settings.cells * (_HISTORY_BYTES * training.generations + 8 * settings.cells)
    return Estimate(run.label, count, cores, seconds, peak_memory(), disk + _RESULT_OVERHEAD)


def check(runs: Sequence[Run]) -> list[Estimate]:
    """Take real steps with each set of settings."""
    counts = Counter(id(run.settings) for run in runs)
    estimates, timed = [], dict[str, tuple[float, int]]()
    for run in {id(run.settings): run for run in runs}.values():
        try:
            estimates.append(_estimate(run, counts[id(run.settings)], timed))
        except Exception as error:
            raise UserError(f"{run.label}: {describe(error)[1].rstrip()}") from None
    return estimates
