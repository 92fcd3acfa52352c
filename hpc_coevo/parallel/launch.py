"""Noticing that a launcher started this process, without touching MPI otherwise."""

import functools
import os

from hpc_coevo.errors import UserError
from hpc_coevo.parallel.world import SharedError, World

# mpiexec comes first: inside a Slurm job, Slurm's variables describe mpiexec's own helpers.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)
LAUNCHER_PREFIXES = ("OMPI_COMM_WORLD_", "PMI_", "PMIX_", "SLURM_STEP_")


def launched() -> tuple[int, int]:
    """How many processes the launcher started, and which of them this is."""
    for size, rank in _LAUNCHERS:
        if size in os.environ:
            return int(os.environ[size]), int(os.environ.get(rank, 0))
    return 1, 0


@functools.cache
def current_world() -> World:
    size = launched()[0]
    if size == 1:
        return World()
    try:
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
