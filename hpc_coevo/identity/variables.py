"""The environment variables that the user's code names, as part of what it is."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator

READERS = ("environ", "getenv")  # code that has neither word reads no variable

# These say where or how a job runs. They differ between jobs that must share their results.
_OF_THE_MACHINE = re.compile(
    r"(SLURM|PBS|LSB|SGE|SUBMITIT|PMIX?|OMPI|MPI|UCX|CUDA|ROCR|SSH|XDG|HPC_COEVO)_.*"
    r"|.*(TMP|SCRATCH|THREADS|LIBRARY_PATH|PYTHONPATH|LICENSE|TOKEN|API_KEY).*"
    r"|PATH|HOME|USER|LOGNAME|HOST|HOSTNAME|PWD|TEMP|DISPLAY|_"
)

# What the user's code has set is no input. By name and new value, this holds the value before.
_replaced: dict[tuple[str, str], str | None] = {}


@contextlib.contextmanager
def noting_own_changes() -> Iterator[None]:
    """Run the user's code in this, so that the variables which it sets do not count as edits."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name, value in os.environ.items() - before.items():
            _replaced[name, value] = _as_given(name, before.get(name))


def _as_given(name: str, value: str | None) -> str | None:
    return value if value is None else _replaced.get((name, value), value)


def _is_of_the_job(name: str, value: str) -> bool:
    job_number = os.environ.get("SLURM_JOB_ID")
    is_its_folder = job_number and os.sep in value and job_number in value
    return bool(is_its_folder or _OF_THE_MACHINE.fullmatch(name))


def named_variables(texts: Iterable[str]) -> dict[str, str]:
    """The values of the variables whose names are among these strings."""
    names = sorted(os.environ.keys() & texts)
    given = ((name, _as_given(name, os.environ[name])) for name in names)
    return {
        name: value
        for name, value in given
        if value is not None and not _is_of_the_job(name, value)
    }
