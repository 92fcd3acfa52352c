"""`submit`: whatever is missing of an experiment, as Slurm job arrays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hpc_coevo.arrays import ceil_div
from hpc_coevo.config.experiment import Source
from hpc_coevo.config.settings import Run
from hpc_coevo.config.site import Site
from hpc_coevo.errors import UserError
from hpc_coevo.execution.checking import read_inputs
from hpc_coevo.execution.claims import RunState
from hpc_coevo.execution.events import Event, EventSink
from hpc_coevo.execution.inputs import representatives
from hpc_coevo.execution.planning import make_plan
from hpc_coevo.identity.shipping import pickled
from hpc_coevo.messages import counted
from hpc_coevo.parallel import slurm_queue
from hpc_coevo.parallel.world import World
from hpc_coevo.slurm import scripts
from hpc_coevo.slurm.element import Element
from hpc_coevo.slurm.shaping import JobArray, arrange
from hpc_coevo.store import submissions
from hpc_coevo.store.folder import Folder, stems

_ASSUMED_NODE_CPUS = 32  # a modest node, for a dry run away from Slurm


@dataclass
class Submitted:
    """What `submit` has queued, or would."""

    runs: list[Run]
    core_hours: float  # a rough estimate; infinite if the settings do not tell
    core_hours_limit: float  # until each job first reaches its time limit
    scripts: list[str] = field(default_factory=list)
    jobs: list[str] = field(default_factory=list)


def _limits(site: Site, dry_run: bool) -> tuple[int, int]:
    """The most elements of an array, and the CPUs of a node."""
    try:
        largest = slurm_queue.largest_array()
    except UserError:
        if not dry_run:
            raise
        return site.max_array_size or slurm_queue.DEFAULT_ARRAY_SIZE, _ASSUMED_NODE_CPUS
    return min(largest, site.max_array_size or largest), slurm_queue.cpus_per_node(site.partition)


def _parameters(array: JobArray, site: Site, folder: Folder, node_cpus: int) -> dict[str, Any]:
    per_node = site.tasks_per_node or max(1, node_cpus // array.shape.cpus_per_task)
    nodes = ceil_div(array.shape.tasks, per_node)
    settings = scripts.parameters(array.shape, site, folder, nodes, len(array.elements) > 1)
    if site.tasks_per_node and nodes > 1:
        settings["additional_parameters"]["ntasks-per-node"] = per_node
    return settings | {"array_parallelism": array.at_once}


def submit_experiment(
    source: Source,
    folder: Folder,
    site: Site,
    overrides: Mapping[str, Any] | None,
    dry_run: bool,
    emit: EventSink,
) -> Submitted:
    """Check the runs that are missing, and send them to Slurm unless this is a `dry_run`."""
    plan = make_plan(source, overrides, folder, World())
    largest, node_cpus = _limits(site, dry_run)
    runs = plan.missing
    read_inputs(runs)
    pickled(representatives(runs))  # an object that cannot be sent is found before any job is
    plan.announce(emit)
    arrays = arrange(runs, site, largest, node_cpus)
    cores = [(a.shape.tasks * a.shape.cpus_per_task, each) for a in arrays for each in a.elements]
    submitted = Submitted(
        runs,
        sum(count * run.settings.rough_seconds for count, each in cores for run in each) / 3600,
        sum(count * (site.time or math.inf) for count, _ in cores) / 60,
    )
    if not dry_run:
        plan.record(folder)
        tried_before = stems(folder.state(), ".claim") | stems(folder.state(), ".failure")
        for run in tried_before.intersection(run.id for run in runs):
            RunState(folder, run).clear()
    array_ids: list[str] = []
    for array in arrays:
        settings = _parameters(array, site, folder, node_cpus)
        if array.after is not None:
            earlier = f"<array {array.after + 1}>" if dry_run else array_ids[array.after]
            settings["additional_parameters"]["dependency"] = f"afterany:{earlier}"
        submitted.scripts.append(scripts.script(folder, settings, len(array.elements)))
        if dry_run:
            continue
        limits = scripts.grace_seconds(site), site.max_requeues
        jobs = scripts.send(folder, settings, [Element(e, folder, *limits) for e in array.elements])
        ids = [[run.id for run in element] for element in array.elements]
        submissions.record(folder, dict(zip(jobs, ids, strict=True)))
        array_ids.append(jobs[0].partition("_")[0])
        submitted.jobs += jobs
        size = f"{counted(sum(map(len, ids)), 'run')} in {counted(len(jobs), 'job')}"
        size += f" of {counted(array.shape.tasks, 'task')}"
        emit(Event("planned", f"submitted {array_ids[-1]}: {size}"))
    return submitted
