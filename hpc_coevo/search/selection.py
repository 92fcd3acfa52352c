"""Selection. Higher scores are better."""

import numpy as np

from hpc_coevo.arrays import Array, Doubles, Indices, ceil_div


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
    words = np.zeros((len(solutions), ceil_div(solutions.shape[1], 64)), np.uint64)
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
