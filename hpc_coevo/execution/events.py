"""What the runs report to whoever started them."""

import sys
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

EventKind = Literal[
    "planned", "note", "resumed", "progress", "done", "failed", "stopped", "skipped"
]

_FIRST_PROGRESS_SECONDS = 2  # a shorter run needs no line but its last
_LONGEST_SILENCE_SECONDS = 300


class Event(NamedTuple):
    """One piece of news, about a run or about the whole experiment."""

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


EventSink = Callable[[Event], None]  # where a function takes one, it is called `emit`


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
