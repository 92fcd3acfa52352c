"""Calling the user's fitness in a child process, which may crash or hang without harm."""

import atexit
import functools
import pickle
import threading

import numpy as np

from hpc_coevo.arrays import Array, Doubles
from hpc_coevo.errors import UserError
from hpc_coevo.parallel.workers import Send, Worker, WorkerDied
from hpc_coevo.problems.user import Failures, UsersProblem, joined

_children: dict[int, tuple[bytes, Worker]] = {}  # one for each calling thread
dismissed = threading.Event()


@functools.cache
def _problem(settings: bytes) -> UsersProblem:
    return UsersProblem(pickle.loads(settings))


def _serve(settings: bytes, task: tuple[Array, float] | None, send: Send) -> None:
    try:
        problem = _problem(settings)
    except Exception as error:
        send(f"{error}")
    else:
        send(task and problem.attempt(*task))


def _child(settings: bytes) -> Worker:
    """This thread's child, with the function loaded: loading is not part of any time limit."""
    thread = threading.get_ident()
    if thread in _children and _children[thread][0] != settings:
        _children.pop(thread)[1].kill()
    if thread not in _children:
        _children[thread] = settings, (child := Worker(functools.partial(_serve, settings)))
        child.give(None)
        if trouble := child.receive():
            raise UserError(f"a worker could not load the fitness function: {trouble}")
    return _children[thread][1]


def attempt_in_child(
    settings: bytes, timeout: float | None, solutions: Array, enough: float
) -> tuple[Doubles, Failures]:
    """As `UsersProblem.attempt`, for pickled settings; deaths and time-outs are failures too."""
    child = _child(settings)
    try:
        child.give((solutions, enough))
        if child.connection.poll(timeout and timeout * len(solutions)):
            return child.receive()  # type: ignore[no-any-return]
        reason = f"it passed its time limit of {timeout:g} s"
    except WorkerDied as death:
        reason = str(death)
    _children.pop(threading.get_ident(), None)
    child.kill()
    if len(solutions) == 1 or dismissed.is_set():
        return np.full(len(solutions), np.nan), dict.fromkeys(range(len(solutions)), reason)
    return joined([attempt_in_child(settings, timeout, row[None], enough) for row in solutions])


@atexit.register
def dismiss_children() -> None:
    while _children:
        _children.popitem()[1][1].interrupt()
