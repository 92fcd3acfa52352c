"""What the runs tell whoever started them."""

import os
import sys
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from hpc_coevo.parallel.launch import launched

EventKind = Literal[
    "planned", "note", "resumed", "progress", "done", "failed", "stopped", "skipped"
]

_FIRST_PROGRESS_SECONDS = 2  # a shorter run needs no line but its last
_LONGEST_SILENCE_SECONDS = 300
_LAUNCHER_SECONDS = 1  # a launcher may kill the first rank, unheard, when another exits


class Event(NamedTuple):
    kind: EventKind
    text: str
    run: str = ""  # its id
    title: str = ""
    amount: float = 0.0  # the share of a run that is done, or the number of runs planned

    @property
    def ends_a_run(self) -> bool:
        return self.kind in ("done", "failed", "stopped", "skipped")

    @property
    def line(self) -> str:
        ends_early = self.ends_a_run and self.kind != "done"
        is_general_note = self.kind == "note" and not self.run
        kind = self.kind if ends_early or is_general_note else ""
        return ": ".join(filter(None, [self.title, kind, self.text]))


EventSink = Callable[[Event], None]


class Stopped(Exception):
    """A signal ended the work early. Its state is saved, and the same call resumes it.

    >>> import os, signal, hpc_coevo
    >>> def interrupted(x):
    ...     os.kill(os.getpid(), signal.SIGUSR1)
    ...     return x.sum()
    >>> try:
    ...     hpc_coevo.optimise(interrupted, size=20, goal="max", out="runs")
    ... except hpc_coevo.Stopped as stop:
    ...     print(stop)
    stopped by a signal; call again to resume
    """


class RunsFailed(Exception):
    """Some runs failed. The others have finished.

    >>> import hpc_coevo
    >>> try:
    ...     hpc_coevo.optimise(lambda x: 1 / 0, size=20, goal="max")
    ... except hpc_coevo.RunsFailed as error:
    ...     print(str(error).splitlines()[-1])
    ZeroDivisionError: division by zero
    """


def exit_status(error: Exception) -> int:
    """Print an error that every rank has, once, and give the status to exit with."""
    if launched().rank == 0:
        message = str(error) if isinstance(error, Stopped) else f"error: {error}"
        print(message, file=sys.stderr, flush=True)
    else:
        time.sleep(_LAUNCHER_SECONDS)
    if isinstance(error, Stopped):
        return os.EX_TEMPFAIL
    return 1 if isinstance(error, RunsFailed) else 2


class LogLines:
    """Events as plain lines. A run's progress gets a line at growing intervals."""

    def __init__(self) -> None:
        self._began: dict[str, float] = {}
        self._due: dict[str, float] = {}

    def __call__(self, event: Event) -> None:
        if event.kind == "progress":
            now = time.monotonic()
            age = now - self._began.setdefault(event.run, now)
            if age < self._due.get(event.run, _FIRST_PROGRESS_SECONDS):
                return
            self._due[event.run] = age + min(age, _LONGEST_SILENCE_SECONDS)
        print(event.line, file=sys.stderr if event.kind == "failed" else sys.stdout, flush=True)
