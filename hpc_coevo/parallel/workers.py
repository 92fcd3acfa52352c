"""Local worker processes, each of which may crash or be killed without harm to the others.

They are fresh interpreters: forking is unsafe after MPI or torch has started, and
`multiprocessing` would run the user's script again.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from hpc_coevo.identity.shipping import pickled
from hpc_coevo.parallel.launch import LAUNCHER_PREFIXES

Send = Callable[[Any], None]

_EXIT_SECONDS = 5.0  # for an idle worker to flush the user's files and run their exit handlers
_START = f"from {__name__} import serve_parent; serve_parent()"


class WorkerDied(Exception):
    """A worker's process has ended unasked. The message gives its signal or exit status."""


class Worker:
    """A process that calls `serve(task, send)` for each task that it is given.

    It leads a process group, so that whatever it starts can be ended with it.
    """

    def __init__(self, serve: Callable[[Any, Send], None]) -> None:
        self.connection, theirs = Pipe()
        # Nothing is sent through this one. Either end sees it close when the other process ends.
        self._lifeline, their_lifeline = Pipe()
        descriptors = [theirs.fileno(), their_lifeline.fileno()]
        environment = {k: v for k, v in os.environ.items() if not k.startswith(LAUNCHER_PREFIXES)}
        environment["PYTHONPATH"] = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *map(str, descriptors)],
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
            env=environment,
            process_group=0,
        )
        theirs.close()
        their_lifeline.close()
        self._unsent_serve: Any = serve
        self._ending = threading.Lock()

    def give(self, task: Any, to_bytes: Callable[[Any], bytes] = pickled) -> None:
        """Send a task, without waiting for it to be done.

        A message is a pair: the function that serves, and the task. The worker keeps the function
        from the first message, with whatever it has loaded, so later ones have None in its place.
        """
        message = to_bytes((self._unsent_serve, task))
        with contextlib.suppress(OSError):  # `receive` reports the death
            self.connection.send_bytes(message)
        self._unsent_serve = None

    def receive(self) -> Any:
        """Wait for the next thing that the worker sends. Raises `WorkerDied` if it has ended."""
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            self.await_exit(_EXIT_SECONDS)
        self.interrupt()
        if (status := self.process.returncode) < 0:
            raise WorkerDied(f"its process ended with signal {signal.Signals(-status).name}")
        raise WorkerDied(f"its process ended with exit status {status}")

    def await_exit(self, seconds: float) -> None:
        """Wait until its process has ended, but no longer than this."""
        wait([self._lifeline], seconds)

    def interrupt(self) -> None:
        """End the worker and whatever it has started; safe while another thread waits on it."""
        with self._ending:
            if self.process.returncode is None:  # until it is reaped, no other group has its id
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self.process.pid, signal.SIGKILL)
                self.process.wait()

    def kill(self) -> None:
        """End the worker at once, and close our ends of its pipes."""
        self.interrupt()
        self.connection.close()
        self._lifeline.close()


def dismiss(workers: Sequence[Worker]) -> None:
    """Let idle workers end as a Python program does, and then end whatever is left of them."""
    for worker in workers:
        worker.connection.close()
    deadline = time.monotonic() + _EXIT_SECONDS
    for worker in workers:
        worker.await_exit(max(0, deadline - time.monotonic()))
        worker.kill()


def _die_with_parent(lifeline: int) -> None:
    with contextlib.suppress(OSError):
        os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


def _keep_from_children(descriptors: list[int]) -> None:
    """A child that held them would hide this process's death from its parent."""

    def let_go() -> None:
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in descriptors:
            os.dup2(nothing, descriptor, inheritable=False)
        os.close(nothing)

    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    os.register_at_fork(after_in_child=let_go)


def serve_parent() -> None:
    """The worker's own side."""
    messages, lifeline = descriptors = list(map(int, sys.argv[1:]))
    del sys.argv[1:]  # the user's code may parse them
    _keep_from_children(descriptors)
    threading.Thread(target=_die_with_parent, args=[lifeline], daemon=True).start()
    connection = Connection(messages)

    def send(message: Any) -> None:
        sys.stdout.flush()
        connection.send(message)

    serve: Any = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            sent_serve, task = connection.recv()
            serve = serve or sent_serve  # only the first message has it
            serve(task, send)
