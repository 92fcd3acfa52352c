"""Running a cell of the user's: checking what it does, and saving what it adds."""

import inspect
import io
import pickle
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np

from hpc_coevo.arrays import Floats, Indices, State
from hpc_coevo.errors import UserError
from hpc_coevo.guarding import guarded_call
from hpc_coevo.nets.interface import ROLES, Role
from hpc_coevo.randomness import GLOBAL_SEEDS
from hpc_coevo.ring.cell import Cell, CellContext, Report
from hpc_coevo.ring.checked_engine import CheckedEngine
from hpc_coevo.ring.coevolution import CoevolvingCell
from hpc_coevo.ring.member import Member

_SAVED_AS = "users_attributes"


def _checksums(members: Sequence[Member]) -> list[int]:
    return [zlib.crc32(member.buffer.data) for member in members]


def _is_number(value: Any) -> bool:
    """NumPy's and torch's scalars count too."""
    return hasattr(value, "__float__") and np.ndim(value) == 0


def _read_only(rows: Indices) -> Indices:
    view = rows.view()
    view.flags.writeable = False
    return view


def _protected(context: CellContext, engine: CheckedEngine) -> CellContext:
    """The context for the user's cell. All cells share the data's split, so none may shuffle it."""
    data = context.data
    train, validation, test = map(_read_only, [data.train, data.validation, data.test])
    data = replace(data, train=train, validation=validation, test=test)
    return replace(context, engine=engine, data=data)


class UsersCell(Cell):
    """Stands on the ring for the user's cell, which cannot be trusted to keep the ring's rules."""

    def __init__(
        self,
        name: str,
        build: Callable[[int, CellContext], Cell],
        number: int,
        context: CellContext,
    ) -> None:
        self._name, self.number = name, number
        self._engine = CheckedEngine(context.engine, context.data.rows.shape)
        self.context = _protected(context, self._engine)
        self._cell: Cell = self._guarded(0, build, number, self.context)
        if not hasattr(self._cell, "monitored"):
            raise UserError(f"{name}.__init__ must call super().__init__(number, context)")
        self.neighbourhood = context.ring.neighbourhood(number)
        self.chosen_by = self._cell.chosen_by
        self.monitored = self._engine.checked_rows(self._cell.monitored, "self.monitored")
        self._check_attributes(f"{name}.__init__")
        self.member = self._cell.member
        if isinstance(self._cell, CoevolvingCell):
            self._check_each_offspring(self._cell)
        self._ours_as_built = self._our_attributes()

    def _guarded(self, generation: int, function: Callable[..., Any], *arguments: Any) -> Any:
        rng = self.context.seeds.stream("global generators", self.number, generation)
        return guarded_call(self._name, int(rng.integers(GLOBAL_SEEDS)), function, *arguments)

    def _check_each_offspring(self, cell: CoevolvingCell) -> None:
        users_offspring, what = cell.offspring, f"what {self._name}.offspring returns"

        def offspring(role: Role, *arguments: Any, **keywords: Any) -> Floats:
            child = users_offspring(role, *arguments, **keywords)
            return self._engine.checked_network(role, child, what)

        vars(cell)["offspring"] = offspring

    def _check_member(self, member: Any, message: str) -> None:
        sizes = [self._engine.size(role) for role in ROLES]
        if not isinstance(member, Member) or [len(member.network(r)) for r in ROLES] != sizes:
            raise UserError(
                f"{message} a Member whose networks have {sizes[0]:,} and {sizes[1]:,} parameters"
            )

    def _check_attributes(self, caller: str) -> None:
        """The ring reads some attributes only once, so it could not follow a change to them."""
        cell = self._cell
        if not np.array_equal(cell.neighbourhood, self.neighbourhood):
            raise UserError(
                f"{caller} changed self.neighbourhood, which ring.radius and ring.topology fix; "
                "choose among `members` instead"
            )
        for name in "number", "monitored", "chosen_by":
            if not np.array_equal(getattr(cell, name), getattr(self, name)):
                raise UserError(f"{caller} changed self.{name}, which must stay as it is")
        self._check_member(cell.member, f"{caller} must set self.member to")
        rows = self._engine.checked_rows(cell.rows, "self.rows")
        if not isinstance(cell.rows, np.ndarray):
            cell.rows = rows

    def _check_report(self, report: Any, caller: str) -> None:
        if not isinstance(report, Report):
            raise UserError(f"{caller} must return a hpc_coevo.Report, not {report!r:.60}")
        for field, value in report._asdict().items():
            if not _is_number(value):
                raise UserError(f"{caller} reported {field}={value!r:.60}, which is no number")
            if field.endswith("_parent") and value not in self.neighbourhood:
                raise UserError(
                    f"{caller} reported {field}={value}; a parent is the number of a cell in "
                    f"self.neighbourhood, which is {self.neighbourhood}"
                )

    def advance(self, members: Sequence[Member], elapsed: float) -> Report:
        before, generation = _checksums(members), self.member.generation + 1
        report: Report = self._guarded(generation, self._cell.advance, members, elapsed)
        new, advance = self._cell.member, f"{self._name}.advance"
        if _checksums(members) != before:
            raise UserError(f"{advance} changed a member that others can see; use member.changed()")
        self._check_attributes(advance)
        if new.generation != generation:
            raise UserError(
                f"{advance} left a member of generation {new.generation}, and {generation} was "
                "due; give it generation=self.member.generation + 1"
            )
        self._check_report(report, advance)
        self.member = new
        return report

    def final_member(self) -> Member:
        member: Member = self._guarded(self.member.generation, self._cell.final_member)
        self._check_member(member, f"{self._name}.final_member must return")
        return member

    def _users_attributes(self) -> dict[str, Any]:
        """All but those of ours that are still as they were built."""
        attributes = dict(vars(self._cell))
        for name, built in self._ours_as_built.items():
            if attributes.get(name) is built:
                attributes.pop(name, None)
        attributes.pop("member", None)  # it is saved as a plain array
        return attributes | {"rows": self._cell.rows}  # they may have been changed in place

    def _our_attributes(self) -> dict[str, Any]:
        """Those that a class of ours has declared. They are saved as plain arrays, or rebuilt."""
        classes = (
            kind for kind in type(self._cell).__mro__ if kind.__module__.startswith("hpc_coevo.")
        )
        ours = {name for kind in classes for name in inspect.get_annotations(kind)}
        if isinstance(self._cell, CoevolvingCell):
            ours.add("offspring")  # see `_check_each_offspring`
        return {name: value for name, value in vars(self._cell).items() if name in ours}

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

        for name in vars(self._cell).keys() - self._ours_as_built.keys():
            del vars(self._cell)[name]  # the cell may have deleted it since it was built
        self._cell.restore(state)
        vars(self._cell).update(Unpickler(io.BytesIO(state[_SAVED_AS].tobytes())).load())
        self.member = self._cell.member
