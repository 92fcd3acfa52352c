"""Runs on local worker processes. A worker starts once and takes one run after another."""

import signal
from collections import deque
from collections.abc import Sequence
from multiprocessing.connection import wait

from hpc_coevo.config.experiment import Run
from hpc_coevo.execution.claims import RunState
from hpc_coevo.execution.events import Event, EventSink
from hpc_coevo.execution.runner import Runner
from hpc_coevo.parallel.signals import StopRequest
from hpc_coevo.parallel.workers import Send, Worker, WorkerDied
from hpc_coevo.parallel.world import World
from hpc_coevo.store.folder import Folder


def _serve(task: tuple[Run, Folder], send: Send) -> None:
    with StopRequest().listening() as stop:
        Runner(*task, World(), stop, send).carry_out()


def run_in_workers(
    runs: Sequence[Run], folder: Folder, jobs: int, stop: StopRequest, tell: EventSink
) -> list[Event]:
    waiting, endings = deque(runs), []
    idle: list[Worker] = []
    busy: dict[Worker, Run] = {}
    try:
        while busy or (waiting and not stop):
            while waiting and not stop and len(busy) < jobs:
                worker = idle.pop() if idle else Worker(_serve)
                busy[worker] = waiting.popleft()
                worker.give((busy[worker], folder))
            ready = wait([worker.connection for worker in busy], timeout=0.2)
            for worker in [worker for worker in busy if worker.connection in ready]:
                run = busy[worker]
                try:
                    event = worker.receive()
                except WorkerDied as death:
                    worker.kill()
                    event = Event("stopped" if stop else "failed", str(death), run.id, run.title)
                    if not stop:
                        RunState(folder, run.id).fail(str(death), f"{death}\n")
                tell(event)
                if event.kind not in ("note", "progress"):
                    endings.append(event)
                    del busy[worker]
                    idle += [worker] if worker.process.returncode is None else []
            for worker in busy if stop else ():
                worker.process.send_signal(signal.SIGUSR1)
    finally:
        for worker in [*idle, *busy]:
            worker.kill()
    return endings
