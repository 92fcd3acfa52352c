"""Which job was given which runs, and cancelling those jobs."""

import contextlib
import re
import time
from pathlib import Path
from typing import NamedTuple

from hpc_coevo.errors import UserError
from hpc_coevo.parallel.slurm_queue import Queue, slurm
from hpc_coevo.store.atomic import publish_json, read_json
from hpc_coevo.store.folder import Folder

_TROUBLE = re.compile(r"\berror\b|Error:|\bkilled\b|not found|No such file", re.IGNORECASE)
_LOG_TAIL = 2**16  # bytes; a job's last start is within them, unless it printed a great deal


class Submission(NamedTuple):
    """The Slurm job that a run was sent in, and whether the user has cancelled it."""

    job: str
    cancelled: bool


def _records(folder: Folder) -> list[Path]:
    return sorted((folder.slurm / "submitted").glob("*.json"))


def job_log(folder: Folder, job: str) -> Path:
    """The file that gets a Slurm job's output."""
    return folder.slurm / f"{job}.log"


def record(folder: Folder, runs_by_job: dict[str, list[str]]) -> None:
    """Note which runs each newly submitted job holds."""
    path = folder.slurm / "submitted" / f"{time.time_ns()}.json"
    publish_json(path, {"jobs": runs_by_job, "cancelled": []}, durable=True)


def submissions(folder: Folder) -> dict[str, Submission]:
    """Each run's latest job."""
    latest = {}
    for entry in filter(None, map(read_json, _records(folder))):
        cancelled = set(entry["cancelled"])
        for job, runs in entry["jobs"].items():
            latest.update(dict.fromkeys(runs, Submission(job, job in cancelled)))
    return latest


def cancel(folder: Folder) -> list[str]:
    """End the folder's jobs, and say which they were. Running ones save their state first."""
    if not folder.root.is_dir():
        raise UserError(f"there is no folder {folder.root}")
    queue, ended = Queue(), []
    for path in _records(folder):
        entry = read_json(path) or {"jobs": {}}
        if active := [job for job in entry["jobs"] if queue.active(job)]:
            slurm("scancel", *sorted({job.partition("_")[0] for job in active}))
            publish_json(path, entry | {"cancelled": entry["cancelled"] + active})
            ended += active
    return ended


def cause_in_log(log: Path) -> str:
    """The first sign of trouble since the job last started, or else its last words."""
    with contextlib.suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_TAIL))
        lines = file.read().decode(errors="replace").rpartition("job starts")[2].splitlines()[1:]
        return next(filter(_TROUBLE.search, lines), lines[-1] if lines else "no message").strip()
    return "it left no log, so the nodes may not see this folder"
