"""`run`: whatever is missing of an experiment, in this process, on workers or on MPI ranks."""

import functools
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, cast

from hpc_coevo.algorithm import Algorithm
from hpc_coevo.config.experiment import Source
from hpc_coevo.config.settings import RingSettings, Run
from hpc_coevo.errors import UserError
from hpc_coevo.execution.building import build
from hpc_coevo.execution.events import Event, EventSink
from hpc_coevo.execution.exits import RunsFailed, Stopped
from hpc_coevo.execution.inputs import representatives
from hpc_coevo.execution.planning import Plan, make_plan
from hpc_coevo.execution.pool import run_in_workers
from hpc_coevo.execution.reporting import abort_all
from hpc_coevo.execution.runner import Runner
from hpc_coevo.messages import counted
from hpc_coevo.parallel.launch import current_world
from hpc_coevo.parallel.signals import StopRequest
from hpc_coevo.parallel.world import SharedError, World
from hpc_coevo.store.folder import Folder


def _spans_ranks(run: Run) -> bool:
    return isinstance(run.settings, RingSettings) and run.settings.ring is not None


def _try_building(run: Run) -> None:
    build(run, World()).close()


def _build_each_kind(runs: Sequence[Run], world: World) -> dict[str, Algorithm]:
    """Bad input then shows before anything is written. The first run's ring is kept, by its id."""
    for run in filter(_spans_ranks, runs):
        if world.size > (cells := run.settings.cells):
            raise SharedError(
                f"there are {world.size} ranks for {counted(cells, 'cell')}; "
                f"start at most {cells}, or set ring.cells={world.size}"
            )
    built: dict[str, Algorithm] = {}
    for run in reversed(representatives(runs)):
        built.clear()
        world.release()
        if _spans_ranks(run):
            built[run.id] = build(run, world)
        else:
            world.from_root(functools.partial(_try_building, run))
    return built


def _run_with_evaluating_ranks(
    runs: Sequence[Run], folder: Folder, world: World, stop: StopRequest, emit: EventSink
) -> list[Event]:
    """The first rank searches, and the others evaluate the user's fitness for it."""
    from mpi4py.futures import MPICommExecutor

    from hpc_coevo.evaluation.pools import RankWorkers

    endings: list[Event] = []
    with MPICommExecutor() as executor:
        if executor is None:  # this rank has served the first, which is now done
            return endings
        ranks = RankWorkers(cast(Executor, executor), world.size - 1)
        for run in runs:
            if stop:
                break
            endings.append(Runner(run, folder, World(), stop, emit, ranks).carry_out())
            if ranks.frozen:
                abort_all(world, UserError(endings[-1].text))
    return endings


def run_here(
    runs: Sequence[Run],
    folder: Folder,
    world: World,
    stop: StopRequest,
    emit: EventSink,
    built: dict[str, Algorithm],
) -> list[Event]:
    """Rings and users' fitness functions take all ranks in turn; other runs are shared out."""
    on_all_ranks, with_evaluators, on_one_rank = list[Run](), list[Run](), list[Run]()
    for run in runs:
        if _spans_ranks(run) or world.size == 1:
            on_all_ranks.append(run)
        elif run.settings.users_fitness:
            with_evaluators.append(run)
        else:
            on_one_rank.append(run)
    endings = []
    for run in on_all_ranks:
        if any(world.gather_all(bool(stop))):
            break
        endings.append(Runner(run, folder, world, stop, emit).carry_out(built.pop(run.id, None)))
        built.clear()  # nothing may outlive the memory that its data is in
        world.release()
    if not with_evaluators and not on_one_rank:
        return endings
    mine = []
    if with_evaluators:
        mine += _run_with_evaluating_ranks(with_evaluators, folder, world, stop, emit)
    share = on_one_rank[world.rank :: world.size]
    mine += [Runner(run, folder, World(), stop, emit).carry_out() for run in share if not stop]
    with world.waiting_up_to(math.inf):  # the others' runs can take any time
        return endings + [ending for theirs in world.gather_all(mine) for ending in theirs]


def raise_unless_complete(runs: Sequence[Run], endings: Sequence[Event]) -> None:
    """Raise `Stopped` if a run was stopped or never began, or else `RunsFailed` if one failed."""
    failed = [event for event in endings if event.kind == "failed"]
    if len(endings) < len(runs) or any(event.kind == "stopped" for event in endings):
        raise Stopped("stopped by a signal; repeat the command to resume")
    if failed:
        first = f"the first, {failed[0].title}: {failed[0].text}"
        raise RunsFailed(f"{len(failed):,} of {counted(len(runs), 'run')} failed; {first}")


def _carry_out(plan: Plan, folder: Folder, world: World, jobs: int, emit: EventSink) -> list[Event]:
    with StopRequest().listening() as stop:
        built = _build_each_kind(plan.missing, world)
        world.from_root(lambda: plan.record(folder))
        if world.rank == 0:
            plan.announce(emit)
        if min(jobs, len(plan.missing)) > 1:
            built.clear()
            return run_in_workers(plan.missing, folder, jobs, stop, emit)
        return run_here(plan.missing, folder, world, stop, emit, built)


def run_experiment(
    source: Source,
    folder: Folder,
    overrides: Mapping[str, Any] | None,
    jobs: int,
    index: int | None,
    emit: EventSink,
) -> list[Run]:
    """Do what is missing, and return all the runs that were asked for."""
    world = current_world()
    if jobs < 1 or (jobs > 1 and world.size > 1):
        raise SharedError("jobs must be at least 1, and cannot be combined with several MPI ranks")
    plan = make_plan(source, overrides, folder, world, index)
    try:
        endings = _carry_out(plan, folder, world, jobs, emit)
    except BaseException as error:
        if world.size > 1 and not isinstance(error, SharedError):
            abort_all(world, error)
        raise
    all_settings = {id(run.settings): run.settings for run in plan.missing}.values()
    for code in {code for settings in all_settings for code in settings.users_code()}:
        code.accept_own_changes()
    raise_unless_complete(plan.missing, endings)
    return plan.wanted
