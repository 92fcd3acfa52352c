"""The batched ask/tell interface of every optimiser."""

import abc
import json
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Doubles, State, branch, nest
from hpc_coevo.errors import UserError
from hpc_coevo.problems.problem import Space


def full_batch(least: int, width: int) -> int:
    """The smallest size from `least` on that keeps `width` workers busy."""
    return -(-least // width) * width


class Optimiser(abc.ABC):
    """`ask` for a batch, then `tell` its fitness. NaN marks a failure, and ranks last.

    Subclasses see scores, which they maximise: fitness with the goal's sign, -inf for NaN.
    """

    _remembered: tuple[str, ...] = ()  # attributes that are arrays or numbers, and are state

    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        self.space, self.rng = space, rng
        self.generation = 0
        self.best_fitness = np.nan
        self._best = self._batch = space.random(0, rng)

    @abc.abstractmethod
    def _propose(self) -> Array:
        """The next batch; an empty one if nothing is left to try."""

    @abc.abstractmethod
    def _learn(self, batch: Array, scores: Doubles) -> None: ...

    @property
    def batch(self) -> Array:
        """What `ask` gives, uncopied and with bits as bytes."""
        if not len(self._batch):
            self._batch = self._propose()
        return self._batch

    def ask(self) -> Array:
        """Solutions, one to a row. They stay the same until `tell` is called."""
        return self.space.for_users(self.batch)

    def tell(self, fitness: Any) -> None:
        values = np.asarray(fitness, np.float64).ravel()
        if len(values) != len(self._batch) or not len(values):
            asked = len(self._batch)
            raise UserError(f"tell got {len(values)} fitness values for {asked} asked solutions")
        scores = np.fmax(self.space.sign * values, -np.inf)
        top = scores.argmax()
        if not (scores[top] <= self.space.sign * self.best_fitness or np.isnan(values[top])):
            self.best_fitness, self._best = float(values[top]), self._batch[top : top + 1].copy()
        batch, self._batch = self._batch, self._batch[:0]
        self._learn(batch, scores)
        self.generation += 1

    @property
    def best_solution(self) -> Array | None:
        return self.space.for_users(self._best)[0] if len(self._best) else None

    def ready(self) -> bool:
        """Whether it wants a turn, where several searches share a budget."""
        return True

    def warm_up(self) -> None:  # noqa: B027
        """Compile what a generation needs, so that no timing includes it."""

    def _components(self) -> dict[str, Any]:
        """Parts that have a `state` and a `restore` of their own."""
        return {}

    def _attributes(self) -> tuple[str, ...]:
        return ("generation", "best_fitness", "_best", "_batch", *self._remembered)

    def state(self) -> State:
        """Plain arrays, from which an optimiser with the same settings continues identically."""
        state = {name.lstrip("_"): np.array(getattr(self, name)) for name in self._attributes()}
        for prefix, component in self._components().items():
            state |= nest(prefix, {name: np.array(v) for name, v in component.state().items()})
        return state | {"rng": np.array(json.dumps(self.rng.bit_generator.state))}

    def restore(self, state: State) -> None:
        for name in self._attributes():
            value = np.array(state[name.lstrip("_")])
            setattr(self, name, value if value.ndim else value.item())
        for prefix, component in self._components().items():
            component.restore(branch(prefix, dict(state)))
        self.rng.bit_generator.state = json.loads(str(state["rng"]))

    def population(self) -> State:
        return {"solutions": self._best}
