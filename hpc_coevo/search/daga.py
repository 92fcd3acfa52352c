"""DAGA, as in section 2.2 of Churchill, Sigtia and Fernando (2014)."""

from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Doubles, Floats, State
from hpc_coevo.config import optimisers as config
from hpc_coevo.errors import UserError, require_memory
from hpc_coevo.nets import interface
from hpc_coevo.nets.denoiser import Denoiser, corruption
from hpc_coevo.problems.problem import Space
from hpc_coevo.randomness import draw_key
from hpc_coevo.search.operators import fittest_unique, restricted_tournament, tournaments
from hpc_coevo.search.optimiser import Optimiser

_SIGMA_SHARE = 0.0025  # of the box, unless search.sigma is given


class Daga(Optimiser):
    _remembered = ("_members", "_scores")

    def __init__(self, space: Space, settings: config.Daga, rng: np.random.Generator) -> None:
        super().__init__(space, rng)
        self._settings = settings
        require_memory(space.size * (32 * settings.population + 32 * settings.hidden), "DAGA")
        reach = 4 * np.sqrt(6 / (space.size + settings.hidden))
        weights = rng.uniform(-reach, reach, (space.size, settings.hidden))
        self.denoiser = Denoiser(weights, min(settings.batch_size, settings.population))
        kind = "flip" if space.bounds is None else getattr(settings, "noise", "gaussian")
        self._corruption = corruption(kind, settings.corruption)
        self._members, self._scores = space.random(0, rng), np.empty(0)

    def adopt(self, parameters: Array) -> None:
        """Start from another run's denoiser."""
        size, hidden = (length - 1 for length in parameters.shape)
        if (size, hidden) != (self.space.size, self._settings.hidden):
            raise UserError(
                f"the earlier denoiser has {size} inputs and {hidden} hidden units, "
                f"and this run needs {self.space.size} and {self._settings.hidden}"
            )
        self.denoiser.parameters = parameters

    def _unit(self, solutions: Array) -> Floats:
        if (box := self.space.bounds) is not None:
            solutions = (solutions - box[0]) / (box[1] - box[0])
        return solutions.astype(np.float32)

    def vary(self, parents: Array, rng: np.random.Generator) -> Array:
        """Corrupt each parent, denoise it, and sample from the output."""
        box = self.space.bounds
        output = self.denoiser.denoise(
            self._unit(parents), self._corruption, draw_key(rng), box is None
        )
        if box is None:
            return output.astype(np.uint8)
        sigma = getattr(self._settings, "sigma", None) or _SIGMA_SHARE * (box[1] - box[0])
        means = box[0] + output * (box[1] - box[0])
        return np.asarray(np.clip(means + sigma * rng.standard_normal(means.shape), *box))

    def _train(self) -> None:
        settings = self._settings
        count = max(1, round(settings.top_fraction * settings.population))
        fittest = self._unit(self._members[fittest_unique(self._members, self._scores, count)])
        orders = self.rng.permuted(np.tile(np.arange(len(fittest)), (settings.epochs, 1)), axis=1)
        sgd = interface.UpdateRule(float(settings.learning_rate), adam=False)
        decay = 2 * settings.weight_decay  # the slope of weight_decay * sum(W^2)
        self.denoiser.train(
            fittest, fittest, orders, self._corruption, sgd, decay, draw_key(self.rng)
        )
        if not np.isfinite(self.denoiser.parameters).all():
            raise UserError("the denoiser diverged; lower search.learning_rate")

    def _propose(self) -> Array:
        settings = self._settings
        if not len(self._members):
            return self.space.random(settings.population, self.rng)
        self._train()
        count = settings.population - (0 if settings.window else 1)
        parents = tournaments(self._scores, count, settings.tournament, self.rng)
        return self.vary(self._members[parents], self.rng)

    def _learn(self, batch: Array, scores: Doubles) -> None:
        if len(self._members) and (window := self._settings.window):
            restricted_tournament(self._members, self._scores, batch, scores, window, self.rng)
            return
        elite = [self._scores.argmax()] if len(self._members) else []
        self._members = np.concatenate([self._members[elite], batch])
        self._scores = np.concatenate([self._scores[elite], scores])

    def transitions(self) -> Doubles:
        """The probability that `vary` turns string a into string b, for all short bit strings."""
        size, flip = self.space.size, self._settings.corruption
        strings = np.arange(2**size)[:, None] >> np.arange(size)[::-1] & 1
        ones = self.denoiser.denoise(
            self._unit(strings), corruption("flip", 0), np.uint64(0), False
        )

        def chances(of_one: Array) -> Doubles:
            return np.asarray(np.where(strings, of_one[:, None], 1 - of_one[:, None]).prod(axis=2))

        return chances(np.where(strings, 1 - flip, flip)) @ chances(ones.astype(np.float64))

    def warm_up(self) -> None:
        rng = np.random.default_rng(0)
        pair, scores, sgd = self.space.random(2, rng), np.zeros(2), interface.UpdateRule(0.0, False)
        no_epochs, rows = np.empty((0, 2), np.int64), self._unit(pair)
        self.denoiser.train(rows, rows, no_epochs, self._corruption, sgd, 0, draw_key(rng))
        if self._settings.window:
            restricted_tournament(pair, scores, pair, scores, 1, rng)

    def _components(self) -> dict[str, Any]:
        return {"denoiser": self.denoiser}

    def population(self) -> State:
        return {"solutions": self._members}
