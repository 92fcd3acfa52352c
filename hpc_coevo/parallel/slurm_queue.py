"""Asking Slurm. Nothing here needs accounting."""

import functools
import os
import re
import shutil
import subprocess

from hpc_coevo.errors import UserError

_ANSWER_SECONDS = 120  # a busy controller can take a minute
DEFAULT_ARRAY_SIZE = 1001  # Slurm's MaxArraySize
_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"),
}


def slurm(*command: str) -> str:
    """A Slurm command's output. The user's SQUEUE_* and the like would filter or reshape it."""
    hidden = "SQUEUE_", "SINFO_", "SCANCEL_"
    environment = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, env=environment, timeout=_ANSWER_SECONDS
        )
    except FileNotFoundError:
        raise UserError(
            f"there is no {command[0]} here; use a login node of a Slurm cluster"
        ) from None
    except subprocess.TimeoutExpired:
        raise UserError(f"{command[0]} did not answer in {_ANSWER_SECONDS} s") from None
    if done.returncode:
        raise UserError(f"{command[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout


def own_job() -> str | None:
    """This process's job. A bare id would mean the whole array for the array's last element."""
    if "SLURM_ARRAY_TASK_ID" in os.environ and "SLURM_ARRAY_JOB_ID" in os.environ:
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ.get("SLURM_JOB_ID")


def largest_array() -> int:
    """How many jobs this cluster allows in one array."""
    limits = re.findall(
        r"(?:MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", slurm("scontrol", "show", "config")
    )
    return max(1, min(map(int, limits), default=DEFAULT_ARRAY_SIZE))


def cpus_per_node(partition: str | None) -> int:
    """Of the smallest node in the partition, or in the default one."""
    chosen = ["--partition", partition] if partition else []
    lines = slurm("sinfo", "--noheader", "--exact", "--format=%P %c", *chosen).splitlines()
    sizes = [int(size) for name, size in map(str.split, lines) if partition or name.endswith("*")]
    if not sizes:
        raise UserError(f"Slurm has no partition {partition or 'by default'}")
    return min(sizes)


class Queue:
    """The jobs as they were when first asked about. Ended jobs stay visible for some minutes."""

    @functools.cached_property
    def available(self) -> bool:
        return shutil.which("squeue") is not None

    @functools.cached_property
    def _jobs(self) -> dict[str, list[str]]:
        if not self.available:
            return {}
        options = "--noheader", "--all", "--array", "--me", "--states=all", "--format=%i|%T|%r"
        lines = (line.split("|", 2) for line in slurm("squeue", *options).splitlines())
        return {job: rest for job, *rest in lines}

    def state(self, job: str) -> str | None:
        return self._jobs.get(job, [None])[0]

    def reason(self, job: str) -> str:
        state, reason = self._jobs[job]
        return state.lower() + (f" ({reason})" if reason != "None" else "")

    def active(self, job: str) -> bool:
        return job in self._jobs and self.state(job) not in _ENDED

    def running(self, job: str) -> bool:
        return self.active(job) and self.state(job) != "PENDING"
