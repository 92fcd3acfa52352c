"""Restricted tournament replacement (Harik, 1995), which keeps a population diverse."""

import numpy as np

from hpc_coevo.arrays import Array, Doubles, Indices
from hpc_coevo.jit.compiler import kernel
from hpc_coevo.jit.maths import subkey
from hpc_coevo.jit.simd import distance_term
from hpc_coevo.randomness import draw_key
from hpc_coevo.search.selection import compact


@kernel
def _contest(
    members: Array,
    scores: Doubles,
    offspring: Array,
    offspring_scores: Doubles,
    window: int,
    key: np.uint64,
    order: Indices,
    successor: Indices,
) -> None:
    """Write into `successor` the child that ends up in each member's place."""
    for child in range(len(offspring)):
        nearest, least = np.int64(0), np.inf
        for draw in range(window):  # the start of a shuffle, so no member is drawn twice
            bits = subkey(key, child * window + draw) >> np.uint64(32)
            other = np.uint64(draw) + (bits * np.uint64(len(order) - draw) >> np.uint64(32))
            member = np.uint64(order[other])
            order[other], order[draw] = order[draw], member
            distance = distance_term(members[member, 0], offspring[child, 0])
            for at in range(1, members.shape[1]):
                distance += distance_term(members[member, at], offspring[child, at])
            if distance < least:
                nearest, least = np.int64(member), distance
        if offspring_scores[child] > scores[nearest]:
            scores[nearest], successor[nearest] = offspring_scores[child], child
            for at in range(members.shape[1]):
                members[nearest, at] = offspring[child, at]


def restricted_tournament(
    members: Array,
    scores: Doubles,
    offspring: Array,
    offspring_scores: Doubles,
    window: int,
    rng: np.random.Generator,
) -> None:
    """Each child in turn replaces the nearest of `window` random members, if it is better."""
    successor = np.full(len(members), -1)
    contest = compact(members), scores, compact(offspring), offspring_scores
    _contest(*contest, min(window, len(members)), draw_key(rng), np.arange(len(members)), successor)
    members[successor >= 0] = offspring[successor[successor >= 0]]
