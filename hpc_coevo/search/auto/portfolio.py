"""Sharing the budget between searches: equally at first, then in favour of the one ahead."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Doubles
from hpc_coevo.config.optimisers import Es
from hpc_coevo.errors import require_memory
from hpc_coevo.problems.problem import Space
from hpc_coevo.search.auto.coordinates import Coordinates
from hpc_coevo.search.auto.memory import Memory
from hpc_coevo.search.auto.mixing import Mixing
from hpc_coevo.search.auto.sampling import Sampling
from hpc_coevo.search.optimiser import Optimiser
from hpc_coevo.search.strategies import CmaEs

_TRIAL = 20  # evaluations for each bit or value before either search is favoured
_FAVOURS = 6, 4  # how much more the first or the second gets while it is ahead


class DagaAuto(Optimiser):
    _remembered = ("_turn", "_lead", "_spent")

    def __init__(self, space: Space, width: int, noisy: bool, rng: np.random.Generator) -> None:
        super().__init__(space, rng)
        scored, (first, second) = replace(space, goal="max"), rng.spawn(2)
        self._memory = Memory(space.size, noisy)
        self.searches: Sequence[Optimiser]
        if space.bounds is None:
            require_memory(space.size * (40_000 + 400 * width), "daga-auto")
            shared = scored, self._memory, width
            self.searches = Mixing(*shared, first), Sampling(*shared, second)
        else:
            self.searches = Coordinates(scored, width, first), CmaEs(scored, Es(), second, width)
        self._turn = self._lead = self._spent = 0  # the lead is what the first has had in excess

    def _propose(self) -> Array:
        self._turn = int(self._lead > 0) % len(self.searches)
        return self.searches[self._turn].batch

    def _learn(self, batch: Array, scores: Doubles) -> None:
        self.searches[self._turn].tell(scores)
        self._spent += len(batch)
        leader = int(self.searches[-1].best_fitness > self.searches[0].best_fitness)
        behind = self._spent > 2 * _TRIAL * self.space.size and self._turn != leader
        self._lead += len(batch) * (_FAVOURS[leader] if behind else 1) * (-1 if self._turn else 1)

    def warm_up(self) -> None:
        if self.space.bounds is None:
            tiny = DagaAuto(Space(16, "max"), 1, False, np.random.default_rng(0))
            for search in [*tiny.searches] * 40:
                search.tell(search.batch.sum(axis=1))

    def _components(self) -> dict[str, Any]:
        return {"memory": self._memory} | {f"search{n}": s for n, s in enumerate(self.searches)}
