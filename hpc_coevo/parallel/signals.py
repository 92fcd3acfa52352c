"""Turning signals into a request to save and stop."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

SIGNALS = signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGINT


class StopRequest:
    def __init__(self, on_signal: Callable[[int], None] = lambda number: None) -> None:
        self.received: set[int] = set()
        self._on_signal = on_signal

    def __bool__(self) -> bool:
        return bool(self.received)

    def _handle(self, number: int, _frame: Any) -> None:
        if number == signal.SIGINT and number in self.received:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait for the checkpoint
        self.received.add(number)
        self._on_signal(number)

    @contextlib.contextmanager
    def listening(self) -> Iterator["StopRequest"]:
        allowed = SIGNALS if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, self._handle) for number in allowed}
        try:
            yield self
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler or signal.SIG_DFL)
