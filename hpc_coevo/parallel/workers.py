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
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

import cloudpickle

from hpc_coevo.errors import UserError
from hpc_coevo.parallel.launch import LAUNCHER_PREFIXES

Send = Callable[[Any], None]


class WorkerDied(Exception):
    pass


def pickled(value: Any) -> bytes:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:
        advice = "name it as file.py:name"
        raise UserError(f"other processes cannot get an object ({error}); {advice}") from None


class Worker:
    """A process that calls `serve(task, send)` for each task that it is given."""

    def __init__(self, serve: Callable[[Any, Send], None]) -> None:
        self.connection, theirs = Pipe()
        environment = {k: v for k, v in os.environ.items() if not k.startswith(LAUNCHER_PREFIXES)}
        environment["PYTHONPATH"] = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
            stdin=subprocess.PIPE,  # closes when this process ends, however it ends
            pass_fds=[theirs.fileno()],
            env=environment,
            process_group=0,
        )
        theirs.close()
        self._serve: Any = serve

    def give(self, task: Any) -> None:
        with contextlib.suppress(OSError):  # `receive` reports the death
            self.connection.send_bytes(pickled((self._serve, task)))
        self._serve = None

    def receive(self) -> Any:
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            status = self.process.wait()
            how = (
                f"signal {signal.Signals(-status).name}" if status < 0 else f"exit status {status}"
            )
            raise WorkerDied(f"its process ended with {how}") from None

    def interrupt(self) -> None:
        """End the worker and whatever it has started; safe while another thread waits on it."""
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def kill(self) -> None:
        self.interrupt()
        self.process.communicate()
        self.connection.close()


def _die_with_parent() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def _main(connection: Connection) -> None:
    threading.Thread(target=_die_with_parent, daemon=True).start()
    # Slurm signals every process of a job, but when to stop is for the parent to say.
    for number in signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM:
        signal.signal(number, lambda *_: None)

    def send(message: Any) -> None:
        sys.stdout.flush()
        connection.send(message)

    serve: Any = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            first, task = connection.recv()
            serve = serve or first
            serve(task, send)


if __name__ == "__main__":
    _main(Connection(int(sys.argv[1])))
