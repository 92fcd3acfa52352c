"""Selection and replacement. Higher scores are better."""

import numpy as np

from hpc_coevo.arrays import Array, Doubles, Indices
from hpc_coevo.jit.compiler import kernel
from hpc_coevo.jit.maths import subkey
from hpc_coevo.jit.simd import distance_term
from hpc_coevo.randomness import draw_key


def tournaments(scores: Doubles, count: int, size: int, rng: np.random.Generator) -> Indices:
    """The winners of `count` tournaments, whose contestants are drawn with replacement."""
    winners, *others = rng.integers(len(scores), size=(size, count))
    for rivals in others:
        winners = np.where(scores[rivals] > scores[winners], rivals, winners)
    return np.asarray(winners)


def compact(solutions: Array) -> Array:
    """Bit strings as 64-bit words; real vectors as they are."""
    if solutions.dtype != np.uint8:
        return solutions
    words = np.zeros((len(solutions), -(-solutions.shape[1] // 64)), np.uint64)
    packed = np.packbits(solutions, axis=1)
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    return words


def keys_of(solutions: Array) -> list[bytes]:
    """Equal for equal rows."""
    rows = np.ascontiguousarray(compact(solutions))
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel().tolist()  # type: ignore[no-any-return]


def fittest_unique(solutions: Array, scores: Doubles, count: int) -> Indices:
    """Truncation selection in which copies count once."""
    keys, chosen = keys_of(solutions), dict[bytes, int]()
    for row in np.argsort(-scores, kind="stable").tolist():
        chosen.setdefault(keys[row], row)
        if len(chosen) == count:
            break
    return np.fromiter(chosen.values(), np.int64)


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
