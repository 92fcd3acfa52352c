"""A run's events as progress bars on a terminal, and as plain lines anywhere else."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from hpc_coevo.execution.events import Event, LogLines
from hpc_coevo.parallel.launch import launched


class Display:
    def __init__(self, bars: Any = None) -> None:
        self.seen: set[str] = set()
        self._bars, self._lines = bars, LogLines()
        self._tasks: dict[str, Any] = {}
        self._runs = 0

    def __call__(self, event: Event) -> None:
        self.seen.add(event.run)
        if event.kind == "planned":
            self._runs = int(event.amount)
        # A lone run's failure comes back as the command's error.
        if not (self._bars and event.kind == "progress") and (event.kind, self._runs) != (
            "failed",
            1,
        ):
            self._lines(event)
        if self._bars:
            self._draw(event)

    def _draw(self, event: Event) -> None:
        bars, tasks = self._bars, self._tasks
        if event.kind == "planned" and self._runs > 1:
            tasks[""] = bars.add_task("all runs", total=self._runs, note="")
        elif event.kind == "progress":
            if event.run not in tasks:
                tasks[event.run] = bars.add_task(event.title[-40:], total=1, note="")
            bars.update(tasks[event.run], completed=event.amount, note=event.text)
        elif event.kind not in ("planned", "note"):
            if event.run in tasks:
                bars.remove_task(tasks.pop(event.run))
            if "" in tasks:
                bars.advance(tasks[""])


@contextlib.contextmanager
def display() -> Iterator[Display]:
    if not sys.stdout.isatty() or launched()[0] > 1:
        yield Display()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    title, note = (
        TextColumn(f"{{task.{x}}}", markup=False) for x in ("description", "fields[note]")
    )
    columns = title, BarColumn(20), TimeRemainingColumn(), note
    with Progress(*columns, console=Console(soft_wrap=True), transient=True) as bars:
        yield Display(bars)
