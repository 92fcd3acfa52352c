"""The search by sampling: a steady-state DAGA whose critic picks the samples worth evaluating."""

from dataclasses import dataclass

import numpy as np

from hpc_coevo.arrays import Array, Bits, Doubles, round_up
from hpc_coevo.nets.denoiser import Denoiser, corruption
from hpc_coevo.nets.interface import UpdateRule
from hpc_coevo.randomness import draw_key
from hpc_coevo.search.auto.critic import Critic, signs
from hpc_coevo.search.auto.memory import Memory
from hpc_coevo.search.replacement import restricted_tournament
from hpc_coevo.search.selection import tournaments
from hpc_coevo.spaces import Space

# The values here were tuned together, on knapsacks and formulas.
_BATCH = 32  # strings in a turn, and rows in a step of training
_HIDDEN = 32  # units of the denoiser: one strip of the kernels
_FIRST_WEIGHTS = 0.01  # at most, so that it starts by drawing nearly uniform strings
# A high rate and short averages, since the population that it learns keeps changing.
_ADAM = UpdateRule(rate=0.02, beta1=0.9, beta2=0.99)
_DECAY = 0.5  # of the weights; it forgets populations that are gone
_STEPS = 2  # of training in each turn, which keeps up with the few strings that a turn replaces
_MASKING = corruption("mask", 0.55)  # so many of a parent's bits are hidden, to be drawn anew
_LEAST_FLIPS = 0.75  # that a sample has on average, however sure the denoiser is
_MOST_FORCED_CHANCE = 0.25  # of such a flip for one bit, so that very short strings are not random
_TOURNAMENT = 2  # contestants for each parent, as in DAGA
_CANDIDATES = 16  # that the critic ranks, for each string that is evaluated
_TRAINED_SHARE = 0.1  # of the population, as in DAGA
_WINDOW_SHARE = 0.25  # of the population, in restricted tournament replacement
_PATIENCE = 25  # evaluations without a gain, for each member, before a restart
_FIRST_POPULATION = 160  # five batches; a small one converges soon, which suits easy problems
_GROWTH = 1.1  # of the population at each restart, since a larger one is trapped less often
_MOST_GROWTHS = 29  # to about 2,500 members; each replacement takes longer as it grows


@dataclass
class SamplingState:
    """The population and its two networks, all of which a restart replaces."""

    rng: np.random.Generator
    denoiser: Denoiser
    critic: Critic
    members: Bits
    scores: Doubles
    restarts: int = 0
    evaluations_without_gain: int = 0


class SamplingSearch:
    """A denoiser varies members of the population, and a critic ranks the samples.

    Only the best ranked are evaluated, and each may replace a member that resembles it. When the
    population stops gaining, the search begins again with a larger one.

    Args:
        memory: The scores that all searches share; no known string is asked for again.
        width: Batches are multiples of it.
    """

    def __init__(self, space: Space, memory: Memory, width: int, rng: np.random.Generator) -> None:
        self._space, self._memory, self._rng = space, memory, rng
        self._count = round_up(_BATCH, width)
        self.state = SamplingState(rng, *self._fresh_start())

    def _fresh_start(self) -> tuple[Denoiser, Critic, Bits, Doubles]:
        size = self._space.size
        weights = self._rng.uniform(-_FIRST_WEIGHTS, _FIRST_WEIGHTS, (size, _HIDDEN))
        denoiser, critic = Denoiser(weights, _BATCH, "tanh"), Critic(size, self._rng)
        return denoiser, critic, self._space.empty(), np.empty(0)

    @property
    def _is_filling(self) -> bool:
        growths = min(self.state.restarts, _MOST_GROWTHS)
        return len(self.state.members) < round(_FIRST_POPULATION * _GROWTH**growths)

    def ask(self) -> Array:
        candidates = self._memory.strings(self._candidates())
        return self._memory.batch_from(candidates, self._count, self._rng)

    def _candidates(self) -> Bits:
        """The likeliest to be fit come first."""
        state, rng, size = self.state, self._rng, self._space.size
        if self._memory.featureless():  # what is feasible may have few ones, or many
            shares_of_ones = rng.random((self._count, 1))
            return (rng.random((self._count, size)) < shares_of_ones).astype(np.uint8)
        if self._is_filling:
            return self._space.random(self._count, rng)
        self._train()
        parents = tournaments(state.scores, _CANDIDATES * self._count, _TOURNAMENT, rng)
        inputs = signs(state.members)[parents]
        least_chance = min(_LEAST_FLIPS / size, _MOST_FORCED_CHANCE)
        samples = state.denoiser.denoise(inputs, _MASKING, draw_key(rng), True, least_chance)
        ranking = np.argsort(-state.critic.rate(signs(samples)), kind="stable")
        return samples.astype(np.uint8)[ranking]

    def _train(self) -> None:
        state, rng = self.state, self._rng
        top = np.argsort(-state.scores, kind="stable")[: int(_TRAINED_SHARE * len(state.scores))]
        targets = state.members[top].astype(np.float32)
        batches, key = rng.integers(len(top), size=(_STEPS, _BATCH)), draw_key(rng)
        state.denoiser.train(signs(targets), targets, batches, _MASKING, _ADAM, _DECAY, key)
        state.critic.train(rng)

    def tell(self, solutions: Array, scores: Doubles) -> None:
        state = self.state
        self._memory.add(self._memory.strings(solutions), scores)
        state.critic.remember(solutions, scores)
        state.evaluations_without_gain += len(solutions)
        if scores.max() > state.scores.max(initial=-np.inf):
            state.evaluations_without_gain = 0
        if self._is_filling:
            state.members = np.concatenate([state.members, solutions])
            state.scores = np.concatenate([state.scores, scores])
            return
        window = int(_WINDOW_SHARE * len(state.members))
        restricted_tournament(state.members, state.scores, solutions, scores, window, self._rng)
        if state.evaluations_without_gain > _PATIENCE * len(state.members):
            state.restarts, state.evaluations_without_gain = state.restarts + 1, 0
            state.denoiser, state.critic, state.members, state.scores = self._fresh_start()
