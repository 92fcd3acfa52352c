"""How a call ends when not all of its runs have finished, and the exit status for each way."""

import os
import sys
import time

from hpc_coevo.parallel.launch import launched

_LAUNCHER_SECONDS = 1  # a launcher may kill the first rank, unheard, when another exits


class Stopped(Exception):
    """A signal ended the work early. Its state is saved, and the same call resumes it.

    >>> import os, signal, hpc_coevo
    >>> def interrupted(x):
    ...     os.kill(os.getpid(), signal.SIGUSR1)
    ...     return x.sum()
    >>> try:
    ...     hpc_coevo.optimise(interrupted, size=20, goal="max", out="runs")
    ... except hpc_coevo.Stopped as stop:
    ...     print(stop)
    stopped by a signal; call again to resume
    """


class RunsFailed(Exception):
    """Some runs failed. The others have finished.

    >>> import hpc_coevo
    >>> try:
    ...     hpc_coevo.optimise(lambda x: 1 / 0, size=20, goal="max")
    ... except hpc_coevo.RunsFailed as error:
    ...     print(str(error).splitlines()[-1])
    ZeroDivisionError: division by zero
    """


def exit_status(error: Exception) -> int:
    """Print an error that every rank has, once, and give the status to exit with."""
    if launched().rank == 0:
        message = str(error) if isinstance(error, Stopped) else f"error: {error}"
        print(message, file=sys.stderr, flush=True)
    else:
        time.sleep(_LAUNCHER_SECONDS)
    if isinstance(error, Stopped):
        return os.EX_TEMPFAIL
    return 1 if isinstance(error, RunsFailed) else 2
