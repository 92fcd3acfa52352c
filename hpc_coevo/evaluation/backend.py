"""Evaluating the user's fitness: here, on local workers or on MPI ranks."""

import queue
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from hpc_coevo.arrays import Array, Doubles
from hpc_coevo.config.settings import Job
from hpc_coevo.errors import UserError
from hpc_coevo.evaluation import isolation
from hpc_coevo.parallel.signals import StopRequest
from hpc_coevo.parallel.workers import pickled
from hpc_coevo.problems.user import Failures, UsersProblem
from hpc_coevo.store.journal import Journal

_MOMENT = 0.1  # seconds before the run loop gets its turn again
_TASK_SECONDS = 0.01  # quick evaluations are handed out in groups that take about this long
_WORTH_KEEPING = 0.002  # seconds; quicker evaluations are not written to the journal

Attempt = tuple[Doubles, Failures]


@dataclass
class WorkerPool:
    executor: Executor
    size: int
    frozen: bool = False


class FitnessRunner:
    """Results are put in order, so it does not matter which worker is first."""

    def __init__(
        self,
        problem: UsersProblem,
        job: Job,
        ranks: WorkerPool | None,
        journal: Journal | None,
        stop: StopRequest,
    ) -> None:
        self._problem, self._journal, self._stop = problem, journal, stop
        self._crew, self._own_crew = ranks, None
        self._patience = job.stall_seconds
        # A callable from Python may count on the state of the caller's process.
        isolate = problem.settings.fitness.path is not None if job.isolate is None else job.isolate
        if ranks is None and (isolate or job.workers > 1 or problem.settings.timeout_seconds):
            self._crew = self._own_crew = WorkerPool(ThreadPoolExecutor(job.workers), job.workers)
        self._pickled = pickled(problem.settings) if self._crew else b""
        self._arrivals: queue.SimpleQueue[Future[Attempt]] = queue.SimpleQueue()
        self._running: dict[Future[Attempt], tuple[list[int], float]] = {}
        self._first, self._pace, self._worked = -1, _TASK_SECONDS, False

    def _begin(self, solutions: Array, first: int) -> None:
        self._solutions, self._first = solutions, first
        self._fitness, self._done = np.empty(len(solutions)), np.zeros(len(solutions) + 1, bool)
        self._failures: Failures = {}
        known = self._journal.recall(first, solutions) if self._journal else {}
        for row, (fitness, reason) in known.items():
            self._fitness[row], self._done[row] = fitness, True
            self._failures |= {row: reason} if reason else {}
        self._waiting = deque(row for row in range(len(solutions)) if row not in known)

    def _next_rows(self) -> list[int]:
        settings, workers = self._problem.settings, self._crew.size if self._crew else 1
        count = -(-len(self._solutions) // workers)
        if not settings.batch:
            quick = 1 if settings.timeout_seconds else int(_TASK_SECONDS / self._pace)
            count = max(1, min(count, quick))
        return [self._waiting.popleft() for _ in range(min(count, len(self._waiting)))]

    def _take(self, rows: list[int], attempt: Attempt, began: float) -> None:
        fitness, failures = attempt
        self._waiting.extendleft(reversed(rows[len(fitness) :]))  # those after the target
        rows, seconds = rows[: len(fitness)], time.perf_counter() - began
        self._pace = max(seconds / len(rows), 1e-7)
        if failures and self._stop:  # the signal may have reached the evaluation, and spoilt it
            self._waiting.extend(rows)
            return
        self._fitness[rows], self._done[rows] = fitness, True
        self._failures |= {rows[at]: reason for at, reason in failures.items()}
        # A function that has never worked is tried again once its cause is put right.
        self._worked |= len(failures) < len(rows)
        if self._journal and self._worked and self._pace > _WORTH_KEEPING:
            self._journal.add(
                [
                    (self._first + row, self._solutions[row], value, self._failures.get(row))
                    for row, value in zip(rows, fitness.tolist(), strict=True)
                ]
            )

    def _work(self, enough: float) -> None:
        if self._crew is None:
            rows, began = self._next_rows(), time.perf_counter()
            self._take(rows, self._problem.attempt(self._solutions[rows], enough), began)
            return
        while self._waiting and len(self._running) < self._crew.size:
            rows, timeout = self._next_rows(), self._problem.settings.timeout_seconds
            future = self._crew.executor.submit(
                isolation.attempt_in_child, self._pickled, timeout, self._solutions[rows], enough
            )
            self._running[future] = rows, time.perf_counter()
            future.add_done_callback(self._arrivals.put)
        try:
            future = self._arrivals.get(timeout=_MOMENT)
        except queue.Empty:
            self._refuse_to_hang(self._crew)
            return
        rows, began = self._running.pop(future)
        self._take(rows, future.result(), began)

    def _refuse_to_hang(self, crew: WorkerPool) -> None:
        """A rank enforces the time limit itself, so one that passes it by far is frozen."""
        limit = self._problem.settings.timeout_seconds
        for rows, began in self._running.values() if limit and not self._own_crew else ():
            if time.perf_counter() - began > 2 * len(rows) * (limit or 0) + self._patience:
                crew.frozen = True
                raise UserError("a rank that evaluates the fitness is frozen or gone")

    def judge(
        self, solutions: Array, first: int, enough: float, decisive: Callable[[Doubles], bool]
    ) -> Attempt | None:
        if first != self._first:
            self._begin(solutions, first)
        until = time.perf_counter() + _MOMENT
        while True:
            ready = int(self._done.argmin())
            if ready == len(solutions) or (ready and decisive(self._fitness[:ready])):
                return self._fitness[:ready], self._failures
            if time.perf_counter() > until:
                return None
            self._work(enough)

    def close(self) -> None:
        if self._own_crew:
            isolation.dismissed.set()
            while not all(future.done() for future in self._running):
                isolation.dismiss_children()
                time.sleep(0.01)
            self._own_crew.executor.shutdown()
            isolation.dismiss_children()
            isolation.dismissed.clear()
