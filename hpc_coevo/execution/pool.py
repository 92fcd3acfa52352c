"""Runs on local worker processes. A worker starts once and takes one run after another."""

import signal
from collections import deque
from collections.abc import Sequence
from multiprocessing.connection import wait

from hpc_coevo.config.settings import Run
from hpc_coevo.execution.claims import RunState
from hpc_coevo.execution.events import Event, EventSink
from hpc_coevo.execution.runner import Runner
from hpc_coevo.parallel.signals import StopRequest
from hpc_coevo.parallel.workers import Send, Worker, WorkerDied, dismiss
from hpc_coevo.parallel.world import World
from hpc_coevo.store.folder import Folder

_POLL_SECONDS = 0.2  # between looks at whether a signal has come


def _serve(task: tuple[Run, Folder], send: Send) -> None:
    with StopRequest().listening() as stop:
        Runner(*task, World(), stop, send).carry_out()


def _next_event(worker: Worker, run: Run, folder: Folder, stop: StopRequest) -> Event:
    try:
        event: Event = worker.receive()
    except WorkerDied as death:
        worker.kill()
        stop.wait(_POLL_SECONDS)  # the signal that ended it may be on its way to us too
        if not stop:
            RunState(folder, run.id).fail(str(death), f"{death}\n")
        return Event("stopped" if stop else "failed", str(death), run.id, run.title)
    return event


def run_in_workers(
    runs: Sequence[Run], folder: Folder, jobs: int, stop: StopRequest, emit: EventSink
) -> list[Event]:
    """Gives the event that ended each run."""
    waiting, endings = deque(runs), []
    idle: list[Worker] = []
    busy: dict[Worker, Run] = {}
    try:
        while busy or (waiting and not stop):
            while waiting and not stop and len(busy) < jobs:
                worker = idle.pop() if idle else Worker(_serve)
                busy[worker] = waiting.popleft()
                worker.give((busy[worker], folder))
            ready = wait([worker.connection for worker in busy], timeout=_POLL_SECONDS)
            for worker in [worker for worker in busy if worker.connection in ready]:
                emit(event := _next_event(worker, busy[worker], folder, stop))
                if event.ends_a_run:
                    endings.append(event)
                    del busy[worker]
                    if worker.process.returncode is None:
                        idle.append(worker)
            if stop:
                for worker in busy:
                    worker.process.send_signal(signal.SIGUSR1)
    finally:
        for worker in busy:
            worker.kill()
        dismiss(idle)
    return endings
