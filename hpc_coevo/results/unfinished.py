"""The best solution of a search that has not finished, from its checkpoint alone.

That needs no optimiser, so it works for any revision of any method.
"""

from typing import Any, NamedTuple

import numpy as np

from hpc_coevo.arrays import Array
from hpc_coevo.store.checkpoints import newest_state
from hpc_coevo.store.folder import Folder


class UnfinishedSearch(NamedTuple):
    solution: Array
    summary: dict[str, Any]


def best_solution_so_far(folder: Folder, run: str) -> UnfinishedSearch | None:
    """None if the run is no search, or has not yet come to its last problem."""
    state = newest_state(folder.checkpoints(run), part=0) or {}
    stages = sum(name.startswith("evaluator") and name.endswith("/best") for name in state)
    last = f"evaluator{stages - 1}"
    if not stages or not len(improvements := state[f"{last}/improvements"]):
        return None
    best = state[f"{last}/best"]
    summary = {
        "best_fitness": float(improvements[-1, 2]),
        "evaluations_used": int(state[f"{last}/counts"][0]),
    }
    return UnfinishedSearch(best.astype(np.int64) if best.dtype == np.uint8 else best, summary)
