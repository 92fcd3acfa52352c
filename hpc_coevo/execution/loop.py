"""The one run loop: steps, checkpoints and stopping, for every algorithm."""

import time
from collections.abc import Callable
from typing import NamedTuple

from hpc_coevo.algorithm import Algorithm, Progress
from hpc_coevo.config.settings import Job
from hpc_coevo.parallel.signals import StopRequest
from hpc_coevo.parallel.world import Ballot, World
from hpc_coevo.store.checkpoints import Checkpoints

_SHOW_EVERY = 0.1  # seconds; as often as a progress bar is drawn
_SLOW_STEP = 1.0  # seconds; after such a step, a signal is not left to wait for another
_CHECKPOINT_SHARE = 0.01  # of the time at most, unless the user has set the interval


class _Vote(NamedTuple):
    """What one rank says after a step. In the result, a flag is set if any rank has set it."""

    stopping: bool  # a signal has come
    save_due: bool  # it is time for a checkpoint
    busy: bool  # there are steps left to take
    slow: bool  # the last step was slow, so the next vote is counted as soon as it is cast


def drive(
    algorithm: Algorithm,
    checkpoints: Checkpoints,
    world: World,
    job: Job,
    stop: StopRequest,
    show: Callable[[Progress], None],
) -> bool:
    """Step until every rank has finished (True), or has saved its state after a signal (False).

    Ranks decide by nonblocking votes, and all see the same sequence of results. A vote is
    normally counted a step after it was cast, so that it costs no waiting. In an async ring it
    is counted whenever it completes, and each rank saves by its own clock.
    """
    lockstep = algorithm.lockstep
    shown = time.monotonic()
    next_save = shown + job.checkpoint_seconds
    slow = False
    ballot: Ballot | None = None

    def save() -> None:
        nonlocal next_save
        began = time.monotonic()
        checkpoints.save()
        ended = time.monotonic()
        chosen = "checkpoint_seconds" in job.model_fields_set
        affordable = 0 if chosen else (ended - began) / _CHECKPOINT_SHARE
        next_save = ended + max(job.checkpoint_seconds, affordable)

    def vote() -> Ballot:
        save_due = time.monotonic() >= next_save
        return world.vote(*_Vote(bool(stop), save_due, not algorithm.finished, slow))

    while True:
        working = not algorithm.finished and (lockstep or not stop)
        if working:
            began = time.monotonic()
            algorithm.step()
            now = time.monotonic()
            slow = now - began > _SLOW_STEP
            if now - shown > _SHOW_EVERY:
                show(algorithm.progress())
                shown = now
        waiting = algorithm.finished and world.size > 1  # for other ranks, perhaps for hours
        if not lockstep and (stop or waiting or time.monotonic() >= next_save):
            save()
        ballot = ballot or vote()  # one that was cast a step ago is usually complete by now
        flags = ballot.poll() if working and not lockstep else ballot.wait(algorithm.idle)
        if flags is None:
            continue
        result = _Vote(*flags)
        if result.busy and (result.stopping or (result.save_due and lockstep)):
            save()
        if result.stopping or not result.busy:
            algorithm.close()
            show(algorithm.progress())
            return not result.busy
        ballot = None if result.slow or world.size == 1 else vote()
