"""Calling the user's fitness in a child process, which may crash or hang without harm."""

import atexit
import contextlib
import pickle
import threading
from dataclasses import dataclass

import numpy as np

from hpc_coevo.config.optimisers import UserFitness
from hpc_coevo.errors import UserError
from hpc_coevo.evaluation.calling import Attempt, FitnessCaller, Task
from hpc_coevo.identity.environment import running
from hpc_coevo.identity.usage_log import UsageLog
from hpc_coevo.parallel.workers import Send, Worker, WorkerDied, dismiss
from hpc_coevo.problems.user import UsersProblem


@dataclass(frozen=True)
class Assignment:
    """What a child needs to evaluate for one run."""

    settings: bytes  # pickled, since only the child may unpickle the user's code
    first_seed: int
    log: UsageLog | None
    timeout_seconds: float | None


class _Server:
    """Lives in the child. An assignment gets it ready for a run, and tasks follow."""

    def __init__(self) -> None:
        self._run = contextlib.ExitStack()

    def __call__(self, message: Assignment | Task, send: Send) -> None:
        try:
            if isinstance(message, Assignment):
                self._begin(message)
                send(None)
            else:
                send(self._caller.attempt(message))
        except UserError as error:
            send(error)

    def _begin(self, assignment: Assignment) -> None:
        self._run.close()
        # The user's own exit handlers run before this one, so they are still watched.
        atexit.register(self._run.close)
        try:
            settings: UserFitness = pickle.loads(assignment.settings)
            self._run.enter_context(running([settings.fitness], assignment.log))
            self._caller = FitnessCaller(UsersProblem(settings), assignment.first_seed)
        except Exception as error:
            raise UserError(f"a worker could not load the fitness function: {error}") from None


class Children:
    """One child for each thread that asks. They stay from one task to the next."""

    def __init__(self) -> None:
        self._by_thread: dict[int, tuple[Worker, Assignment | None]] = {}
        self._abandoned = False

    def _child_for(self, assignment: Assignment) -> Worker:
        """Loading the function is not part of any time limit."""
        thread = threading.get_ident()
        child, current = self._by_thread.get(thread) or (Worker(_Server()), None)
        if current != assignment:
            self._by_thread[thread] = child, None
            child.give(assignment)
            if error := child.receive():
                raise error
            self._by_thread[thread] = child, assignment
        return child

    def attempt(self, assignment: Assignment, task: Task) -> Attempt:
        """As `FitnessCaller.attempt`, but a death or a time-out is a failure too."""
        timeout, count = assignment.timeout_seconds, len(task.numbers)
        try:
            child = self._child_for(assignment)
            child.give(task, pickle.dumps)  # twice as quick, and a task holds no code
            if timeout is None or child.connection.poll(timeout * count):
                if isinstance(answer := child.receive(), UserError):
                    raise answer
                return answer  # type: ignore[no-any-return]
            reason = f"it passed its time limit of {timeout:g} s"
        except WorkerDied as death:
            reason = str(death)
        self._by_thread.pop(threading.get_ident())[0].kill()
        if count == 1 or self._abandoned:
            return Attempt(np.full(count, np.nan), dict.fromkeys(range(count), reason), True)
        return Attempt.joined([self.attempt(assignment, single) for single in task.singles()])

    def abandon(self) -> None:
        """End the evaluations that are under way. Another thread may call this."""
        self._abandoned = True
        for child, _ in list(self._by_thread.values()):
            child.interrupt()

    def dismiss(self) -> None:
        dismiss([child for child, _ in self._by_thread.values()])
        self._by_thread.clear()


_children_of_this_rank = Children()
atexit.register(_children_of_this_rank.dismiss)


def attempt_on_this_rank(assignment: Assignment, task: Task) -> Attempt:
    """What the first MPI rank asks of the others."""
    return _children_of_this_rank.attempt(assignment, task)
