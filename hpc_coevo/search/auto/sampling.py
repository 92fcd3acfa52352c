"""The search by sampling: a steady-state DAGA whose critic picks the samples worth evaluating."""

from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Bits, Doubles
from hpc_coevo.nets import interface
from hpc_coevo.nets.denoiser import Denoiser, corruption
from hpc_coevo.problems.problem import Space
from hpc_coevo.randomness import draw_key
from hpc_coevo.search.auto.critic import Critic, signs
from hpc_coevo.search.auto.memory import Memory
from hpc_coevo.search.operators import restricted_tournament, tournaments
from hpc_coevo.search.optimiser import Optimiser, full_batch

_BATCH = _HIDDEN = 32
_ADAM, _DECAY, _STEPS = interface.UpdateRule(0.02, True, 0.9, 0.99), 0.5, 2
_MASKING = corruption("mask", 0.55)
_FLIPS = 0.75  # that a sample has at least, on average
_CANDIDATES = 16  # for each string that is evaluated
_TOP, _WINDOW = 0.1, 0.25  # shares of the population
_PATIENCE = 25  # evaluations without a gain, for each member, before a restart
_POPULATIONS = [round(160 * 1.1**restarts) for restarts in range(30)]


class Sampling(Optimiser):
    _remembered = ("_restarts", "_stale", "_members", "_scores")

    def __init__(self, space: Space, memory: Memory, width: int, rng: np.random.Generator) -> None:
        super().__init__(space, rng)
        self._memory, self._count = memory, full_batch(_BATCH, width)
        self._restarts = 0
        self._begin()

    def _begin(self) -> None:
        size = self.space.size
        self._denoiser = Denoiser(self.rng.uniform(-0.01, 0.01, (size, _HIDDEN)), _BATCH, "tanh")
        self._critic = Critic(size, self.rng)
        self._members, self._scores = self.space.random(0, self.rng), np.empty(0)
        self._stale = 0

    @property
    def _filling(self) -> bool:
        return len(self._members) < _POPULATIONS[min(self._restarts, len(_POPULATIONS) - 1)]

    def _train(self) -> None:
        top = np.argsort(-self._scores, kind="stable")[: int(_TOP * len(self._scores))]
        targets = self._members[top].astype(np.float32)
        batches, key = self.rng.integers(len(top), size=(_STEPS, _BATCH)), draw_key(self.rng)
        self._denoiser.train(signs(targets), targets, batches, _MASKING, _ADAM, _DECAY, key)
        self._critic.train(self.rng)

    def _candidates(self) -> Bits:
        """The likeliest to be fit come first."""
        if self._memory.featureless():  # what is feasible may have few ones, or many
            shares = self.rng.random((self._count, 1))
            return (self.rng.random((self._count, self.space.size)) < shares).astype(np.uint8)
        if self._filling:
            return self.space.random(self._count, self.rng)
        self._train()
        parents = tournaments(self._scores, _CANDIDATES * self._count, 2, self.rng)
        inputs, floor = signs(self._members)[parents], min(_FLIPS / self.space.size, 0.25)
        samples = self._denoiser.denoise(inputs, _MASKING, draw_key(self.rng), True, floor)
        ranking = np.argsort(-self._critic.rate(signs(samples)), kind="stable")
        return samples.astype(np.uint8)[ranking]

    def _propose(self) -> Array:
        candidates = self._memory.strings(self._candidates())
        return self._memory.batch_from(candidates, self._count, self.rng)

    def _learn(self, batch: Array, scores: Doubles) -> None:
        self._memory.add(self._memory.strings(batch), scores)
        self._critic.remember(batch, scores)
        gained = scores.max() > self._scores.max(initial=-np.inf)
        self._stale = 0 if gained else self._stale + len(batch)
        if self._filling:
            self._members = np.concatenate([self._members, batch])
            self._scores = np.concatenate([self._scores, scores])
            return
        window = int(_WINDOW * len(self._members))
        restricted_tournament(self._members, self._scores, batch, scores, window, self.rng)
        if self._stale > _PATIENCE * len(self._members):
            self._restarts += 1
            self._begin()

    def _components(self) -> dict[str, Any]:
        return {"denoiser": self._denoiser, "critic": self._critic}
