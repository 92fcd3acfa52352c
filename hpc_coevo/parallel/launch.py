"""Noticing that a launcher started this process, without touching MPI otherwise."""

import faulthandler
import functools
import importlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from hpc_coevo.errors import UserError
from hpc_coevo.parallel.world import USUAL_PATIENCE, SharedError, World

# mpiexec comes first: inside a Slurm job, Slurm's variables describe mpiexec's own helpers.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)
LAUNCHER_PREFIXES = ("OMPI_COMM_WORLD_", "PMI_", "PMIX_", "SLURM_STEP_")


class Launch(NamedTuple):
    """This process's place among those that `mpiexec` or `srun` started."""

    size: int  # how many processes the launcher started
    rank: int  # which of them this is


def launched() -> Launch:
    """Read from the environment, without starting MPI. With no launcher, it is rank 0 of 1."""
    for size, rank in _LAUNCHERS:
        if size in os.environ:
            return Launch(int(os.environ[size]), int(os.environ.get(rank, 0)))
    return Launch(1, 0)


def _start_mpi() -> None:
    """MPI_Init never gives up, so a watchdog ends the rank if it hangs."""
    faulthandler.dump_traceback_later(USUAL_PATIENCE, exit=True, file=sys.__stderr__ or 2)
    try:
        if "PMI_JOBID" in os.environ:
            # MPICH publishes its address along with whatever follows it on the heap. If that does
            # not compress, the line is too long for Slurm's pmi2 plugin and the job can hang.
            # A new thread has a heap of its own, which is still empty.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(importlib.import_module, "mpi4py.MPI").result()
        importlib.import_module("mpi4py.MPI")
    finally:
        faulthandler.cancel_dump_traceback_later()


@functools.cache
def current_world() -> World:
    """All the processes that were launched together. MPI is started only if there are several."""
    size = launched().size
    if size == 1:
        return World()
    try:
        _start_mpi()
        from hpc_coevo.parallel.mpi import MpiWorld
    except (ImportError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(
            f"{size} processes were started, but MPI did not load ({cause}). "
            "Load your site's MPI module, or on a laptop run: pip install mpich"
        ) from None
    world = MpiWorld()
    if world.size != size:
        option = "pmix" if world.library.startswith("Open MPI") else "pmi2"
        raise SharedError(
            f"{size} processes were started, but each is alone in an MPI world of {world.size}. "
            f"With {world.library}, use srun --mpi={option} or that library's own mpiexec"
        )
    return world
