"""Evolution strategies: the (1+1)-ES, and CMA-ES through the `cma` package."""

import math
import warnings
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Doubles, State
from hpc_coevo.config import optimisers as config
from hpc_coevo.errors import UserError, require_memory
from hpc_coevo.problems.problem import Space
from hpc_coevo.search.optimiser import Optimiser, full_batch

_SIGMA_SHARE = 0.25  # of the box at the start, unless search.sigma is given


def _box(space: Space, algorithm: str) -> Doubles:
    if space.bounds is None:
        raise UserError(f"{algorithm} needs real values, and this problem has bits")
    return space.bounds


class OnePlusOne(Optimiser):
    """The step grows after a success and shrinks after a failure; one success in five keeps it."""

    _remembered = ("_parent", "_score", "_step")

    def __init__(self, space: Space, settings: config.Es, rng: np.random.Generator) -> None:
        super().__init__(space, rng)
        self._low, self._high = _box(space, "one-plus-one-es")
        self._sigma = settings.sigma or _SIGMA_SHARE * (self._high - self._low)
        self._growth = math.exp(1 / math.sqrt(space.size + 1))
        self._parent, self._score, self._step = space.random(1, rng), -math.inf, 1.0

    def _propose(self) -> Array:
        if not self.generation:
            return self._parent
        child = self._parent + self._step * self._sigma * self.rng.standard_normal(
            self._parent.shape
        )
        return np.asarray(np.minimum(np.maximum(child, self._low), self._high))

    def _learn(self, batch: Array, scores: Doubles) -> None:
        success = scores[0] >= self._score
        if success:
            self._parent, self._score = batch, float(scores[0])
        if self.generation:
            self._step = min(self._step * self._growth ** (0.8 if success else -0.2), 1e6)


class CmaEs(Optimiser):
    """Restarts from a random point with twice the population whenever `cma` stops (IPOP).

    `cma` can only be saved as a pickle. The state is instead the seed and the scores of the
    current restart, and `restore` plays them again.
    """

    _remembered = ("_restarts", "_seed")

    def __init__(
        self, space: Space, settings: config.Es, rng: np.random.Generator, width: int = 1
    ) -> None:
        super().__init__(space, rng)
        self._width = width  # populations are multiples of it
        self._low, high = _box(space, "cma-es")
        require_memory(64 * space.size**2, "CMA-ES")
        self._span = high - self._low
        self._sigma = settings.sigma / self._span.mean() if settings.sigma else _SIGMA_SHARE
        self._restarts, self._seed = 0, int(rng.integers(2**63))
        self._begin()

    def _begin(self) -> None:
        with warnings.catch_warnings(action="ignore"):
            import cma
        rng, size = np.random.default_rng([self._seed, self._restarts]), max(2, self.space.size)
        population = (4 + int(3 * math.log(size))) * 2 ** min(self._restarts, 9)
        options = {
            "bounds": [0, 1],
            "popsize": full_batch(population, self._width),
            "randn": lambda *shape: rng.standard_normal(shape),
            "seed": math.nan,  # leaves numpy's global generator alone
            "AdaptSigma": cma.sigma_adaptation.CMAAdaptSigmaCSA,  # its rival draws from that one
            "signals_filename": "",
            "verbose": -9,
        }
        self._strategy: Any = cma.CMAEvolutionStrategy(rng.random(size), self._sigma, options)
        self._told: list[Doubles] = []

    def _propose(self) -> Array:
        self._points = self._strategy.ask()
        return np.asarray(self._low + self._span * np.array(self._points)[:, : self.space.size])

    def _learn(self, batch: Array, scores: Doubles) -> None:
        self._told.append(scores)
        with warnings.catch_warnings(action="ignore"):
            self._strategy.tell(self._points, np.clip(-scores, -1e150, 1e150).tolist())
            stopped = self._strategy.stop()
        if stopped:
            self._restarts += 1
            self._begin()

    def state(self) -> State:
        return super().state() | {"told": np.array(self._told)}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._begin()
        for scores in state["told"]:
            self._learn(self._propose(), scores)
        if len(self._batch):
            self._propose()
