"""The environment variables that the user's code names, as part of what it is."""

import os
import re
from collections.abc import Iterable

READERS = ("environ", "getenv")  # code that has neither word reads no variable

# These say where or how a job runs. They differ between jobs that must share their results.
_OF_THE_MACHINE = re.compile(
    r"(SLURM|PBS|LSB|SGE|SUBMITIT|PMIX?|OMPI|MPI|UCX|CUDA|ROCR|SSH|XDG|HPC_COEVO)_.*"
    r"|.*(TMP|SCRATCH|THREADS|LIBRARY_PATH|PYTHONPATH|LICENSE|TOKEN|API_KEY).*"
    r"|PATH|HOME|USER|LOGNAME|HOST|HOSTNAME|PWD|TEMP|DISPLAY|_"
)


def named_variables(texts: Iterable[str]) -> dict[str, str]:
    """The values of the variables whose names are among these strings."""
    names = sorted(os.environ.keys() & texts)
    job_number = os.environ.get("SLURM_JOB_ID")
    values = {name: os.environ[name] for name in names if not _OF_THE_MACHINE.fullmatch(name)}
    return {
        name: value
        for name, value in values.items()
        if not (job_number and os.sep in value and job_number in value)  # the job's own folder
    }
