"""Algorithm 1: the cells of one rank, from generation to generation."""

import math
import time
from collections.abc import Callable, Mapping

import numpy as np

from hpc_coevo.algorithm import Outcome, Progress
from hpc_coevo.arrays import State
from hpc_coevo.errors import UserError
from hpc_coevo.nets.interface import ROLES
from hpc_coevo.parallel.world import World
from hpc_coevo.ring.cell import Cell, CellContext
from hpc_coevo.ring.conclusion import conclude
from hpc_coevo.ring.exchange import Blocks, Exchange
from hpc_coevo.ring.history import History
from hpc_coevo.ring.member import Member

_SAME_ERROR = 1e-3  # relatively; another kind of CPU rounds differently


def _exchange(world: World, context: CellContext, template: Member) -> Exchange:
    if world.size == 1:
        return Exchange()
    from hpc_coevo.parallel.mpi import MpiWorld
    from hpc_coevo.ring.mpi_exchange import MpiExchange

    assert isinstance(world, MpiWorld)
    return MpiExchange(world, context.ring, template)


class CellRing:
    """The cells that one rank holds. See `Algorithm`.

    Args:
        extras: Arrays for the result that no cell knows of.
    """

    def __init__(
        self,
        make_cell: Callable[[int, CellContext], Cell],
        context: CellContext,
        world: World,
        extras: State,
    ) -> None:
        self._context, self._world, self._extras = context, world, extras
        self._training = context.training
        self.lockstep = context.ring.exchange == "sync"
        self.parts = Blocks(context.ring.cells, world.size).cells_of(world.rank)
        self.cells = {number: make_cell(number, context) for number in self.parts}
        self._histories = {number: History() for number in self.parts}
        self._exchange = _exchange(world, context, self.cells[self.parts[0]].member)
        self._seconds, self._past_deadline = 0.0, False

    def start(self, saved: Mapping[int, State]) -> None:
        self._world.on_all_ranks(lambda: self._restore(saved))
        self._swap()
        self._check_deadline()
        self._clock = time.perf_counter()

    def _restore(self, saved: Mapping[int, State]) -> None:
        for number, state in saved.items():
            cell, history = self.cells[number], History(state["history"])
            fits = state["member"].shape == cell.member.buffer.shape
            if fits:
                cell.restore(state)
            if not fits or not self._scores_as_recorded(cell, history):
                raise UserError(
                    "the checkpoint's model does not score as it did, so the data or the networks "
                    "are not what it was trained on, as after a fix to how a file is read. To "
                    "start this run again, delete its folder under checkpoints/"
                )
            self._histories[number] = history
            self._seconds = max(self._seconds, float(state["seconds"]))

    def _scores_as_recorded(self, cell: Cell, history: History) -> bool:
        if not cell.member.generation:
            return True
        now = self._context.error(cell.member, cell.monitored)
        return math.isclose(now, history.last("l1"), rel_tol=_SAME_ERROR, abs_tol=1e-6)

    @property
    def _generation(self) -> int:
        return min(map(self.position, self.parts))

    @property
    def finished(self) -> bool:
        return self._past_deadline or self._generation >= self._training.generations

    def step(self) -> None:
        generation = self._generation
        # After an async ring has resumed on other ranks, some cells of a block may be ahead.
        due = [cell for cell in self.cells.values() if cell.member.generation == generation]
        # Other ranks wait only for the cells at a block's edge, so those go first.
        due.sort(key=lambda cell: all(number in self.cells for number in cell.neighbourhood))
        records = [self._advance(cell) for cell in due]
        if self.lockstep:
            self._swap()
        previous, self._clock = self._clock, time.perf_counter()
        self._seconds += self._clock - previous
        waited = self._clock - previous - sum(record["compute_seconds"] for record in records)
        for cell, record in zip(due, records, strict=True):
            self._histories[cell.number].add(**record, wait_seconds=waited / len(due))
        self._check_deadline()

    def _advance(self, cell: Cell) -> dict[str, float]:
        if not self.lockstep:
            self._exchange.poll()
        members = [self._exchange.latest[number] for number in cell.neighbourhood]
        staleness = cell.member.generation - min(member.generation for member in members)
        began, cpu = time.perf_counter(), time.process_time()
        report = cell.advance(members, self._seconds)
        record = {
            **report._asdict(),
            **{f"{role}_founder": cell.member[f"{role}_founder"] for role in ROLES},
            "l1": self._context.error(cell.member, cell.monitored),
            "validation_l1": self._context.error(cell.member, self._context.monitored_validation),
            "learning_rate": cell.member["learning_rate"],
            "staleness": staleness,
            "compute_seconds": time.perf_counter() - began,
            "cpu_seconds": time.process_time() - cpu,
        }
        show = self._exchange.send_ahead if self.lockstep else self._exchange.offer
        show(cell.number, cell.member)
        return record

    def _swap(self) -> None:
        self._exchange.swap({number: cell.member for number, cell in self.cells.items()})

    def _check_deadline(self) -> None:
        if (deadline := self._training.deadline_seconds) is not None:
            late = self._seconds >= deadline
            self._past_deadline = self._world.vote(late).wait()[0] if self.lockstep else late

    def idle(self) -> None:
        if not self.lockstep:
            self._exchange.poll()

    def position(self, part: int) -> int:
        return self.cells[part].member.generation

    def state(self, part: int) -> State:
        clock = {"history": self._histories[part].table(), "seconds": np.array(self._seconds)}
        return self.cells[part].state() | clock

    def progress(self) -> Progress:
        l1 = min(history.last("validation_l1") for history in self._histories.values())
        done, total = self._generation, self._training.generations
        note = f"generation {done} of {total}" + (
            "" if math.isnan(l1) else f", validation L1 {l1:.3g}"
        )
        return Progress(done, total, note)

    def withdraw_doubtful(self) -> None:
        """No signal can spoil a generation."""

    def result_bytes(self) -> int:
        return self.cells[self.parts[0]].member.buffer.nbytes

    def close(self) -> None:
        if not self.lockstep:
            self._exchange.close()

    def outcome(self) -> Outcome | None:
        tables = [history.table() for history in self._histories.values()]
        costs = self._seconds, self._exchange.bytes_sent
        outcome = conclude(self._context, self._world, list(self.cells.values()), tables, costs)
        return outcome and Outcome(outcome.summary, outcome.arrays | self._extras)

    def population(self) -> State:
        members = {number: cell.member for number, cell in self.cells.items()}
        return {
            f"{n}/{role}": member.network(role) for n, member in members.items() for role in ROLES
        }
