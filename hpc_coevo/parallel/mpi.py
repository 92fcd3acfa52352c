"""The world of MPI ranks. Importing this module initialises MPI."""

import contextlib
import math
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import numpy as np
from mpi4py import MPI

from hpc_coevo.arrays import Array, Floats
from hpc_coevo.parallel.world import Ballot, StallError, Value, World

_SPIN_SECONDS, _LONGEST_NAP = 3e-4, 2e-3


def _forget_shared_memory() -> None:
    """MPICH hangs at start-up on the segment of a killed job with the same id, so unlink ours."""
    with contextlib.suppress(OSError):
        maps = Path("/proc/self/maps").read_text()
        for segment in set(re.findall(r"/dev/shm/mpich_\S+$", maps, re.MULTILINE)):
            Path(segment).unlink(missing_ok=True)


class MpiWorld(World):
    def __init__(self) -> None:
        self.comm = MPI.COMM_WORLD.Dup()
        self.rank, self.size = self.comm.rank, self.comm.size
        self.library = " ".join(re.split("[\n,\0]", MPI.Get_library_version())[0].split())
        self._node = MPI.Intracomm(self.comm.Split_type(MPI.COMM_TYPE_SHARED))
        self.node_rank = self._node.rank
        self._windows: list[MPI.Win] = []
        self._meet()
        _forget_shared_memory()

    def wait(self, ready: Callable[[], bool], awaited: Callable[[], str]) -> None:
        """Poll with a back-off: MPI's own waits burn a core, block signals and never give up."""
        start = time.monotonic()
        while not ready():
            waited = time.monotonic() - start
            if waited > self.patience:
                raise StallError(self, awaited())
            if waited < _SPIN_SECONDS:
                os.sched_yield()
            else:
                time.sleep(min(waited / 16, _LONGEST_NAP))

    def _meet(self) -> None:
        self.wait(self.comm.Ibarrier().Test, lambda: "the other ranks")

    def gather_all(self, value: Value) -> list[Value]:
        self._meet()
        return self.comm.allgather(value)

    def gather(self, value: Value) -> list[Value]:
        self._meet()
        return self.comm.gather(value) or []

    def broadcast(self, buffer: Array, root: int) -> None:
        self.wait(self.comm.Ibcast(buffer, root).Test, lambda: f"rank {root}")

    def vote(self, *flags: bool) -> Ballot:
        return _MpiBallot(self, flags)

    def node_array(self, *shape: int) -> Floats:
        self._meet()
        size = 4 * math.prod(shape)
        window = MPI.Win.Allocate_shared(0 if self.node_rank else size, 4, comm=self._node)
        self._windows.append(window)
        return np.asarray(window.Shared_query(0)[0])[:size].view(np.float32).reshape(shape)

    def release(self) -> None:
        self._meet()
        while self._windows:
            self._windows.pop().Free()

    def abort(self) -> NoReturn:
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(0.2)  # launchers drop output that they have not yet forwarded
        MPI.COMM_WORLD.Abort(1)
        os._exit(1)  # type: ignore[unreachable, unused-ignore]  # Abort can return


class _MpiBallot(Ballot):
    def __init__(self, world: MpiWorld, flags: tuple[bool, ...]) -> None:
        self._world, self._opened = world, time.monotonic()
        self._votes = np.array(flags, np.int32)
        self._request = world.comm.Iallreduce(MPI.IN_PLACE, self._votes, MPI.MAX)

    def poll(self) -> list[bool] | None:
        if self._request.Test():
            return self.wait()
        if time.monotonic() - self._opened > self._world.patience:
            raise StallError(self._world, "the other ranks")
        return None

    def wait(self, meanwhile: Callable[[], None] = lambda: None) -> list[bool]:
        def ready() -> bool:
            meanwhile()
            return self._request.Test()

        self._world.wait(ready, lambda: "the other ranks")
        return [bool(vote) for vote in self._votes]
