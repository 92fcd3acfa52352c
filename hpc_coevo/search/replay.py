"""Running an optimiser that has no saving code: checking it, and resuming it by replay."""

import array
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Doubles, State, checksum_of
from hpc_coevo.errors import UserError
from hpc_coevo.guarding import guarded_call
from hpc_coevo.search.batch_notes import ASK_CALL, BatchNotes
from hpc_coevo.search.interface import AskAndTell
from hpc_coevo.spaces import BitSpace, Space


class ReplayedOptimiser:
    """Wraps the user's class. What it saves is the log of all calls, and the fitness values.

    Args:
        name: For messages.
        build: Makes an instance from a space and a generator.
    """

    def __init__(
        self,
        name: str,
        build: Callable[[Space, np.random.Generator], AskAndTell],
        space: Space,
        rng: np.random.Generator,
    ) -> None:
        self._name, self._build, self._space = name, build, space
        self._begin(int(rng.integers(2**63)))

    def _begin(self, seed: int) -> None:
        self._seed = seed
        self._ask_numbers = BatchNotes()  # which `ask` gave each pending batch
        self._calls, self._checksums = array.array("q"), array.array("q")
        self._fitness = array.array("d")
        space = self._space
        if isinstance(space, BitSpace):
            space = replace(space, draws_for_users=True)
        self._optimiser = self._guarded(self._build, space, np.random.default_rng(seed))

    def _guarded(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return guarded_call(self._name, self._seed + len(self._calls), function, *arguments)

    def _checked(self, returned: Any) -> Array:
        space, asked = self._space, f"{self._name}.ask returned"
        try:
            solutions = np.asarray(returned)
        except ValueError:
            raise UserError(f"{asked} rows of different lengths") from None
        if solutions.dtype.kind not in "biuf":
            raise UserError(f"{asked} {returned!r:.60}, not an array of numbers")
        if solutions.shape == (0,):
            solutions = solutions.reshape(0, space.size)
        if solutions.ndim != 2 or solutions.shape[1] != space.size:
            raise UserError(
                f"{asked} shape {solutions.shape}; it must give one solution to a row, "
                f"which is shape (count, {space.size})"
            )
        if not (allowed := space.contains(solutions)).all():
            row, column = np.argwhere(~allowed)[0]
            box = space.bounds
            limits = "0 or 1" if box is None else f"from {box[0, column]:g} to {box[1, column]:g}"
            raise UserError(
                f"{asked} a solution outside the bounds: its value {column + 1} is "
                f"{solutions[row, column]}, and must be {limits}"
            )
        return space.from_users(solutions)

    def ask(self) -> Array:
        solutions = self._checked(self._guarded(self._optimiser.ask))
        self._ask_numbers.put(solutions, [len(self._checksums)])
        self._calls.append(ASK_CALL)
        self._checksums.append(checksum_of(solutions))
        return solutions

    def tell(self, solutions: Array, fitness: Doubles) -> None:
        note = self._ask_numbers.take(solutions)
        assert note is not None
        self._guarded(self._optimiser.tell, self._space.for_users(solutions), fitness.copy())
        (ask_number,) = note
        self._calls.append(ask_number)
        self._fitness.frombytes(fitness.tobytes())

    def state(self) -> State:
        logs = {"calls": self._calls, "checksums": self._checksums, "fitness": self._fitness}
        return {"seed": np.array(self._seed)} | {name: np.array(log) for name, log in logs.items()}

    def restore(self, state: State) -> None:
        self._begin(int(state["seed"]))
        pending: dict[int, Array] = {}
        for call in state["calls"].tolist():
            if call != ASK_CALL:
                solutions, told = pending.pop(call), len(self._fitness)
                self.tell(solutions, state["fitness"][told : told + len(solutions)])
                continue
            number = len(self._checksums)
            pending[number] = self.ask()
            if self._checksums[number] != state["checksums"][number]:
                raise UserError(
                    f"{self._name} does not repeat itself, so it cannot resume: told the same as "
                    f"before, it asked for other solutions in batch {number + 1}. Draw only from "
                    "the rng that it is given, and let nothing depend on the clock"
                )
