"""A tiny two-node job that proves MPI and the shared folder before a sweep depends on them."""

import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from hpc_coevo.config.site import Site
from hpc_coevo.errors import UserError
from hpc_coevo.execution.events import Event, EventSink
from hpc_coevo.execution.exits import exit_status
from hpc_coevo.parallel.launch import current_world
from hpc_coevo.parallel.slurm_queue import Queue, slurm
from hpc_coevo.slurm import scripts
from hpc_coevo.slurm.shaping import Shape
from hpc_coevo.store.atomic import publish_json, read_json
from hpc_coevo.store.folder import Folder
from hpc_coevo.store.submissions import cause_in_log, job_log

_MINUTES = 5  # a short job can start in a gap between long ones
_FIRST_PAUSE = 0.5  # seconds between calls of squeue, while the job may start at once
_LONGEST_PAUSE = 15  # sites dislike frequent calls


@dataclass(frozen=True)
class _Probe:
    folder: Path

    def __call__(self) -> None:
        try:
            world = current_world()
            nodes = world.gather_all(os.environ.get("SLURMD_NODENAME", "?"))
            report = {"nodes": nodes, "library": world.library}
            name = f"{os.environ['SLURM_JOB_ID']}.rank{world.rank}"
            world.on_all_ranks(lambda: publish_json(self.folder / name, report, durable=True))
        except UserError as error:
            sys.exit(exit_status(error))
        sys.exit(0)


def probe_site(site: Site, folder: Folder, emit: EventSink) -> None:
    """Wait for the job, and tell what it showed."""
    brief = site.model_copy(update={"time": min(site.time or _MINUTES, _MINUTES)})
    gpu = site.gpus_per_node is not None
    settings = scripts.parameters(Shape(2, 1, gpu), brief, folder, nodes=2, is_array=False)
    (job,) = scripts.send(folder, settings, [_Probe(folder.slurm)])
    emit(Event("planned", f"waiting for job {job}, a test on two nodes; Ctrl-C cancels it"))
    try:
        pause = _FIRST_PAUSE
        while (queue := Queue()).active(job):
            if "Partition" in (reason := queue.reason(job)):
                raise UserError(f"the test job cannot start: it is {reason}")
            time.sleep(pause := min(1.2 * pause, _LONGEST_PAUSE))
    except BaseException:
        slurm("scancel", job)
        raise
    reports = [read_json(folder.slurm / f"{job}.rank{rank}") for rank in range(2)]
    if not all(reports):
        log = job_log(folder, job)
        raise UserError(f"the test job failed: {cause_in_log(log)} (see {log})")
    nodes = " and ".join(reports[0]["nodes"])
    proof = f"{reports[0]['library']} connects {nodes}, and both can write to {folder.root}"
    emit(Event("planned", proof))
