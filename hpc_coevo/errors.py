"""Errors that are shown as one message, without a traceback."""

import os
import traceback

from hpc_coevo.messages import printable


class UserError(Exception):
    """Something that the user can put right; the message says what.

    >>> import hpc_coevo
    >>> try:
    ...     hpc_coevo.run({"algorithm": "lipi-ae", "ring.cels": 3}, "runs")
    ... except hpc_coevo.UserError as error:
    ...     print(error)
    unknown setting ring.cels; did you mean ring.cells?
    """


def require_memory(needed: float, what: str) -> None:
    """Refuse at once what could only end with the machine out of memory."""
    available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > available:
        raise UserError(
            f"{what} would need {needed / 2**30:,.0f} GiB of memory, "
            f"and this machine has {available / 2**30:,.0f} GiB"
        )


def users_traceback(error: BaseException) -> str:
    """An exception from the user's code, without the frames of ours that led to it."""
    ours, frames = os.path.dirname(__file__) + os.sep, error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(ours):
        frames = frames.tb_next
    return printable("".join(traceback.format_exception(type(error), error, frames)))
