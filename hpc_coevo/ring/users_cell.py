"""Running a cell of the user's: checking what it does, and saving what it adds."""

import inspect
import io
import pickle
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np

from hpc_coevo.arrays import State
from hpc_coevo.errors import UserError, users_traceback
from hpc_coevo.randomness import seed_global_generators
from hpc_coevo.ring.cell import Cell, CellContext, Report
from hpc_coevo.ring.member import Member

_SAVED_AS = "users_attributes"


def _checksums(members: Sequence[Member]) -> list[int]:
    return [zlib.crc32(member.buffer.data) for member in members]


class UsersCell(Cell):
    """Stands on the ring for the user's cell, which cannot be trusted to keep the ring's rules."""

    def __init__(
        self,
        name: str,
        build: Callable[[int, CellContext], Cell],
        number: int,
        context: CellContext,
    ) -> None:
        self._name, self.number, self.context = name, number, context
        self._cell: Cell = self._guarded(0, build, number, context)
        if not hasattr(self._cell, "monitored"):
            raise UserError(f"{name}.__init__ must call super().__init__(number, context)")
        self.neighbourhood, self.chosen_by = self._cell.neighbourhood, self._cell.chosen_by
        self.member, self.monitored = self._cell.member, self._cell.monitored

    def _guarded(self, generation: int, function: Callable[..., Any], *arguments: Any) -> Any:
        rng = self.context.seeds.stream("global generators", self.number, generation)
        seed_global_generators(int(rng.integers(2**32)))
        try:
            return function(*arguments)
        except UserError:
            raise
        except (Exception, SystemExit) as error:
            raise UserError(f"{self._name} raised:\n{users_traceback(error).rstrip()}") from None

    def advance(self, members: Sequence[Member], elapsed: float) -> Report:
        before, generation = _checksums(members), self.member.generation + 1
        report = self._guarded(generation, self._cell.advance, members, elapsed)
        new, advance = self._cell.member, f"{self._name}.advance"
        if _checksums(members) != before:
            raise UserError(f"{advance} changed a member that others can see; use member.changed()")
        if not isinstance(new, Member) or new.buffer.shape != self.member.buffer.shape:
            raise UserError(f"{advance} must set self.member to a Member with networks of one size")
        if new.generation != generation:
            raise UserError(
                f"{advance} left a member of generation {new.generation}, and {generation} was "
                "due; give it generation=self.member.generation + 1"
            )
        if not isinstance(report, Report):
            raise UserError(f"{advance} must return a hpc_coevo.Report, not {report!r:.60}")
        self.member = new
        return report

    def _users_attributes(self) -> dict[str, Any]:
        """Those that no class of ours has declared. Ours are saved as plain arrays, or rebuilt."""
        classes = (
            kind for kind in type(self._cell).__mro__ if kind.__module__.startswith("hpc_coevo.")
        )
        ours = {name for kind in classes for name in inspect.get_annotations(kind)}
        return {name: value for name, value in vars(self._cell).items() if name not in ours}

    def _rebuilt(self) -> list[Any]:
        """What a resumed run has again anyway, so that a reference to it is all that is saved."""
        context = self.context
        tables = context.model, context.ring, context.training
        return [self._cell, context, context.engine, context.data, context.data.rows, *tables]

    def state(self) -> State:
        places = {id(value): place for place, value in enumerate(self._rebuilt())}

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, value: Any) -> int | None:
                return places.get(id(value))

        try:
            Pickler(buffer := io.BytesIO()).dump(self._users_attributes())
        except Exception as error:
            raise UserError(f"an attribute of {self._name} cannot be saved: {error}") from None
        return self._cell.state() | {_SAVED_AS: np.frombuffer(buffer.getvalue(), np.uint8)}

    def restore(self, state: State) -> None:
        rebuilt = self._rebuilt()

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, place: Any) -> Any:
                return rebuilt[place]

        self._cell.restore(state)
        vars(self._cell).update(Unpickler(io.BytesIO(state[_SAVED_AS].tobytes())).load())
        self.member = self._cell.member
