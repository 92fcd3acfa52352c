"""The search by sampling: a steady-state DAGA whose critic picks the samples worth evaluating."""

from typing import Any, NamedTuple

import numpy as np

from hpc_coevo.arrays import Array, Bits, Doubles, Floats, State
from hpc_coevo.nets import interface
from hpc_coevo.nets.critic import Critic
from hpc_coevo.nets.denoiser import Denoiser, corruption
from hpc_coevo.problems.problem import Space
from hpc_coevo.randomness import draw_key
from hpc_coevo.search.auto.memory import Memory
from hpc_coevo.search.operators import restricted_tournament, tournaments
from hpc_coevo.search.optimiser import Optimiser


class Style(NamedTuple):
    population: int
    candidates: int  # for each string that is evaluated
    window: float  # as a share of the population
    masking: float
    flips: float  # that a sample has at least, on average
    rate: float
    decay: float
    tournament: int
    steps: int
    critic_rate: float
    critic_decay: float
    critic_batch: int
    centring: float  # how quickly the critic's origin follows the evaluated strings
    patience: int  # evaluations without a gain, for each member, before a restart


_GREEDY = Style(160, 16, 0.25, 0.55, 0.75, 0.02, 0.5, 2, 2, 0.03, 0.1, 96, 0.1, 25)
_NICHED = Style(250, 2, 0.45, 0.35, 1.3, 0.05, 1.3, 1, 2, 0.03, 0.0, 48, 0.0, 50)
_BATCH = _HIDDEN = 32
_TOP, _RECENT, _CRITIC_STEPS = 0.1, 2500, 4
_ROUND, _GROWTH, _MOST_ROUNDS = 4, 1.5, 7  # populations grow after each round of restarts


def _signs(bits: Array) -> Floats:
    return np.asarray(np.float32(2) * bits - np.float32(1))


class Sampling(Optimiser):
    _remembered = (
        "_restarts",
        "_endings",
        "_stale",
        "_members",
        "_scores",
        "_recent",
        "_recent_scores",
        "_told",
    )

    def __init__(self, space: Space, memory: Memory, width: int, rng: np.random.Generator) -> None:
        super().__init__(space, rng)
        self._memory, self._count = memory, -(-_BATCH // width) * width
        self._restarts, self._endings = 0, np.empty(0)
        self._begin()

    @property
    def _style(self) -> Style:
        """Greedy until it ends twice at one score, which suggests a trap; then mostly niched."""
        trapped = len(set(self._endings.tolist())) < len(self._endings)
        return _NICHED if trapped and self._restarts % _ROUND else _GREEDY

    @property
    def _population(self) -> int:
        return int(self._style.population * _GROWTH ** min(self._restarts // _ROUND, _MOST_ROUNDS))

    def _restart(self) -> None:
        self._endings = np.append(self._endings, self._scores.max())[-16:]
        self._restarts += 1
        self._begin()

    def _begin(self) -> None:
        size = self.space.size
        self._denoiser = Denoiser(self.rng.uniform(-0.01, 0.01, (size, _HIDDEN)), _BATCH, "tanh")
        self._critic = Critic(size, _HIDDEN, self.rng)
        self._members, self._scores = self.space.random(0, self.rng), np.empty(0)
        self._recent = np.zeros((_RECENT, size), np.float32)
        self._recent_scores = np.zeros(_RECENT)
        self._stale = self._told = 0

    def _train(self) -> None:
        style, rng = self._style, self.rng
        fittest = self._members[
            np.argsort(-self._scores, kind="stable")[: int(_TOP * len(self._scores))]
        ]
        batches = rng.integers(len(fittest), size=(style.steps, _BATCH))
        adam = interface.Optimiser(style.rate, True, 0.9, 0.99)
        masking, targets = corruption("mask", style.masking), fittest.astype(np.float32)
        self._denoiser.train(
            _signs(targets), targets, batches, masking, adam, style.decay, draw_key(rng)
        )
        batches = rng.integers(
            min(self._told, len(self._recent)), size=(_CRITIC_STEPS, style.critic_batch)
        )
        adam = adam._replace(rate=style.critic_rate)
        self._critic.train(self._recent, self._recent_scores, batches, adam, style.critic_decay)

    def _candidates(self) -> Bits:
        """The likeliest to be fit come first."""
        if len(self._members) < self._population:
            return self.space.random(self._count, self.rng)
        self._train()
        style = self._style
        parents = tournaments(
            self._scores, style.candidates * self._count, style.tournament, self.rng
        )
        masking, floor = corruption("mask", style.masking), min(style.flips / self.space.size, 0.25)
        inputs = _signs(self._members)[parents]
        samples = self._denoiser.denoise(inputs, masking, draw_key(self.rng), True, floor)
        ranking = np.argsort(-self._critic.rate(_signs(samples)), kind="stable")
        return samples.astype(np.uint8)[ranking]

    def _propose(self) -> Array:
        memory, chosen = self._memory, dict[int, None]()
        wanted, strings = memory.room(self._count), memory.strings(self._candidates())
        for string in strings:
            if len(chosen) < wanted and string not in memory.scores:
                chosen[string] = None
        for string in strings[: wanted - len(chosen)]:  # a full batch keeps every worker busy
            for bit in self.rng.integers(self.space.size, size=8).tolist():
                if string in memory.scores or string in chosen:
                    string ^= 1 << bit
            chosen[memory.unseen_from(string, chosen)] = None
        return memory.rows(list(chosen))

    def _learn(self, batch: Array, scores: Doubles) -> None:
        self._memory.add(self._memory.strings(batch), scores)
        places = (self._told + np.arange(len(batch))) % len(self._recent)
        self._recent[places], self._recent_scores[places] = _signs(batch), scores
        self._told += len(batch)
        centre = self._critic.centre
        centre += self._style.centring * (self._recent[places].mean(axis=0) - centre)
        gained = scores.max() > self._scores.max(initial=-np.inf)
        self._stale = 0 if gained else self._stale + len(batch)
        if len(self._members) < self._population:
            self._members = np.concatenate([self._members, batch])
            self._scores = np.concatenate([self._scores, scores])
            return
        window = int(self._style.window * len(self._members))
        restricted_tournament(self._members, self._scores, batch, scores, window, self.rng)
        if self._stale > self._style.patience * len(self._members):
            self._restart()

    def _components(self) -> dict[str, Any]:
        return {"denoiser": self._denoiser, "critic": self._critic}

    def population(self) -> State:
        return {"solutions": self._members}
