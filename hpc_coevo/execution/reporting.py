"""A run's summary and its errors as lines of text."""

import resource
import sys
import traceback

from hpc_coevo.algorithm import Summary
from hpc_coevo.errors import UserError
from hpc_coevo.messages import counted, printable
from hpc_coevo.methods import Family
from hpc_coevo.parallel.world import World


def headline(family: Family, summary: Summary) -> str:
    if family == "ring":
        units = "" if summary["units"] == "original" else f" (in {summary['units']})"
        return f"hold-out L1 {summary['test_l1']:.4f}{units} in {summary['train_seconds']:.1f} s"
    how = "solved in" if summary["solved"] else "after"
    evaluations = counted(int(summary["evaluations"]), "evaluation")
    text = f"best fitness {summary['best_fitness']:.10g}, {how} {evaluations}"
    failed = summary["failed_evaluations"]
    return text + (f" ({failed:,} failed)" if failed else "")


def describe(error: BaseException) -> tuple[str, str]:
    """An error in short, and in full."""
    if isinstance(error, UserError):
        return printable(str(error)), printable(f"{error}\n")
    full = "".join(traceback.format_exception(error))
    return printable(f"{type(error).__name__}: {error}"), printable(full)


def abort_all(world: World, error: BaseException) -> None:
    """End every rank, after an error that the others do not know of."""
    print(f"error in rank {world.rank}: {describe(error)[1]}", file=sys.stderr, end="")
    world.abort()


def peak_memory() -> int:
    """Of this process so far, in bytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
