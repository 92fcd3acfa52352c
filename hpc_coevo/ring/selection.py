"""The paper's selection rules, on a matrix of losses with encoders by rows."""

import numpy as np

from hpc_coevo.arrays import Doubles, Indices

_CONCEPTS = {"best": np.min, "worst": np.max, "mean": np.mean}


def fitness(losses: Doubles, concept: str) -> Doubles:
    """The fitness of each row; lower is better (Algorithm 3, lines 4 and 5).

    A network that has diverged scores infinity, and is not held against its partners.
    """
    finite = np.isfinite(losses)
    if not finite.any():
        return np.full(len(losses), np.inf)
    counted = np.where(finite, losses, np.inf)[:, finite.any(axis=0)]
    return np.asarray(_CONCEPTS[concept](counted, axis=1))  # type: ignore[operator]


def tournament(scores: Doubles, size: int, rng: np.random.Generator) -> int:
    """The fittest of `size` different contestants (Algorithm 2, line 3)."""
    contestants = rng.permutation(len(scores))[:size]
    return int(contestants[np.argmin(scores[contestants])])


def worst(scores: Doubles, count: int) -> Indices:
    """The places that offspring take over, the very worst first."""
    return np.argsort(scores, kind="stable")[::-1][:count]
