"""The world of MPI ranks. Importing this module initialises MPI."""

import contextlib
import math
import os
import pickle
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

import numpy as np
from mpi4py import MPI

from hpc_coevo.arrays import Array, Floats
from hpc_coevo.parallel.world import Ballot, StallError, Value, World

_SPIN_SECONDS = 3e-4  # most waits between neighbours end sooner than a nap would
_LONGEST_NAP = 2e-3  # seconds; at this rate a waiting rank uses a few percent of a core
_NAP_SHARE = 1 / 16  # of the time waited so far, so that naps add little to any wait
_SLOWEST_RANK = 10  # times this rank's own longest step, before another is taken for frozen


def _forget_shared_memory() -> None:
    """MPICH hangs at start-up on the segment of a killed job with the same id, so unlink ours."""
    with contextlib.suppress(OSError):
        maps = Path("/proc/self/maps").read_text()
        for segment in set(re.findall(r"/dev/shm/mpich_\S+$", maps, re.MULTILINE)):
            Path(segment).unlink(missing_ok=True)


class MpiWorld(World):
    """A `World` of all the ranks that were launched. A wait for a frozen rank ends in an error."""

    def __init__(self) -> None:
        self.comm = MPI.COMM_WORLD.Dup()
        self.rank, self.size = self.comm.rank, self.comm.size
        self.library = " ".join(re.split("[\n,\0]", MPI.Get_library_version())[0].split())
        self._node = MPI.Intracomm(self.comm.Split_type(MPI.COMM_TYPE_SHARED))
        self.node_rank = self._node.rank
        self._windows: list[MPI.Win] = []
        self._longest_step, self._last_look = 0.0, time.monotonic()
        self._meet()
        _forget_shared_memory()

    @contextlib.contextmanager
    def waiting_up_to(self, seconds: float) -> Iterator[None]:
        self._longest_step, self._last_look = 0.0, time.monotonic()
        with super().waiting_up_to(seconds):
            yield

    def refuse_stall(self, since: float, awaited: Callable[[], str]) -> None:
        """Call this at each look at the other ranks. The time between looks is our own work."""
        now = time.monotonic()
        self._longest_step, self._last_look = max(self._longest_step, now - self._last_look), now
        if now - since > (patience := max(self._patience, _SLOWEST_RANK * self._longest_step)):
            raise StallError(self.rank, patience, awaited())

    def wait(self, ready: Callable[[], bool], awaited: Callable[[], str]) -> None:
        """Poll with a back-off: MPI's own waits burn a core, block signals and never give up."""
        start = time.monotonic()
        self.refuse_stall(start, awaited)
        while not ready():
            self.refuse_stall(start, awaited)
            waited = time.monotonic() - start
            if waited < _SPIN_SECONDS:
                os.sched_yield()
            else:
                time.sleep(min(waited * _NAP_SHARE, _LONGEST_NAP))

    def _complete(self, request: MPI.Request) -> None:
        self.wait(request.Test, lambda: "the other ranks")

    def _meet(self) -> None:
        self._complete(self.comm.Ibarrier())

    def _gathered(self, value: Value, everywhere: bool) -> list[Value]:
        """mpi4py's own gathering of objects blocks for ever if a rank freezes in the middle."""
        mine, sizes = pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.empty(self.size, np.int64)
        my_size = np.array([len(mine)], np.int64)
        self._complete(self.comm.Iallgather(my_size, sizes))
        receives = everywhere or self.rank == 0
        joined = np.empty(sizes.sum() if receives else 0, np.uint8)
        gather = self.comm.Iallgatherv if everywhere else self.comm.Igatherv
        self._complete(gather(mine, [joined, sizes.tolist(), MPI.BYTE] if receives else None))
        parts = np.split(joined, sizes.cumsum()[:-1]) if receives else []
        return [pickle.loads(part.data) for part in parts]

    def gather_all(self, value: Value) -> list[Value]:
        return self._gathered(value, everywhere=True)

    def gather(self, value: Value) -> list[Value]:
        return self._gathered(value, everywhere=False)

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
        self._world.refuse_stall(self._opened, lambda: "the other ranks")
        return None

    def wait(self, meanwhile: Callable[[], None] = lambda: None) -> list[bool]:
        def ready() -> bool:
            meanwhile()
            return self._request.Test()

        self._world.wait(ready, lambda: "the other ranks")
        return [bool(vote) for vote in self._votes]
