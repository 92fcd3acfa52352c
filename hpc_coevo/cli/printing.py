"""What the commands print."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hpc_coevo.messages import counted
from hpc_coevo.parallel.launch import launched
from hpc_coevo.store.folder import Folder

if TYPE_CHECKING:
    from hpc_coevo.config.settings import Run
    from hpc_coevo.execution.checking import Estimate
    from hpc_coevo.execution.status import RunStatus
    from hpc_coevo.slurm.submit import Submitted

_MOST_LINES = 20  # of one kind, so that a sweep's status fits on a screen


def _tally(rows: Sequence["RunStatus"]) -> str:
    return ", ".join(f"{n} {state}" for state, n in Counter(row.state for row in rows).items())


def _print_some(lines: Sequence[str]) -> None:
    for line in lines[:_MOST_LINES]:
        print(line)
    if len(lines) > _MOST_LINES:
        print(f"and {len(lines) - _MOST_LINES} more; --json lists all")


def status(rows: Sequence["RunStatus"], as_json: bool) -> None:
    """Print how many runs are in each state, and which are running, stopped or failed."""
    if as_json:
        counts = Counter(row.state for row in rows)
        print(json.dumps({"counts": counts, "runs": [row._asdict() for row in rows]}))
        return
    by_label: dict[str, list[RunStatus]] = {}
    for row in rows:
        by_label.setdefault(row.label, []).append(row)
    print(f"{counted(len(rows), 'run')}: {_tally(rows)}")
    _print_some([f"  {label}: {_tally(group)}" for label, group in by_label.items()])
    for state in "running", "stopped", "failed":
        _print_some(
            [
                f"{state} {row.id} ({row.label}, trial {row.trial}): {row.detail}"
                + (f"\n  log: {row.log}" if row.log and state == "failed" else "")
                for row in rows
                if row.state == state
            ]
        )


def earlier_results(runs: Sequence["Run"], folder: Folder) -> None:
    """A repeated command shows its results again, if they are few."""
    from hpc_coevo.execution.reporting import headline
    from hpc_coevo.store.results import ResultFile

    if len(runs) > _MOST_LINES or launched().rank:
        return
    for run in runs:
        if (path := folder.result(run.id)).exists():
            line = headline(run.settings.method.family, ResultFile(path).summary)
            print(f"{run.title}: {line}; {path}")


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 600 else f"{seconds / 3600:,.2f} h"


def estimates(rows: Sequence["Estimate"]) -> None:
    """Print the time, memory and disk space that `check` has estimated."""
    for row in rows:
        print(
            f"{row.label}: {counted(row.runs, 'run')} of up to {_duration(row.seconds)} on "
            f"{counted(row.cores, 'core')}, "
            f"at most {row.memory_bytes / 1e6:,.0f} MB of memory a rank"
        )
    hours = sum(row.runs * row.cores * row.seconds for row in rows) / 3600
    disk = sum(row.runs * row.disk_bytes for row in rows) / 1e6
    count = counted(sum(row.runs for row in rows), "run")
    print(f"No mistakes found. {count}: up to {hours:,.3g} core-hours, about {disk:,.2f} MB")


def dry_run(submitted: "Submitted") -> None:
    """Print the runs and the job scripts that `submit` would send, and their cost."""
    for run in submitted.runs:
        print(run.id, run.title)
    for number, script in enumerate(submitted.scripts, 1):
        print(f"\n--- array {number} ---\n{script}")
    if math.isfinite(submitted.core_hours):
        print(f"Roughly {submitted.core_hours:,.3g} core-hours; `check` measures them")
    else:
        print("The core-hours depend on your code or data; `check` measures them")
    if math.isfinite(submitted.core_hours_limit):
        print(f"At most {submitted.core_hours_limit:,.2f} core-hours before any job is requeued")
