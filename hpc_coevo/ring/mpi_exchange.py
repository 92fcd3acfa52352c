"""Members cross ranks by nonblocking sends, to the ranks of their neighbours only."""

from collections.abc import Mapping
from dataclasses import dataclass

from mpi4py import MPI

from hpc_coevo.config.autoencoders import Ring
from hpc_coevo.parallel.mpi import MpiWorld
from hpc_coevo.ring.exchange import Blocks, Exchange
from hpc_coevo.ring.member import Member


@dataclass
class _Link:
    """One cell's members on their way to or from one rank. The cell's number is the tag."""

    cell: int
    rank: int
    member: Member  # the buffer that `request` is using
    request: MPI.Request
    ended: bool = False


class MpiExchange(Exchange):
    """A link has at most one message in flight, so memory is bounded however a rank stalls."""

    def __init__(self, world: MpiWorld, ring: Ring, template: Member) -> None:
        super().__init__()
        self._world, self._comm = world, world.comm
        blocks = Blocks(ring.cells, world.size)
        mine = blocks.cells_of(world.rank)
        pairs = [(cell, other) for cell in mine for other in ring.neighbourhood(cell)]
        across = [
            (cell, other, blocks.rank_of(other)) for cell, other in pairs if other not in mine
        ]

        unsent = template.blank()  # so that no link takes a cell's first member for sent

        def links(ends: set[tuple[int, int]]) -> list[_Link]:
            return [_Link(cell, rank, unsent, MPI.Request()) for cell, rank in sorted(ends)]

        self._outgoing = links({(cell, rank) for cell, _, rank in across})
        self._incoming = links({(other, rank) for _, other, rank in across})
        self._listening = False

    def _receive(self, link: _Link) -> None:
        link.member = link.member.blank()
        link.request = self._comm.Irecv(link.member.buffer, link.rank, link.cell)

    def _listen(self) -> None:
        if not self._listening:
            self._listening = True
            for link in self._incoming:
                self._receive(link)

    def _send(self, link: _Link, member: Member, until_received: bool) -> None:
        link.member = member
        send = self._comm.Issend if until_received else self._comm.Isend
        link.request = send(link.member.buffer, link.rank, link.cell)
        self.bytes_sent += link.member.buffer.nbytes

    def send_ahead(self, cell: int, member: Member) -> None:
        self._listen()
        for link in self._outgoing:
            if link.cell == cell and link.member is not member:
                self._send(link, member, until_received=False)
        for link in self._incoming:
            link.request.Test()  # MPI moves messages only while it is being called

    def swap(self, members: Mapping[int, Member]) -> None:
        super().swap(members)
        for cell, member in members.items():
            self.send_ahead(cell, member)
        links = self._incoming + self._outgoing
        requests = [link.request for link in links]
        self._world.wait(
            lambda: MPI.Request.Testall(requests),
            lambda: _ranks([link for link in links if not link.request.Test()]),
        )
        self.latest.update((link.cell, link.member) for link in self._incoming)
        self._listening = False

    def offer(self, cell: int, member: Member) -> None:
        super().offer(cell, member)
        self.poll()

    def poll(self) -> None:
        self._listen()
        for link in self._outgoing:
            # Versions that come while a send is in flight are dropped, all but the newest.
            if link.request.Test() and not link.ended and link.member is not self.latest[link.cell]:
                self._send(link, self.latest[link.cell], until_received=True)
        status = MPI.Status()
        for link in self._incoming:
            while not link.ended and link.request.Test(status):
                link.ended = status.Get_count() == 0
                if not link.ended:
                    self.latest[link.cell] = link.member
                    self._receive(link)

    def close(self) -> None:
        """Each link ends with an empty message, which leaves no receive unmatched."""
        for link in self._outgoing:
            link.ended = True
        farewells = [self._comm.Isend(b"", link.rank, link.cell) for link in self._outgoing]
        sends = farewells + [link.request for link in self._outgoing]

        def drained() -> bool:
            self.poll()
            return MPI.Request.Testall(sends) and all(link.ended for link in self._incoming)

        self._world.wait(drained, lambda: _ranks([li for li in self._incoming if not li.ended]))


def _ranks(links: list[_Link]) -> str:
    return " and ".join(sorted({f"rank {link.rank}" for link in links})) or "its neighbours"
