"""Sharing the budget between searches, in favour of the one that is ahead."""

from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Doubles, State
from hpc_coevo.config.optimisers import Es
from hpc_coevo.errors import require_memory
from hpc_coevo.problems.problem import Space
from hpc_coevo.search.auto.coordinates import Coordinates
from hpc_coevo.search.auto.memory import Memory
from hpc_coevo.search.auto.p3 import P3Search
from hpc_coevo.search.auto.sampling import Sampling
from hpc_coevo.search.auto.surrogate_search import LONGEST_MODELLED, SurrogateSearch
from hpc_coevo.search.optimiser import Optimiser
from hpc_coevo.search.strategies import CmaEs

_FAVOUR = 5  # how much more the search that is ahead gets than each of the others
_FIRST_CLIMB = 20  # evaluations for each bit, at most, for which it counts as ahead


class DagaAuto(Optimiser):
    _remembered = ("_turn",)

    def __init__(self, space: Space, width: int, noisy: bool, rng: np.random.Generator) -> None:
        super().__init__(space, rng)
        scored, (first, second, third) = replace(space, goal="max"), rng.spawn(3)
        self._memory = Memory(space.size, noisy)
        self.searches: list[Optimiser]
        if space.bounds is None:
            require_memory(space.size * (40_000 + 400 * width), "daga-auto")
            shared = scored, self._memory, width
            self.searches = [P3Search(*shared, first), Sampling(*shared, second)]
            if space.size <= LONGEST_MODELLED and not noisy:
                self.searches.append(SurrogateSearch(*shared, third))
        else:
            self.searches = [Coordinates(scored, width, first), CmaEs(scored, Es(), second, width)]
        self._turn = 0
        self._clocks = [0] * len(self.searches)  # the ready search with the earliest goes next

    def _propose(self) -> Array:
        ready = [number for number, search in enumerate(self.searches) if search.ready()]
        self._turn = min(ready, key=self._clocks.__getitem__)
        now = self._clocks[self._turn]
        self._clocks = [max(clock, now) for clock in self._clocks]  # waiting earns no credit
        return self.searches[self._turn].batch

    def _learn(self, batch: Array, scores: Doubles) -> None:
        self.searches[self._turn].tell(scores)
        behind = self.searches[self._turn] is not self._leader()
        self._clocks[self._turn] += len(batch) * (_FAVOUR if behind else 1)

    def _leader(self) -> Optimiser:
        first, early = self.searches[0], self._clocks[0] < _FIRST_CLIMB * self.space.size
        if early and isinstance(first, P3Search) and not first.climbs:  # half a climb shows little
            return first
        return max(self.searches, key=attrgetter("best_fitness"))

    def warm_up(self) -> None:
        if self.space.bounds is None:
            tiny = DagaAuto(Space(16, "max"), 1, False, np.random.default_rng(0))
            for search in tiny.searches * 10:
                if search.ready():
                    search.tell(search.batch.sum(axis=1))

    def _components(self) -> dict[str, Any]:
        return {"memory": self._memory} | {f"search{n}": s for n, s in enumerate(self.searches)}

    def state(self) -> State:
        return super().state() | {"clocks": np.array(self._clocks)}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._clocks = state["clocks"].tolist()
