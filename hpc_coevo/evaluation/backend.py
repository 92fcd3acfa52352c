"""Sharing out a batch for the user's fitness, and putting the answers back in order."""

import math
import os
import queue
import time
from collections import deque
from concurrent.futures import Future, wait
from pathlib import Path

import numpy as np

from hpc_coevo.arrays import Array, ceil_div, checksum_of
from hpc_coevo.config.settings import Job
from hpc_coevo.errors import UserError
from hpc_coevo.evaluation.batch import Batch
from hpc_coevo.evaluation.calling import Attempt, FitnessCaller, Task
from hpc_coevo.evaluation.failure_watch import FailureWatch
from hpc_coevo.evaluation.isolation import Assignment
from hpc_coevo.evaluation.journal import Entry, Journal
from hpc_coevo.evaluation.pools import LocalWorkers, WorkerPool
from hpc_coevo.identity import watching
from hpc_coevo.identity.shipping import pickled
from hpc_coevo.identity.usage_log import UsageLog
from hpc_coevo.parallel.signals import Interrupted, StopRequest
from hpc_coevo.problems.user import UsersProblem

_TURN_SECONDS = 0.1  # before the run loop gets its turn again
_TASK_SECONDS = 0.01  # quick evaluations are handed out in groups that take about this long
_WORTH_KEEPING_SECONDS = 0.002  # a quicker evaluation costs less to repeat than to write down
# Slurm signals a job's processes one by one, and node by node. A solver may so be cut short, and
# its value reach us, this long before we learn of the stop.
_SIGNAL_SPREAD_SECONDS = 2.0


def _runs_in_children(problem: UsersProblem, job: Job) -> bool:
    # A callable from Python may count on the state of the caller's process.
    from_file = problem.settings.fitness.snapshot is not None
    isolate = from_file if job.isolate is None else job.isolate
    return isolate or job.workers > 1 or problem.settings.timeout_seconds is not None


def _has_child_processes() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # it neither waits nor reaps
    except ChildProcessError:
        return False
    return True


