"""An optimiser of any kind with its pending batches, as something that can be saved."""

import functools
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Doubles, State, branch, nest
from hpc_coevo.config.keywords import constructor_keywords
from hpc_coevo.config.settings import SearchSettings
from hpc_coevo.search.replay import ReplayedOptimiser
from hpc_coevo.spaces import Space
from hpc_coevo.state import require_savable, restore_from, to_arrays

# `Driver` and `Optimiser` save these beside the fields of an optimiser's declared state.
_OUR_NAMES = frozenset(
    [
        "rng",
        "batch",
        "batch_sizes",
        "best",
        "best_fitness",
        "batch_fitness",
        "batch_known",
        "latest_is_out",
    ]
)


@dataclass
class _Randomness:
    rng: np.random.Generator


class Driver:
    """Builds the optimiser that some settings name, and passes batches to and from it.

    Attributes:
        optimiser: See `AskAndTell`.
        pending: The batches that have been asked for and not yet told, oldest first.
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
            require_savable(getattr(self.optimiser, "state", None), f"{method.name}'s state")
        else:
            self.optimiser = ReplayedOptimiser(method.name, build, space, rng)
        self.pending: list[Array] = []

    def ask(self) -> Array:
        batch: Array = self.optimiser.ask()
        if len(batch):
            self.pending.append(batch)
        return batch

    def tell(self, place: int, fitness: Doubles) -> None:
        """Give the fitness of the batch at this place in `pending`."""
        self.optimiser.tell(self.pending.pop(place), fitness)

    def _call_if_present(self, name: str) -> Any:
        """An attribute that only shares an optional method's name is left alone."""
        method = getattr(self.optimiser, name, None)
        return method() if callable(method) else None

    def warm_up(self) -> None:
        """Have the optimiser compile its kernels, if it has any."""
        self._call_if_present("warm_up")

    def population(self) -> Array | None:
        """The optimiser's individuals, one to a row. None if it does not offer them."""
        individuals: Array | None = self._call_if_present("population")
        return individuals

    def _names_collide(self) -> bool:
        """Whether the declared state has a field with one of our names, so must be saved apart."""
        return any(field.name in _OUR_NAMES for field in fields(self.optimiser.state))

    def state(self) -> State:
        if self._declares_state:
            own = to_arrays(self.optimiser.state)
            if self._names_collide():
                own = nest("state", own)
            own |= to_arrays(self._randomness)
        else:
            own = nest("replay", self.optimiser.state())
        rows = np.concatenate([self.space.empty(), *self.pending])
        sizes = np.array([len(batch) for batch in self.pending], np.int64)
        return own | {"batch": rows, "batch_sizes": sizes}

    def restore(self, state: Mapping[str, Array]) -> None:
        if self._declares_state:
            own = branch("state", state) if self._names_collide() else state
            restore_from(self.optimiser.state, own)
            restore_from(self._randomness, state)
        else:
            self.optimiser.restore(branch("replay", state))
        rows = np.array(state["batch"])
        sizes = state.get("batch_sizes", [len(rows)])  # format 1 had one batch out at most
        self.pending = [batch for batch in np.split(rows, np.cumsum(sizes)) if len(batch)]
