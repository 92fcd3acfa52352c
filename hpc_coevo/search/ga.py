"""The canonical generational genetic algorithm."""

import numpy as np

from hpc_coevo.arrays import Array, Doubles, State
from hpc_coevo.config import optimisers as config
from hpc_coevo.errors import require_memory
from hpc_coevo.problems.problem import Space
from hpc_coevo.search.operators import tournaments
from hpc_coevo.search.optimiser import Optimiser

_SIGMA_SHARE = 0.01  # of the box, unless search.sigma is given


class Ga(Optimiser):
    _remembered = ("_members", "_scores")

    def __init__(self, space: Space, settings: config.Ga, rng: np.random.Generator) -> None:
        super().__init__(space, rng)
        require_memory(
            (6 if space.bounds is None else 32) * space.size * settings.population, "the GA"
        )
        self._settings = settings
        self._members, self._scores = space.random(0, rng), np.empty(0)

    def _cross(self, children: Array) -> None:
        """Two-point crossover between the first half and the second."""
        pairs, size = len(children) // 2, self.space.size
        place = np.min_scalar_type(size)
        cuts = np.sort(self.rng.integers(size + 1, size=(pairs, 2), dtype=place))
        cuts[self.rng.random(pairs) >= self._settings.crossover] = 0
        # Unsigned numbers wrap around, so one comparison tests both cuts.
        between = np.arange(size, dtype=place) - cuts[:, :1] < cuts[:, 1:] - cuts[:, :1]
        genes = children.view(f"u{children.itemsize}")
        first, second = genes[:pairs], genes[pairs : 2 * pairs]
        difference = (first ^ second) * between.view(np.uint8)
        first ^= difference
        second ^= difference

    def _mutate(self, children: Array) -> None:
        genes, rate = children.reshape(-1), self._settings.mutation
        count = self.rng.binomial(len(genes), 1 / self.space.size if rate is None else rate)
        places = self.rng.choice(len(genes), count, replace=False, shuffle=False)
        if self.space.bounds is None:
            genes[places] ^= 1
            return
        low, high = self.space.bounds[:, places % self.space.size]
        sigma = getattr(self._settings, "sigma", None) or _SIGMA_SHARE * (high - low)
        genes[places] = np.clip(genes[places] + sigma * self.rng.standard_normal(count), low, high)

    def _propose(self) -> Array:
        count = self._settings.population
        if not len(self._members):
            return self.space.random(count, self.rng)
        children = self._members[
            tournaments(self._scores, count, self._settings.tournament, self.rng)
        ]
        self._cross(children)
        self._mutate(children)
        return children

    def _learn(self, batch: Array, scores: Doubles) -> None:
        self._members, self._scores = batch, scores

    def population(self) -> State:
        return {"solutions": self._members}
