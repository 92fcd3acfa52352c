"""How members reach their neighbours. Within one process, they are simply there."""

from collections.abc import Mapping

from hpc_coevo.arrays import ceil_div
from hpc_coevo.ring.member import Member


class Blocks:
    """Which rank holds which cells: consecutive blocks whose sizes differ by one at most."""

    def __init__(self, cells: int, ranks: int) -> None:
        self._cells, self._ranks = cells, ranks

    def cells_of(self, rank: int) -> range:
        first, end = (ceil_div(r * self._cells, self._ranks) for r in (rank, rank + 1))
        return range(first, end)

    def rank_of(self, cell: int) -> int:
        return cell * self._ranks // self._cells


class Exchange:
    """A `sync` ring uses `send_ahead` and `swap`; an `async` one uses `offer` and `poll`."""

    def __init__(self) -> None:
        self.latest: dict[int, Member] = {}  # of this rank's cells and their neighbours
        self.bytes_sent = 0

    def swap(self, members: Mapping[int, Member]) -> None:
        """Show this rank's members, and wait for those of their neighbours."""
        self.latest.update(members)

    def send_ahead(self, cell: int, member: Member) -> None:
        """Start sending a member that the next `swap` will show."""

    def offer(self, cell: int, member: Member) -> None:
        """Show a member without waiting for anyone."""
        self.latest[cell] = member

    def poll(self) -> None:
        """Take in whatever has arrived, and send what can be sent."""

    def close(self) -> None:
        """Finish all messages in flight."""
