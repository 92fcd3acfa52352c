"""The best of a run that has not finished, from its checkpoints alone.

That needs no method's code, so it works for every revision.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from hpc_coevo.arrays import State
from hpc_coevo.nets.interface import ROLES
from hpc_coevo.ring.member import Member
from hpc_coevo.store.checkpoints import newest_state
from hpc_coevo.store.folder import Folder


class BestSoFar(NamedTuple):
    arrays: State  # a search's solution, or a ring's encoder and decoder as flat buffers
    summary: dict[str, Any]


def best_so_far(folder: Folder, run: str) -> BestSoFar | None:
    """None if the checkpoints do not show which solution or pair is best."""
    state = newest_state(folder.checkpoints(run), part=0) or {}
    return _best_pair(folder, run) if "member" in state else _best_solution(state)


def _scored_member(state: State) -> Member | None:
    """Only lipi-auto scores its members on validation rows."""
    if "encoder_size" in state:
        size = int(state["encoder_size"])
    elif "encoder_moments" in state:  # format 1
        size = state["encoder_moments"].shape[1]
    else:
        return None
    member = Member(state.get("best", state["member"]), size)
    return member if np.isfinite(member["score"]) else None


def _best_pair(folder: Folder, run: str) -> BestSoFar | None:
    states = (newest_state(folder.checkpoints(run), part) for part in itertools.count())
    members = map(_scored_member, filter(None, itertools.takewhile(bool, states)))
    best = min(filter(None, members), key=lambda member: member["score"], default=None)
    if best is None:
        return None
    summary = {"validation_loss": best["score"], "generations": best.generation}
    return BestSoFar({role: best.network(role) for role in ROLES}, summary)


def _best_solution(state: State) -> BestSoFar | None:
    """None until the search has come to its last problem."""
    stages = sum(name.startswith("evaluator") and name.endswith("/best") for name in state)
    last = f"evaluator{stages - 1}"
    if not stages or not len(improvements := state[f"{last}/improvements"]):
        return None
    best = state[f"{last}/best"]
    summary = {
        "best_fitness": float(improvements[-1, 2]),
        "evaluations_used": int(state[f"{last}/counts"][0]),
    }
    solution = best.astype(np.int64) if best.dtype == np.uint8 else best
    return BestSoFar({"solution": solution}, summary)
