"""An optimiser of any kind with the batches that it has out, as something that can be saved."""

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Doubles, State, branch, nest
from hpc_coevo.config.keywords import constructor_keywords
from hpc_coevo.config.settings import SearchSettings
from hpc_coevo.search.replay import ReplayedOptimiser
from hpc_coevo.spaces import Space
from hpc_coevo.state import restore_from, to_arrays


@dataclass
class _Randomness:
    rng: np.random.Generator


class Driver:
    """Builds the optimiser that some settings name, and passes batches to and from it.

    Attributes:
        optimiser: See `AskAndTell`.
        out: The batches that have been asked for and not yet told, oldest first.
    """

    def __init__(self, settings: SearchSettings, space: Space, rng: np.random.Generator) -> None:
        method, kind = settings.method, settings.method.load()
        keywords = constructor_keywords(kind, settings.search, settings.keywords)
        build = functools.partial(kind, **keywords)
        self.space, self._randomness = space, _Randomness(rng)
        self._declares_state = method.code is None and "state" in inspect.get_annotations(kind)
        self.optimiser: Any
        if self._declares_state:
            self.optimiser = build(space, rng)
        else:
            self.optimiser = ReplayedOptimiser(method.name, build, space, rng)
        self.out: list[Array] = []

    def ask(self) -> Array:
        batch: Array = self.optimiser.ask()
        if len(batch):
            self.out.append(batch)
        return batch

    def tell(self, place: int, fitness: Doubles) -> None:
        """Give the fitness of the batch at this place in `out`."""
        self.optimiser.tell(self.out.pop(place), fitness)

    def warm_up(self) -> None:
        if hasattr(self.optimiser, "warm_up"):
            self.optimiser.warm_up()

    def state(self) -> State:
        if self._declares_state:
            own = to_arrays(self.optimiser.state) | to_arrays(self._randomness)
        else:
            own = nest("replay", self.optimiser.state())
        rows = np.concatenate([self.space.random(0, self._randomness.rng), *self.out])
        return own | {"batch": rows, "batch_sizes": np.array(list(map(len, self.out)), np.int64)}

    def restore(self, state: Mapping[str, Array]) -> None:
        if self._declares_state:
            restore_from(self.optimiser.state, state)
            restore_from(self._randomness, state)
        else:
            self.optimiser.restore(branch("replay", state))
        rows = np.array(state["batch"])
        sizes = state.get("batch_sizes", [len(rows)])  # format 1 had one batch out at most
        self.out = [batch for batch in np.split(rows, np.cumsum(sizes)) if len(batch)]
