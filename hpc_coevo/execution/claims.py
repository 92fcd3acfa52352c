"""Who is working on a run and how far it is, or why it failed.

Claims only save effort. Should two processes still take one run, every file is written
atomically and the first result stands.
"""

import contextlib
import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

import psutil

from hpc_coevo.errors import UserError
from hpc_coevo.parallel.slurm_queue import Queue, own_job
from hpc_coevo.store.atomic import publish, publish_json, read_json
from hpc_coevo.store.folder import Folder

# A claim is written again at growing intervals, in seconds, to show that its process is alive.
_FIRST_BEAT = 0.5  # so that `status` soon shows progress
_LONGEST_BEAT = 10.0  # thousands of jobs may be writing to one file system
_SILENCE = 120.0  # after which a claim from another machine is taken for dead

# On a full disk, an error is cut to so many characters. JSON's usual escape takes 6 bytes, so
# they fit in the one disk block of 4,096 bytes that the claim already has.
_SHORT_ERROR_LENGTH = 600


def _birth(pid: int) -> float | None:
    """When a live process began, in seconds after boot. It tells a reused pid from the first."""
    try:
        process = psutil.Process(pid)
        age = process.create_time() - psutil.boot_time()
        return None if process.status() == psutil.STATUS_ZOMBIE else round(age, 1)
    except psutil.Error:
        return None


def is_alive(claim: dict[str, Any] | None, queue: Queue) -> bool:
    """Whether the process that wrote this claim seems to be still working on the run."""
    if not claim or claim["stopped"]:
        return False
    if claim["host"] == socket.gethostname():
        return bool(_birth(claim["pid"]) == claim["birth"])
    job = claim["job"]
    if job and (job == own_job() or (queue.available and not queue.running(job))):
        return False
    return bool(time.time() - claim["updated"] < _SILENCE)


class RunState:
    """The claim, the failure and the log of one unfinished run: small files under `state/`."""

    def __init__(self, folder: Folder, run: str) -> None:
        self._claim = folder.state(f"{run}.claim")
        self._failure = folder.state(f"{run}.failure")
        self.log = folder.state(f"{run}.log")
        self.progress, self.stopped = "starting", False

    def claim(self) -> dict[str, Any] | None:
        """What the last process to work on the run wrote of itself, if there was one."""
        return read_json(self._claim)  # type: ignore[no-any-return]

    def failure(self) -> str | None:
        """The run's first error, or None if it has not failed."""
        if not self._failure.exists():
            return None
        error = read_json(self._failure)
        if not isinstance(error, str):
            return "it failed, and the reason could not be written to the disk"
        return error

    def _write_claim(self, overwrite: bool = True) -> bool:
        claim = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "birth": _birth(os.getpid()),
            "job": own_job(),
            "updated": time.time(),
            "progress": self.progress,
            "stopped": self.stopped,
        }
        return publish_json(self._claim, claim, overwrite=overwrite)

    def acquire(self) -> str | None:
        """Take the run, or say who has it."""
        if not self._write_claim(overwrite=False):
            if (claim := self.claim()) and is_alive(claim, Queue()):
                return f"already running as process {claim['pid']} on {claim['host']}"
            self._write_claim()
        self._failure.unlink(missing_ok=True)
        return None

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Keep the claim fresh, however long a step takes; then let it go."""
        over = threading.Event()

        def beat() -> None:
            pause = _FIRST_BEAT
            while not over.wait(pause):
                pause = min(1.5 * pause, _LONGEST_BEAT)
                with contextlib.suppress(UserError):
                    self._write_claim()

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            self.stopped = True
            with contextlib.suppress(UserError):
                self._write_claim()

    def fail(self, error: str, details: str) -> None:
        """Record the run's first error."""
        try:
            if publish_json(self._failure, error, overwrite=False):
                publish(self.log, details.encode(), durable=False)
        except UserError:
            self._fail_in_place(error)

    def _fail_in_place(self, error: str) -> None:
        """A full disk takes no new file, but the claim already has a block to write in."""
        with contextlib.suppress(OSError):
            if not self._failure.exists():
                self._claim.replace(self._failure)
                with self._failure.open("r+b") as file:
                    file.write(json.dumps(error[:_SHORT_ERROR_LENGTH]).encode())
                    file.truncate()

    def clear(self) -> None:
        """Remove all three files."""
        for path in self._claim, self._failure, self.log:
            path.unlink(missing_ok=True)
