"""What runs inside a job: some runs, and at the time limit a checkpoint and a requeue."""

import os
import signal
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from hpc_coevo.config.settings import Run
from hpc_coevo.errors import UserError
from hpc_coevo.execution.events import Event, LogLines
from hpc_coevo.execution.exits import RunsFailed, Stopped, exit_status
from hpc_coevo.execution.local import raise_unless_complete, run_here
from hpc_coevo.execution.pool import run_in_workers
from hpc_coevo.execution.reporting import abort_all
from hpc_coevo.parallel.launch import current_world, launched
from hpc_coevo.parallel.signals import StopRequest
from hpc_coevo.parallel.slurm_queue import own_job, slurm
from hpc_coevo.store.folder import Folder

_SAVING_SHARE = 0.8  # of the grace time; the rest is for Slurm to take the requeue


@dataclass(frozen=True)
class Element:
    """It is pickled when submitted, with the resolved settings and the text of the user's code."""

    runs: Sequence[Run]
    folder: Folder
    grace_seconds: int
    max_requeues: int

    def __call__(self) -> None:
        # Exiting keeps submitit from writing a result of its own for every rank.
        try:
            self._work()
        except (UserError, RunsFailed, Stopped) as error:
            sys.exit(exit_status(error))
        sys.exit(0)

    def _requeue(self) -> None:
        if int(os.environ.get("SLURM_RESTART_COUNT", 0)) >= self.max_requeues:
            raise UserError(f"out of time after {self.max_requeues} requeues; submit it again")
        print("time is nearly up; requeueing", flush=True)
        slurm("scontrol", "requeue", str(own_job()))

    def _work(self) -> None:
        # If a step outlasts the grace time, the job must come back from its last checkpoint.
        last_moment = threading.Timer(_SAVING_SHARE * self.grace_seconds, self._requeue)
        last_moment.daemon = True

        def on_signal(number: int) -> None:
            if number == signal.SIGUSR2 and launched().rank == 0 and last_moment.ident is None:
                last_moment.start()

        with StopRequest(on_signal).listening() as stop:
            world, emit = current_world(), LogLines()
            try:
                if len(self.runs) > 1:  # a run that crashes its process must not end the others
                    endings: list[Event] = run_in_workers(self.runs, self.folder, 1, stop, emit)
                else:
                    endings = run_here(self.runs, self.folder, world, stop, emit, {})
                received = set().union(*world.gather_all(stop.received))
            except BaseException as error:
                if world.size > 1:
                    abort_all(world, error)
                raise
            last_moment.cancel()
            try:
                raise_unless_complete(self.runs, endings)
            except Stopped:
                if signal.SIGUSR2 not in received:
                    raise
                if world.rank == 0:
                    self._requeue()
