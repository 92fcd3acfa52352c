"""A run's summary and its errors as lines of text."""

import resource
import sys
import traceback

from hpc_coevo.algorithm import Summary
from hpc_coevo.errors import UserError
from hpc_coevo.messages import counted, printable
from hpc_coevo.methods import Family
from hpc_coevo.parallel.world import World


def _ring_headline(summary: Summary) -> str:
    text = f"hold-out L1 {summary['test_l1']:#.3g}"
    if summary["units"] != "original":
        text += f" (in {summary['units']})"
    text += f" in {summary['train_seconds']:.1f} s"
    if "test_relative_rmse" in summary:  # results of format 1 have no baselines
        ours, pcas = summary["test_relative_rmse"], summary["pca_relative_rmse"]
        text += f"; relative RMSE {ours:#.3g} (PCA {pcas:#.3g}, the mean row 1)"
    return text


def cautions(summary: Summary) -> list[str]:
    """What a user must know before trusting a ring's result."""
    found = []
    ours, pcas = (float(summary.get(f"{name}_relative_rmse", 0)) for name in ("test", "pca"))
    if ours >= max(pcas, 1):
        found.append("the model beats neither PCA nor predicting the mean row")
    if count := int(summary.get("wild_rows_left_out", 0)):
        found.append(
            f"{counted(count, 'row')} with wild values took no part in training or validation; "
            "the result lists wild rows under data/wild_rows, and data.keep_wild_rows keeps them"
        )
    if count := int(summary.get("wild_test_rows", 0)):
        found.append(f"the hold-out errors include {counted(count, 'test row')} with wild values")
    return found


def headline(family: Family, summary: Summary) -> str:
    if family == "ring":
        return _ring_headline(summary)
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
