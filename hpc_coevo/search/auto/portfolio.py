"""Sharing the budget between searches, in favour of the one that is ahead.

Each search has `ask` and `tell` as an optimiser does, but it is told scores, of which higher is
better. The searches are imported only when they are needed, since they load numba and SciPy.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hpc_coevo.arrays import Array, Doubles
from hpc_coevo.config.optimisers import Search
from hpc_coevo.errors import require_memory
from hpc_coevo.search.auto.memory import Memory
from hpc_coevo.search.batch_notes import BatchNotes
from hpc_coevo.search.pace import interpreted_seconds
from hpc_coevo.spaces import BitSpace, RealSpace, Space

_FAVOUR = 5  # how many times the evaluations of each other search the leader gets
_FIRST_CLIMB = 20  # evaluations for each bit, at most, for which the first climb counts as ahead
_WIDEST = 4096  # batches; P3's climbs and the candidates to rank grow with the width

# Rough sizes in memory, for each bit of a string.
_TABLE_BYTES = 40_000  # two critics' tables of 2,500 float32 rows, and as much again for copies
_CANDIDATE_BYTES = 400  # for each string of a batch: 16 candidates, in about 6 float32 copies


class AutoSettings(Search):
    """The `[search]` table of `daga-auto`."""

    width: Annotated[int, Field(ge=1, le=_WIDEST)] = 1  # batches are multiples of it

    @classmethod
    def defaults_for(cls, workers: int) -> dict[str, Any]:
        return {"width": workers}


@dataclass
class PortfolioState:
    """What the searches share, and how the budget has been divided so far."""

    memory: Memory
    searches: tuple[Any, ...]  # the state of each
    clocks: list[int]  # of the searches that are ready, the one with the earliest goes next
    best_scores: list[float]
    askers: BatchNotes = field(default_factory=BatchNotes)  # of the batches that are out


def _searches_for_bits(
    space: Space, memory: Memory, width: int, rng: np.random.Generator
) -> list[Any]:
    from hpc_coevo.search.auto.p3 import P3Search
    from hpc_coevo.search.auto.sampling import SamplingSearch
    from hpc_coevo.search.auto.surrogate_search import LONGEST_MODELLED, SurrogateSearch

    require_memory(space.size * (_TABLE_BYTES + _CANDIDATE_BYTES * width), "daga-auto")
    kinds: list[Any] = [P3Search, SamplingSearch]
    if space.size <= LONGEST_MODELLED and not space.noisy:
        kinds.append(SurrogateSearch)
    generators = rng.spawn(len(kinds))
    return [kind(space, memory, width, own) for kind, own in zip(kinds, generators, strict=True)]


def _searches_for_reals(space: RealSpace, width: int, rng: np.random.Generator) -> list[Any]:
    from hpc_coevo.search.auto.coordinates import CoordinateSearch
    from hpc_coevo.search.cma_es import RestartingCma

    first, second = rng.spawn(2)
    cma = RestartingCma(space, None, width, int(second.integers(2**63)))
    return [CoordinateSearch(space, width, first), cma]


def _saved_part(search: Any) -> Any:
    """A search either saves itself, by a `state` method, or has its state in a dataclass."""
    return search if callable(search.state) else search.state


class DagaAuto:
    """The method `daga-auto`: several searches take turns, and the leader gets the most.

    On bits these are `P3Search`, `SamplingSearch` and, for short strings without noise,
    `SurrogateSearch`. On real values they are `CoordinateSearch` and `RestartingCma`.

    Each search has a clock, which its evaluations advance, and the earliest goes next. The
    leader's clock runs more slowly than the others.

    Args:
        width: Batches are multiples of it, so that they keep that many workers busy.
    """

    revision = 2  # CMA-ES no longer restarts by the unit of the fitness
    state: PortfolioState
    rough_seconds = staticmethod(interpreted_seconds)

    @staticmethod
    def search_settings(real: bool) -> type[AutoSettings]:
        return AutoSettings

    def __init__(self, space: Space, rng: np.random.Generator, width: int = 1) -> None:
        self._space, memory = space, Memory(space.size, space.noisy)
        if isinstance(space, RealSpace):
            self.searches = _searches_for_reals(space, width, rng)
        else:
            self.searches = _searches_for_bits(space, memory, width, rng)
        count, parts = len(self.searches), tuple(map(_saved_part, self.searches))
        self.state = PortfolioState(memory, parts, [0] * count, [-math.inf] * count)

    def ask(self) -> Array:
        state = self.state
        ready = [number for number, search in enumerate(self.searches) if _is_ready(search)]
        turn = min(ready, key=state.clocks.__getitem__)
        if min(state.clocks) < (now := state.clocks[turn]):  # waiting earns no credit
            state.clocks = [max(clock, now) for clock in state.clocks]
        solutions: Array = self.searches[turn].ask()
        state.askers.put(solutions, [turn])
        return solutions

    def tell(self, solutions: Array, fitness: Doubles) -> None:
        state, scores = self.state, self._space.scores(fitness)
        note = state.askers.take(solutions)
        assert note is not None
        turn = note[0]
        self.searches[turn].tell(solutions, scores)
        state.best_scores[turn] = max(state.best_scores[turn], *scores.tolist())
        state.clocks[turn] += len(solutions) * (1 if turn == self._leader() else _FAVOUR)

    def _leader(self) -> int:
        """The search with the best score. P3's says little before its first climb has ended."""
        state = self.state
        early = state.clocks[0] < _FIRST_CLIMB * self._space.size
        if early and getattr(self.searches[0], "is_on_first_climb", False):
            return 0
        return state.best_scores.index(max(state.best_scores))

    def warm_up(self) -> None:
        if isinstance(self._space, BitSpace):
            tiny = DagaAuto(BitSpace(16, "max"), np.random.default_rng(0))
            for search in tiny.searches * 10:  # by then each has used all its kernels
                if _is_ready(search):
                    search.tell(strings := search.ask(), strings.sum(axis=1, dtype=np.float64))


def _is_ready(search: Any) -> bool:
    """Whether a search wants a turn. Only one that needs a fitted model ever declines."""
    return not hasattr(search, "ready") or bool(search.ready())
