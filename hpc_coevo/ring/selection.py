"""The paper's selection rules, on a matrix of losses with encoders by rows."""

import numpy as np

from hpc_coevo.arrays import Doubles, Indices

_CONCEPTS = {"best": np.min, "worst": np.max, "mean": np.mean}


def fitness(losses: Doubles, concept: str) -> Doubles:
    """One loss for each row, which the paper calls its fitness (Algorithm 3, lines 4 and 5).

    It is the row's "best", "worst" or "mean" loss, as `concept` says. A network that has diverged
    gets infinity, and is not held against its partners.
    """
    finite = np.isfinite(losses)
    if not finite.any():
        return np.full(len(losses), np.inf)
    counted = np.where(finite, losses, np.inf)[:, finite.any(axis=0)]
    return np.asarray(_CONCEPTS[concept](counted, axis=1))  # type: ignore[operator]


def tournament(losses: Doubles, size: int, rng: np.random.Generator) -> int:
    """Of `size` different contestants, the one with the lowest loss (Algorithm 2, line 3)."""
    contestants = rng.permutation(len(losses))[:size]
    return int(contestants[np.argmin(losses[contestants])])


def worst(losses: Doubles, count: int) -> Indices:
    """The places that offspring take over, the very worst first."""
    return np.argsort(losses, kind="stable")[::-1][:count]