class UsersFitnessBackend:
    """See `EvaluationBackend`. It does not matter to the result which worker is first.

    Args:
        first_seed: Evaluation n seeds the global generators with this plus n.
        ranks: Other MPI ranks to evaluate on. Without them, `job` says where to.
        journal: The file for slow evaluations, if they are to be kept.
        log: Where workers write down the files that the function uses.
    """

    def __init__(
        self,
        problem: UsersProblem,
        job: Job,
        first_seed: int,
        stop: StopRequest,
        ranks: WorkerPool | None = None,
        journal: Path | None = None,
        log: UsageLog | None = None,
    ) -> None:
        self._problem, self._stop, self._stall_seconds = problem, stop, job.stall_seconds
        self._journal = Journal(journal) if journal else None
        self._caller, self._pool = FitnessCaller(problem, first_seed), ranks
        if ranks is None and _runs_in_children(problem, job):
            self._pool = LocalWorkers(job.workers)
        if self._pool:
            watching.settle()  # whatever changes from now on, no code in this process has written
            timeout = problem.settings.timeout_seconds
            self._assignment = Assignment(pickled(problem.settings), first_seed, log, timeout)
        self._watch = FailureWatch(self._attempt_now)
        self._batch: Batch | None = None
        self._arrivals: queue.SimpleQueue[Future[Attempt]] = queue.SimpleQueue()
        self._running: dict[Future[Attempt], tuple[range, float]] = {}  # rows, and since when
        self._pace = _TASK_SECONDS  # of the latest evaluations
        # A function from Python may talk to a solver or a pool that was started before the run.
        self._found_children = self._pool is None and _has_child_processes()
        # The latest evaluations that a stop could have spoilt unnoticed, and when they ended.
        self._at_risk: deque[tuple[float, range]] = deque()
        self._awaits_late_stop = False

    def resume(self, solution: Array, number: int) -> None:
        self._watch.succeeded(solution, number)

    def evaluate(self, solutions: Array, first: int, target_score: float) -> Attempt | None:
        if self._batch is None or self._batch.first != first:
            self._batch = self._begin(solutions, first)
        batch, until = self._batch, time.perf_counter() + _TURN_SECONDS
        while True:
            if ready := batch.newly_ready():
                solving = self._up_to_target(batch, ready, target_score)
                counted = solving or ready
                self._watch.see(solutions, first, counted, batch.failures)
                if solving or ready.stop == len(solutions):
                    return Attempt(batch.fitness[: counted.stop], batch.failures)
            if self._stop or time.perf_counter() > until:
                return None
            self._work(batch, target_score)

    def _up_to_target(self, batch: Batch, rows: range, target_score: float) -> range | None:
        """These rows up to the first that reaches the target, if one does."""
        if math.isnan(target_score):
            return None
        scores = self._problem.space.sign * batch.fitness[rows.start : rows.stop]
        reaching = (scores >= target_score).nonzero()[0]
        return rows[: reaching[0] + 1] if len(reaching) else None

    def _begin(self, solutions: Array, first: int) -> Batch:
        batch = Batch(solutions, first)
        if self._journal and (known := self._journal.recall(first, solutions)):
            batch.skip(known)
            for row, entry in known.items():
                failures = {0: entry.reason} if entry.reason else {}
                batch.fill(range(row, row + 1), Attempt(np.array([entry.fitness]), failures))
        return batch

    def _next_task(self, batch: Batch, target_score: float) -> tuple[range, Task]:
        settings = self._problem.settings
        count = ceil_div(len(batch.solutions), self._pool.size if self._pool else 1)
        if not settings.batch:
            quick = 1 if settings.timeout_seconds else int(_TASK_SECONDS / self._pace)
            count = max(1, min(count, quick))
        rows = batch.hand_out(count)
        solutions = batch.solutions[rows.start : rows.stop]
        return rows, Task(solutions, batch.numbers(rows), target_score)

    def _work(self, batch: Batch, target_score: float) -> None:
        if self._pool is None:
            (rows, task), began = self._next_task(batch, target_score), time.perf_counter()
            self._take(batch, rows, self._attempt_here(task), began)
            return
        while batch.waiting and len(self._running) < self._pool.size:
            rows, task = self._next_task(batch, target_score)
            future = self._pool.submit(self._assignment, task)
            self._running[future] = rows, time.perf_counter()
            future.add_done_callback(self._arrivals.put)
        try:
            future = self._arrivals.get(timeout=_TURN_SECONDS)
        except queue.Empty:
            self._refuse_to_hang(self._pool)
            return
        rows, began = self._running.pop(future)
        self._take(batch, rows, future.result(), began)

    def _relies_on_other_processes(self) -> bool:
        return self._found_children or watching.has_started_programs()

    def _attempt_here(self, task: Task) -> Attempt | None:
        """None if a stop has cut it short, lest it wait for ever for a pool that is gone."""
        try:
            try:
                self._stop.interrupts = self._relies_on_other_processes
                return self._caller.attempt(task)
            finally:
                self._stop.interrupts = None
        except Interrupted:
            self._stop.interrupts = None
            return None

    def _take(self, batch: Batch, rows: range, attempt: Attempt | None, began: float) -> None:
        # Our handler hides a signal from a function in this process, but not from its programs.
        if attempt is None or (
            self._stop and (self._pool or attempt.failures or self._relies_on_other_processes())
        ):
            batch.waiting.appendleft(rows)
            return
        answered, now = len(attempt.fitness), time.perf_counter()
        rows = rows[:answered]  # the run ends before any that were left out
        batch.fill(rows, attempt)
        self._pace = max((now - began) / answered, 1e-7)
        slow = self._pace > _WORTH_KEEPING_SECONDS
        if attempt.ran_other_process or self._found_children or (slow and attempt.failures):
            self._awaits_late_stop |= slow or attempt.ran_other_process
            self._at_risk.append((now, batch.numbers(rows)))
            while self._at_risk[0][0] < now - 2 * _SIGNAL_SPREAD_SECONDS:
                self._at_risk.popleft()
        if self._journal and (slow or attempt.ran_other_process):
            self._journal.add([self._entry(batch, row) for row in rows])

    @staticmethod
    def _entry(batch: Batch, row: int) -> Entry:
        checksum, fitness = checksum_of(batch.solutions[row]), float(batch.fitness[row])
        return Entry(batch.first + row, checksum, fitness, batch.failures.get(row))

    def _attempt_now(self, task: Task) -> Attempt | None:
        """An evaluation outside the search; None if the run is stopped meanwhile."""
        if self._pool is None:
            attempt = self._attempt_here(task)
            return None if self._stop else attempt
        future = self._pool.submit(self._assignment, task)
        self._running[future] = range(1), time.perf_counter()
        while not self._stop and not wait([future], _TURN_SECONDS).done:
            self._refuse_to_hang(self._pool)
        if self._stop:
            return None
        del self._running[future]
        return future.result()

    def _refuse_to_hang(self, pool: WorkerPool) -> None:
        """A rank enforces the time limit itself, so one that passes it by far is frozen."""
        limit = self._problem.settings.timeout_seconds
        if not limit or not pool.can_freeze:
            return
        for rows, began in self._running.values():
            if time.perf_counter() - began > 2 * len(rows) * limit + self._stall_seconds:
                pool.frozen = True
                raise UserError("a rank that evaluates the fitness is frozen or gone")

    def conclude(self) -> None:
        self._watch.conclude()
        if self._awaits_late_stop:  # one that has cut the last evaluation short may be on its way
            self._stop.wait(min(_SIGNAL_SPREAD_SECONDS, max(self._pace, _TURN_SECONDS)))

    def withdraw_doubtful(self) -> int | None:
        doubtful = set(self._watch.suspects())
        if self._stop:
            since = self._stop.first_at - _SIGNAL_SPREAD_SECONDS
            doubtful.update(*(numbers for ended, numbers in self._at_risk if ended >= since))
        if self._journal and doubtful:
            self._journal.forget(doubtful)
        return min(doubtful, default=None)

    def close(self) -> None:
        if self._pool:
            self._pool.end_run(list(self._running))
