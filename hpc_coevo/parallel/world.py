"""The processes that carry out one run together. This base class is a process on its own."""

import contextlib
import socket
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from hpc_coevo.arrays import Array, Floats, aligned_zeros
from hpc_coevo.errors import UserError

Value = TypeVar("Value")

USUAL_PATIENCE = 600.0  # seconds; enough to start MPI, read data and compile on a slow node


class SharedError(UserError):
    """An error that every rank raises at the same point, so that none is left waiting."""


class StallError(UserError):
    """A rank has waited too long for another."""

    def __init__(self, rank: int, seconds: float, awaited: str) -> None:
        super().__init__(
            f"rank {rank} waited {seconds:.0f} s for {awaited}, so a rank is frozen "
            "or gone. If it was only slow, raise job.stall_seconds"
        )


class Ballot:
    """A vote on some flags, which passes each one that any rank has raised."""

    def __init__(self, flags: list[bool]) -> None:
        self._flags = flags

    def poll(self) -> list[bool] | None:
        """The result, if all ranks have voted."""
        return self._flags

    def wait(self, meanwhile: Callable[[], None] = lambda: None) -> list[bool]:
        """The result, once all ranks have voted. It calls `meanwhile` as it waits."""
        return self._flags


class World:
    """The ranks of one run, and what they do together. All must make the same calls in order.

    This class is a single process, which needs no MPI. `MpiWorld` is the same for several.
    """

    rank, size = 0, 1
    node_rank = 0  # among the ranks on this machine
    library = "none"
    _patience = USUAL_PATIENCE

    @contextlib.contextmanager
    def waiting_up_to(self, seconds: float) -> Iterator[None]:
        """Set how long to wait for other ranks before they are taken for frozen."""
        before, self._patience = self._patience, seconds
        try:
            yield
        finally:
            self._patience = before

    def gather_all(self, value: Value) -> list[Value]:
        """Every rank's value, on every rank."""
        return [value]

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value on the first rank; an empty list on the others."""
        return [value]

    def broadcast(self, buffer: Array, root: int) -> None:
        """Fill every rank's buffer from the root's."""

    def vote(self, *flags: bool) -> Ballot:
        """Cast this rank's flags, without waiting for the others."""
        return Ballot(list(flags))

    def node_array(self, *shape: int) -> Floats:
        """Memory that the ranks of a node share, until `release`."""
        return aligned_zeros(*shape)

    def release(self) -> None:
        """Free what `node_array` has given out."""

    def hosts(self) -> list[str]:
        """The names of the machines that the ranks are on."""
        return sorted(set(self.gather_all(socket.gethostname())))

    def on_all_ranks(self, work: Callable[[], Value]) -> Value:
        """Do `work` on every rank; if any meets a `UserError`, all raise it."""
        message = None
        try:
            value = work()
        except UserError as error:
            if isinstance(error, SharedError | StallError):
                raise
            message = str(error)
        if messages := list(filter(None, self.gather_all(message))):
            raise SharedError(messages[0])
        return value

    def from_root(self, work: Callable[[], Value]) -> Value:
        """Do `work` on the first rank, and give its value or its `UserError` to all."""
        values = self.on_all_ranks(lambda: [work()] if self.rank == 0 else [])
        return self.gather_all(values)[0][0]

    def abort(self) -> Any:
        """End all other ranks, and this one, after an error that they do not know of."""
