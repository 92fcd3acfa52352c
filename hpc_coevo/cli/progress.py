"""A run's events as progress bars on a terminal, and as plain lines anywhere else."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from hpc_coevo.execution.events import Event, LogLines
from hpc_coevo.parallel.launch import launched

_TITLE_LENGTH = 40  # characters from its end, where the settings that differ and the trial are


class Display:
    """An `EventSink`. `bars` is rich's `Progress`, if there is a terminal."""

    def __init__(self, bars: Any = None) -> None:
        self.runs_to_do = 0
        self._bars, self._lines = bars, LogLines()
        self._tasks: dict[str, Any] = {}  # by run, and under "" the one for all runs

    def __call__(self, event: Event) -> None:
        if event.kind == "planned":
            self.runs_to_do = int(event.amount)
        is_drawn = self._bars and event.kind == "progress"
        becomes_the_commands_error = event.kind == "failed" and self.runs_to_do == 1
        if not is_drawn and not becomes_the_commands_error:
            self._lines(event)
        if self._bars:
            self._draw(event)

    def _draw(self, event: Event) -> None:
        bars, tasks = self._bars, self._tasks
        if event.kind == "planned" and self.runs_to_do > 1:
            tasks[""] = bars.add_task("all runs", total=self.runs_to_do, note="")
        elif event.kind == "progress":
            if event.run not in tasks:
                tasks[event.run] = bars.add_task(event.title[-_TITLE_LENGTH:], total=1, note="")
            bars.update(tasks[event.run], completed=event.amount, note=event.text)
        elif event.ends_a_run:
            if event.run in tasks:
                bars.remove_task(tasks.pop(event.run))
            if "" in tasks:
                bars.advance(tasks[""])


@contextlib.contextmanager
def display() -> Iterator[Display]:
    """An event sink: progress bars for one process on a terminal, and otherwise plain lines."""
    if not sys.stdout.isatty() or launched().size > 1:
        yield Display()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    title = TextColumn("{task.description}", markup=False)
    note = TextColumn("{task.fields[note]}", markup=False)
    columns = title, BarColumn(20), TimeRemainingColumn(), note
    with Progress(*columns, console=Console(soft_wrap=True), transient=True) as bars:
        yield Display(bars)
