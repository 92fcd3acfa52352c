"""The submitit executor, and so the job script, for one resource shape."""

import contextlib
import functools
import hashlib
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import submitit
from submitit.slurm.slurm import _make_sbatch_string

from hpc_coevo.config.site import Site
from hpc_coevo.errors import UserError
from hpc_coevo.parallel.launch import LAUNCHER_PREFIXES
from hpc_coevo.slurm.shaping import Shape
from hpc_coevo.store.folder import Folder

_NAME_LIBRARY = (
    "import mpi4py; mpi4py.rc.initialize = False; "
    "from mpi4py import MPI; print(MPI.Get_library_version())"
)


def _setup(site: Site) -> list[str]:
    modules = [f"module load {shlex.quote(module)} || exit 1" for module in site.modules]
    variables = [f"export {key}={shlex.quote(value)}" for key, value in site.environment.items()]
    return [*modules, *variables, *site.setup]


@functools.cache
def _mpi_plugin(setup: str) -> str | None:
    """srun's plugin for the library that jobs will load; None leaves it to the cluster."""
    script = f"{setup}\n{shlex.join([sys.executable, '-c', _NAME_LIBRARY])}"
    library = subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout
    if "CRAY" in library.upper() or not library:
        return None
    return "pmix" if "Open MPI" in library else "pmi2"


def grace_seconds(site: Site) -> int:
    """At most a quarter of the time limit, so that a short job gets some work done."""
    return min(site.grace_seconds, 60 * site.time // 4) if site.time else site.grace_seconds


def job_folder(folder: Folder) -> Path:
    """Slurm and submitit give % and \\ a meaning in paths, so such a path goes by an alias."""
    if not set(str(folder.slurm)) & set("%\\\n\r"):
        return folder.slurm
    name = hashlib.sha256(os.fsencode(folder.slurm)).hexdigest()[:16]
    return Path.home() / ".hpc-coevo" / name


def parameters(
    shape: Shape, site: Site, folder: Folder, nodes: int, is_array: bool
) -> dict[str, Any]:
    """The arguments of submitit's `update_parameters`."""
    log = str(job_folder(folder) / ("%A_%a.log" if is_array else "%j.log"))
    options = {"ntasks": shape.tasks, "requeue": True, "output": log} | {
        name.replace("_", "-"): value for name, value in site.sbatch.items() if value is not False
    }
    srun = ["--output", log, "--kill-on-bad-exit=1", f"--cpus-per-task={shape.cpus_per_task}"]
    if shape.tasks > 1 and (plugin := site.mpi or _mpi_plugin("\n".join(_setup(site)))):
        srun.append(f"--mpi={plugin}")
    return {
        "job_name": options.pop("job-name", "hpc-coevo"),
        "account": site.account,
        "partition": site.partition,
        "time": site.time,
        "mem_per_cpu": site.memory,
        "nodes": nodes,
        "cpus_per_task": shape.cpus_per_task,
        "gpus_per_node": (site.gpus_per_node or 1) if shape.gpu else None,
        "signal_delay_s": grace_seconds(site),
        "wckey": None,  # some sites refuse submitit's default
        "stderr_to_stdout": True,
        "setup": ['echo "job starts at $(date)"', *_setup(site)],
        "srun_args": srun,
        "additional_parameters": options,
    }


def script(folder: Folder, settings: dict[str, Any], elements: int) -> str:
    """What submitit will hand to sbatch."""
    place = job_folder(folder)
    command = shlex.join([sys.executable, "-u", "-m", "submitit.core._submit", str(place)])
    return _make_sbatch_string(
        command, place, map_count=elements if elements > 1 else None, **settings
    )


@contextlib.contextmanager
def _outside_any_job() -> Iterator[None]:
    """A job submitted from within a job would inherit that one's ranks and resources."""
    before = dict(os.environ)
    if "SLURM_JOB_ID" in before:
        for name in before.keys() - {"SLURM_CONF", "SLURM_CONF_SERVER"}:
            if name.startswith(("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", *LAUNCHER_PREFIXES)):
                del os.environ[name]
    try:
        yield
    finally:
        os.environ.update(before)


def send(folder: Folder, settings: dict[str, Any], elements: list[Any]) -> list[str]:
    """Submit one callable for each element, and give the jobs' ids."""
    place = job_folder(folder)
    try:
        folder.slurm.mkdir(parents=True, exist_ok=True)
        if not place.exists():
            place.parent.mkdir(exist_ok=True)
            place.symlink_to(folder.slurm)
        with _outside_any_job():
            executor = submitit.SlurmExecutor(place)
            executor.update_parameters(**settings)
            return [job.job_id for job in executor.submit_array(elements)]
    except (OSError, RuntimeError) as error:
        raise UserError(f"the job could not be submitted: {' '.join(str(error).split())}") from None
