"""The command line: arguments and printing only."""

import gc
import os
import sys

from hpc_coevo.errors import UserError
from hpc_coevo.garbage import collector_paused


def main() -> None:
    """The `hpc-coevo` command. Expected errors become one message and an exit status."""
    # OpenBLAS starts a thread for every core as it loads; job.threads raises this again.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with collector_paused():
        from hpc_coevo.cli.commands import app
        from hpc_coevo.execution.exits import RunsFailed, Stopped, exit_status
    gc.freeze()  # no later collection need look at these modules, not even the one at exit

    try:
        app(prog_name="hpc-coevo")
    except (UserError, RunsFailed, Stopped) as error:
        sys.exit(exit_status(error))
