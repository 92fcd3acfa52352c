"""What the run loop needs of an algorithm: state and a step, with no files, signals or printing."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from hpc_coevo.arrays import State

Summary = dict[str, float | int | bool | str]


class Progress(NamedTuple):
    """How far a run is: `done` of `total` generations or evaluations, and a line to show."""

    done: int
    total: int
    note: str


@dataclass(frozen=True)
class Outcome:
    """What a finished run leaves for its result file: single values, and arrays."""

    summary: Summary
    arrays: State  # by their paths in the result file


class Algorithm(Protocol):
    """One process's share of a run. Its state comes in parts, one for each cell that it holds."""

    parts: range
    lockstep: bool  # whether all parts, on all ranks, take each step together

    @property
    def finished(self) -> bool:
        """Whether this process has no more steps to take."""

    def start(self, saved: Mapping[int, State]) -> None:
        """Begin; parts without a saved state begin afresh."""

    def step(self) -> None:
        """Work for a moment, such as for one generation."""

    def idle(self) -> None:
        """Keep messages moving for ranks that have not finished."""

    def position(self, part: int) -> int:
        """A number that grows with each step of that part."""

    def state(self, part: int) -> State:
        """All that `start` needs to go on from here."""

    def progress(self) -> Progress:
        """How far it is, for progress bars and `status`."""

    def withdraw_doubtful(self) -> int | None:
        """Forget the evaluations that a stop or an error may have spoilt.

        A signal also reaches the programs that a fitness starts, and a file that it reads may
        change during the run. The fitness can then return a wrong value without failing.

        Returns:
            The `position` just before the first such evaluation, so that checkpoints from after
            it can be dropped. None if no evaluation is in doubt.
        """

    def close(self) -> None:
        """Take no more steps."""

    def population(self) -> State:
        """This rank's individuals, for those who ask to keep them."""

    def result_bytes(self) -> int:
        """Roughly the size of the arrays in its outcome."""

    def outcome(self) -> Outcome | None:
        """Called on all ranks together; the first gets the outcome."""
