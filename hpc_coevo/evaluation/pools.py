"""Where the user's fitness is evaluated, if not in this process: on workers or on MPI ranks."""

import abc
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait

from hpc_coevo.evaluation.calling import Attempt, Task
from hpc_coevo.evaluation.isolation import Assignment, Children, attempt_on_this_rank

_RETRY_SECONDS = 0.01  # a thread may have been starting its child just as the others were ended


class WorkerPool(abc.ABC):
    size: int
    frozen = False  # whether a worker has stopped answering, so that the job must be ended
    can_freeze = False

    @abc.abstractmethod
    def submit(self, assignment: Assignment, task: Task) -> Future[Attempt]: ...

    @abc.abstractmethod
    def end_run(self, unfinished: list[Future[Attempt]]) -> None:
        """The run has no more use for these evaluations, or for any others."""


class LocalWorkers(WorkerPool):
    """Child processes for one run, each with a thread here that waits for it."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._threads, self._children = ThreadPoolExecutor(size), Children()

    def submit(self, assignment: Assignment, task: Task) -> Future[Attempt]:
        return self._threads.submit(self._children.attempt, assignment, task)

    def end_run(self, unfinished: list[Future[Attempt]]) -> None:
        while not all(future.done() for future in unfinished):
            self._children.abandon()
            wait(unfinished, _RETRY_SECONDS)
        self._threads.shutdown()
        self._children.dismiss()


class RankWorkers(WorkerPool):
    """The other MPI ranks, each with a child process. They serve one run after another."""

    can_freeze = True

    def __init__(self, executor: Executor, size: int) -> None:
        self._executor, self.size = executor, size

    def submit(self, assignment: Assignment, task: Task) -> Future[Attempt]:
        return self._executor.submit(attempt_on_this_rank, assignment, task)

    def end_run(self, unfinished: list[Future[Attempt]]) -> None:
        for future in unfinished:
            future.cancel()  # those that a rank has begun run to their end
