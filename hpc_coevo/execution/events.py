"""What a campaign tells whoever started it."""

import os
import sys
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from hpc_coevo.parallel.launch import launched


class Event(NamedTuple):
    kind: Literal["planned", "note", "progress", "done", "failed", "stopped", "skipped"]
    text: str
    run: str = ""  # its id
    title: str = ""
    amount: float = 0.0  # the share of a run that is done, or the number of runs planned

    @property
    def line(self) -> str:
        shown = self.kind in ("failed", "stopped", "skipped") or (
            self.kind == "note" and not self.run
        )
        return ": ".join(filter(None, [self.title, self.kind if shown else "", self.text]))


EventSink = Callable[[Event], None]


class Stopped(Exception):
    """A signal ended the work early. Its state is saved, and the same call resumes it."""


class RunsFailed(Exception):
    """Some runs failed. The others have finished."""


def exit_status(error: Exception) -> int:
    """Print an error that every rank has, once, and give the status to exit with."""
    if launched()[1] == 0:
        print(
            error if isinstance(error, Stopped) else f"error: {error}", file=sys.stderr, flush=True
        )
    else:
        time.sleep(1)  # a launcher may kill the first rank, unheard, when another exits
    return (
        os.EX_TEMPFAIL if isinstance(error, Stopped) else 1 if isinstance(error, RunsFailed) else 2
    )


class LogLines:
    """Events as plain lines. A run's progress gets a line at growing intervals."""

    def __init__(self) -> None:
        self._began: dict[str, float] = {}
        self._due: dict[str, float] = {}

    def __call__(self, event: Event) -> None:
        if event.kind == "progress":
            now = time.monotonic()
            age = now - self._began.setdefault(event.run, now)
            if age < self._due.get(event.run, 2):
                return
            self._due[event.run] = age + min(age, 300)
        print(event.line, file=sys.stderr if event.kind == "failed" else sys.stdout, flush=True)
