"""DAGA, as in section 2.2 of Churchill, Sigtia and Fernando (2014)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from hpc_coevo.arrays import Array, Doubles, Floats
from hpc_coevo.config.optimisers import PopulationSize, Search, TournamentSize
from hpc_coevo.config.section import Count, Positive, Probability, Share, Whole, Width
from hpc_coevo.config.settings import SearchSettings
from hpc_coevo.errors import UserError, require_memory
from hpc_coevo.jit.pace import KERNEL_OPERATIONS_A_SECOND
from hpc_coevo.nets.interface import UpdateRule
from hpc_coevo.randomness import draw_key
from hpc_coevo.search.selection import fittest_unique, tournaments
from hpc_coevo.spaces import RealSpace, Space

if TYPE_CHECKING:
    from hpc_coevo.nets.denoiser import Denoiser

_SIGMA_SHARE = 0.0025  # of the box, unless search.sigma is given; the paper names none
_BYTES_A_VALUE = 32  # of a member or a weight: about four float64 copies are alive at once


class DagaSettings(Search):
    """The `[search]` table of `daga`."""

    population: PopulationSize = 1000
    top_fraction: Share = 0.1
    epochs: Count = 25
    learning_rate: Positive = 0.1
    corruption: Probability = 0.1
    hidden: Width = 100
    window: Whole = 0
    tournament: TournamentSize = 2
    batch_size: Count = 20
    weight_decay: Annotated[float, Field(ge=0)] = 1e-4


class RealDagaSettings(DagaSettings):
    """The same, with the keys that only real values have."""

    noise: Literal["gaussian", "mask"] = "gaussian"
    sigma: Positive | None = None


@dataclass
class DagaState:
    """The population, its scores, and the network that varies it."""

    members: Array
    scores: Doubles
    denoiser: "Denoiser"


class Daga:
    """A genetic algorithm whose variation is a denoising autoencoder, trained on its fittest.

    The compiled kernels are imported where they are used, so that planning need not load them.
    """

    has_denoiser = True  # so it has [transfer], and its result keeps the denoiser
    state: DagaState

    @staticmethod
    def search_settings(real: bool) -> type[DagaSettings]:
        return RealDagaSettings if real else DagaSettings

    @staticmethod
    def rough_seconds(run: SearchSettings) -> float:
        settings = run.search
        assert isinstance(settings, DagaSettings)
        # A weight takes 4 operations for each offspring, and 10 for each row that it trains on.
        for_each_weight = 4 + 10 * settings.epochs * settings.top_fraction
        weights = run.problem.rough_size * settings.hidden
        evaluations = settings.budget * (1 + len(run.earlier))
        return evaluations * weights * for_each_weight / KERNEL_OPERATIONS_A_SECOND

    def __init__(self, space: Space, rng: np.random.Generator, settings: DagaSettings) -> None:
        from hpc_coevo.nets.denoiser import Denoiser, corruption

        self.space, self.settings, self._rng = space, settings, rng
        require_memory(
            _BYTES_A_VALUE * space.size * (settings.population + settings.hidden), "DAGA"
        )
        reach = 4 * np.sqrt(6 / (space.size + settings.hidden))  # Glorot's, for sigmoids
        weights = rng.uniform(-reach, reach, (space.size, settings.hidden))
        self.denoiser = Denoiser(weights, min(settings.batch_size, settings.population))
        kind = settings.noise if isinstance(settings, RealDagaSettings) else "flip"
        self._corruption = corruption(kind, settings.corruption)
        self.state = DagaState(space.empty(), np.empty(0), self.denoiser)

    def ask(self) -> Array:
        settings, state = self.settings, self.state
        if not len(state.members):
            return self.space.random(settings.population, self._rng)
        self._train()
        count = settings.population if settings.window else settings.population - 1  # one elite
        parents = tournaments(state.scores, count, settings.tournament, self._rng)
        return self.vary(state.members[parents], self._rng)

    def tell(self, solutions: Array, fitness: Doubles) -> None:
        from hpc_coevo.search.replacement import restricted_tournament

        state, scores = self.state, self.space.scores(fitness)
        if len(state.members) and (window := self.settings.window):
            restricted_tournament(state.members, state.scores, solutions, scores, window, self._rng)
            return
        elite = [state.scores.argmax()] if len(state.members) else []
        state.members = np.concatenate([state.members[elite], solutions])
        state.scores = np.concatenate([state.scores[elite], scores])

    def _train(self) -> None:
        settings, state = self.settings, self.state
        count = max(1, round(settings.top_fraction * settings.population))
        fittest = self._in_unit_box(
            state.members[fittest_unique(state.members, state.scores, count)]
        )
        orders = self._rng.permuted(np.tile(np.arange(len(fittest)), (settings.epochs, 1)), axis=1)
        sgd = UpdateRule(float(settings.learning_rate), adam=False)
        decay = 2 * settings.weight_decay  # the slope of weight_decay * sum(W^2)
        key = draw_key(self._rng)
        self.denoiser.train(fittest, fittest, orders, self._corruption, sgd, decay, key)
        if not np.isfinite(self.denoiser.parameters).all():
            raise UserError("the denoiser diverged; lower search.learning_rate")

    def vary(self, parents: Array, rng: np.random.Generator) -> Array:
        """Corrupt each parent, denoise it, and sample from the output."""
        space, inputs, key = self.space, self._in_unit_box(parents), draw_key(rng)
        if not isinstance(space, RealSpace):
            return self.denoiser.denoise(inputs, self._corruption, key, True).astype(np.uint8)
        assert isinstance(self.settings, RealDagaSettings)
        means = space.low + self.denoiser.denoise(inputs, self._corruption, key, False) * space.span
        sigma = self.settings.sigma or _SIGMA_SHARE * space.span
        offspring = means + sigma * rng.standard_normal(means.shape)
        return np.asarray(np.clip(offspring, space.low, space.high))

    def _in_unit_box(self, solutions: Array) -> Floats:
        if isinstance(self.space, RealSpace):
            solutions = (solutions - self.space.low) / self.space.span
        return solutions.astype(np.float32)

    def adopt(self, parameters: Array) -> None:
        """Start from another run's denoiser."""
        size, hidden = (length - 1 for length in parameters.shape)  # without the biases
        if (size, hidden) != (self.space.size, self.settings.hidden):
            raise UserError(
                f"the earlier denoiser has {size} inputs and {hidden} hidden units, "
                f"and this run needs {self.space.size} and {self.settings.hidden}"
            )
        self.denoiser.parameters = parameters

    def warm_up(self) -> None:
        from hpc_coevo.search.replacement import restricted_tournament

        rng = np.random.default_rng(0)
        pair, scores = self.space.random(2, rng), np.zeros(2)
        rows, no_epochs = self._in_unit_box(pair), np.empty((0, 2), np.int64)
        standing_still = UpdateRule(0.0, adam=False)
        self.denoiser.train(
            rows, rows, no_epochs, self._corruption, standing_still, 0, draw_key(rng)
        )
        if self.settings.window:
            restricted_tournament(pair, scores, pair, scores, 1, rng)

    def population(self) -> Array:
        return self.state.members
