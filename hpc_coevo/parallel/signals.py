"""Turning signals into a request to save and stop."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

STOP_SIGNALS = signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGINT
_POLL_SECONDS = 0.01

_plain_handlers: dict[signal.Signals, Any] = {}  # as they were before we set ours
_forking = threading.local()


def _before_fork() -> None:
    # A pool may end its new child at once, and a signal that met our handler would be lost.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _plain_handlers)


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_forked_child() -> None:
    """The children of the user's code get the handlers that plain Python would give them."""
    while _plain_handlers:
        signal.signal(*_plain_handlers.popitem())
    _after_fork()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_forked_child
)


class Interrupted(BaseException):
    """A stop has cut short some work whose outcome would be thrown away."""


class StopRequest:
    """It is true once a signal has come.

    Attributes:
        first_at: When the first one came, by `time.perf_counter`.
        interrupts: While this is set and says so, a signal also raises `Interrupted`.
    """

    def __init__(self, on_signal: Callable[[int], None] = lambda number: None) -> None:
        self.received: set[int] = set()
        self.first_at = math.inf
        self.interrupts: Callable[[], bool] | None = None
        self._on_signal = on_signal

    def __bool__(self) -> bool:
        return bool(self.received)

    def wait(self, seconds: float) -> None:
        """Return after this long, or as soon as a signal has come."""
        until = time.perf_counter() + seconds
        while not self and time.perf_counter() < until:
            time.sleep(_POLL_SECONDS)

    def _handle(self, number: int, _frame: Any) -> None:
        if number == signal.SIGINT and number in self.received:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait for the checkpoint
        self.first_at = min(self.first_at, time.perf_counter())
        self.received.add(number)
        self._on_signal(number)
        if self.interrupts and self.interrupts():
            raise Interrupted

    @contextlib.contextmanager
    def listening(self) -> Iterator["StopRequest"]:
        """Handle the stop signals for a while. Python allows that only in the main thread."""
        if threading.current_thread() is not threading.main_thread():
            yield self
            return
        previous = {n: signal.signal(n, self._handle) or signal.SIG_DFL for n in STOP_SIGNALS}
        outermost = not _plain_handlers
        if outermost:
            _plain_handlers.update(previous)
        try:
            yield self
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
            if outermost:
                _plain_handlers.clear()
