"""`run`: whatever is missing of an experiment, in this process, on workers or on MPI ranks."""

import functools
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, cast

from hpc_coevo.algorithm import Algorithm
from hpc_coevo.config.experiment import Run, Source, load_experiment
from hpc_coevo.errors import UserError
from hpc_coevo.execution.building import build, representatives
from hpc_coevo.execution.events import Event, EventSink, RunsFailed, Stopped
from hpc_coevo.execution.planning import note_left_behind, note_unused, outstanding, record_plan
from hpc_coevo.execution.pool import run_in_workers
from hpc_coevo.execution.runner import Runner, abort_all
from hpc_coevo.parallel.launch import current_world
from hpc_coevo.parallel.signals import StopRequest
from hpc_coevo.parallel.world import SharedError, World
from hpc_coevo.store.folder import Folder


def _on_ranks(run: Run) -> bool:
    return "ring" in run.settings.tables


def _vet(runs: Sequence[Run], world: World) -> dict[str, Algorithm]:
    """Build one run of each kind, so that bad input shows first. The first run's is kept."""
    for run in filter(_on_ranks, runs):
        if world.size > (cells := run.settings.cells):
            raise SharedError(
                f"there are {world.size} ranks for {cells} cells; "
                f"start at most {cells}, or set ring.cells={world.size}"
            )
    built: dict[str, Algorithm] = {}
    for run in reversed(representatives(runs)):
        built.clear()
        world.release()
        if _on_ranks(run):
            built[run.id] = build(run, world)
        else:
            world.from_root(functools.partial(_try_building, run))
    return built


def _try_building(run: Run) -> None:
    build(run, World()).close()


def _evaluating_on_ranks(
    runs: Sequence[Run], folder: Folder, world: World, stop: StopRequest, tell: EventSink
) -> list[Event]:
    """The first rank searches, and the others evaluate the user's fitness for it."""
    from mpi4py.futures import MPICommExecutor

    from hpc_coevo.evaluation.backend import WorkerPool

    with MPICommExecutor() as executor:
        if executor is None:
            return []
        crew = WorkerPool(cast(Executor, executor), world.size - 1)
        endings = []
        for run in (run for run in runs if not stop):
            endings.append(Runner(run, folder, World(), stop, tell, crew).carry_out())
            if crew.frozen:
                abort_all(world, UserError(endings[-1].text))
        return endings


def run_here(
    runs: Sequence[Run],
    folder: Folder,
    world: World,
    stop: StopRequest,
    tell: EventSink,
    built: dict[str, Algorithm],
) -> list[Event]:
    """Rings and users' fitness functions take all ranks in turn; other runs are shared out."""
    rings, farmed, alone = list[Run](), list[Run](), list[Run]()
    for run in runs:
        if _on_ranks(run) or world.size == 1:
            rings.append(run)
        else:
            (farmed if run.settings.users_fitness else alone).append(run)
    endings = []
    for run in rings:
        if any(world.gather_all(bool(stop))):
            break
        endings.append(Runner(run, folder, world, stop, tell).carry_out(built.pop(run.id, None)))
        built.clear()  # nothing may outlive the memory that its data is in
        world.release()
    mine = _evaluating_on_ranks(farmed, folder, world, stop, tell) if farmed else []
    share = alone[world.rank :: world.size]
    mine += [Runner(run, folder, World(), stop, tell).carry_out() for run in share if not stop]
    if alone or farmed:
        world.patience = math.inf
    return endings + [ending for theirs in world.gather_all(mine) for ending in theirs]


def raise_unless_complete(runs: Sequence[Run], endings: Sequence[Event]) -> None:
    failed = [event for event in endings if event.kind == "failed"]
    if len(endings) < len(runs) or any(event.kind == "stopped" for event in endings):
        raise Stopped("stopped by a signal; repeat the command to resume")
    if failed:
        first = f"the first, {failed[0].title}: {failed[0].text}"
        raise RunsFailed(f"{len(failed)} of {len(runs)} runs failed; {first}")


def run_experiment(
    source: Source,
    folder: Folder,
    overrides: Mapping[str, Any] | None,
    jobs: int,
    index: int | None,
    tell: EventSink,
) -> list[Run]:
    """Do what is missing, and return all the runs that were asked for."""
    world = current_world()
    announce: EventSink = tell if world.rank == 0 else lambda event: None
    if jobs < 1 or (jobs > 1 and world.size > 1):
        raise SharedError("jobs must be at least 1, and cannot be combined with several MPI ranks")
    experiment = load_experiment(source, overrides, world.from_root)
    wanted = experiment.runs
    if index is not None:
        if not 0 <= index < len(wanted):
            raise UserError(
                f"index {index} is not among the experiment's runs, 0 to {len(wanted) - 1}"
            )
        wanted = [wanted[index]]
    try:
        missing, standing = world.from_root(lambda: outstanding(wanted, folder))
        runs = [run for run in wanted if run.id in missing]
        with StopRequest().listening() as stop:
            built = _vet(runs, world)
            world.from_root(lambda: record_plan(experiment, folder))
            note_unused(experiment, announce)
            world.from_root(lambda: note_left_behind(experiment, folder, tell))
            announce(Event("planned", standing, amount=len(runs)))
            if min(jobs, len(runs)) > 1:
                built.clear()
                endings = run_in_workers(runs, folder, jobs, stop, tell)
            else:
                endings = run_here(runs, folder, world, stop, tell, built)
    except BaseException as error:
        if world.size > 1 and not isinstance(error, SharedError):
            abort_all(world, error)
        raise
    raise_unless_complete(runs, endings)
    return wanted
