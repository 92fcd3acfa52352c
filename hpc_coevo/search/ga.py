"""The canonical generational genetic algorithm."""

from dataclasses import dataclass

import numpy as np

from hpc_coevo.arrays import Array, Doubles
from hpc_coevo.config.optimisers import PopulationSize, Search, TournamentSize
from hpc_coevo.config.section import Positive, Probability
from hpc_coevo.config.settings import SearchSettings
from hpc_coevo.errors import require_memory
from hpc_coevo.search.selection import tournaments
from hpc_coevo.spaces import RealSpace, Space

_SIGMA_SHARE = 0.01  # of the box, unless search.sigma is given; the DAGA paper names none
_SECONDS_A_GENE = 1e-8  # of one evaluation, with a built-in problem


class GaSettings(Search):
    """The `[search]` table of `ga`."""

    population: PopulationSize = 400
    crossover: Probability = 0.9
    mutation: Probability | None = None  # 1 / size, unless given
    tournament: TournamentSize = 3


class RealGaSettings(GaSettings):
    """The same, with the step size of mutation on real values."""

    sigma: Positive | None = None


@dataclass
class GaState:
    """The population, one member to a row, and its scores."""

    members: Array
    scores: Doubles


class Ga:
    """Tournament selection, two-point crossover and mutation. Offspring replace all parents."""

    state: GaState

    @staticmethod
    def search_settings(real: bool) -> type[GaSettings]:
        return RealGaSettings if real else GaSettings

    @staticmethod
    def rough_seconds(run: SearchSettings) -> float:
        return run.search.budget * run.problem.rough_size * _SECONDS_A_GENE

    def __init__(self, space: Space, rng: np.random.Generator, settings: GaSettings) -> None:
        self._space, self._rng, self._settings = space, rng, settings
        bytes_a_gene = 32 if isinstance(space, RealSpace) else 6  # with its temporary copies
        require_memory(bytes_a_gene * space.size * settings.population, "the GA")
        self.state = GaState(space.empty(), np.empty(0))

    def ask(self) -> Array:
        count, state = self._settings.population, self.state
        if not len(state.members):
            return self._space.random(count, self._rng)
        parents = tournaments(state.scores, count, self._settings.tournament, self._rng)
        children = state.members[parents]
        self._cross(children)
        self._mutate(children)
        return children

    def tell(self, solutions: Array, fitness: Doubles) -> None:
        self.state.members, self.state.scores = solutions, self._space.scores(fitness)

    def _cross(self, children: Array) -> None:
        """Two-point crossover between the first half and the second, in place."""
        pairs, size = len(children) // 2, self._space.size
        index_type = np.min_scalar_type(size)
        cuts = np.sort(self._rng.integers(size + 1, size=(pairs, 2), dtype=index_type))
        cuts[self._rng.random(pairs) >= self._settings.crossover] = 0
        starts, ends = cuts[:, :1], cuts[:, 1:]
        # Unsigned numbers wrap around, so one comparison tests both cuts.
        between = np.arange(size, dtype=index_type) - starts < ends - starts
        # Swapping by exclusive or needs no copy, and works on the bit patterns of reals too.
        genes = children.view(f"u{children.itemsize}")
        first, second = genes[:pairs], genes[pairs : 2 * pairs]
        difference = (first ^ second) * between.view(np.uint8)
        first ^= difference
        second ^= difference

    def _mutate(self, children: Array) -> None:
        """Draw how many genes mutate, and then which: that is quicker than a draw for each."""
        space, genes, rate = self._space, children.reshape(-1), self._settings.mutation
        count = self._rng.binomial(len(genes), 1 / space.size if rate is None else rate)
        places = self._rng.choice(len(genes), count, replace=False, shuffle=False)
        if not isinstance(space, RealSpace):
            genes[places] ^= 1
            return
        assert isinstance(self._settings, RealGaSettings)
        low, high = space.low[places % space.size], space.high[places % space.size]
        sigma = self._settings.sigma or _SIGMA_SHARE * (high - low)
        genes[places] = np.clip(genes[places] + sigma * self._rng.standard_normal(count), low, high)

    def population(self) -> Array:
        return self.state.members
