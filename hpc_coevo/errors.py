"""Errors that are shown as one message, without a traceback."""

import difflib
import os
from collections.abc import Iterable


class UserError(Exception):
    """Something that the user can put right; the message says what."""


def suggestion(word: str, options: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest option, or all of them."""
    known = sorted(options)
    nearest = difflib.get_close_matches(word, known, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(known)}"


def require_memory(needed: float, what: str) -> None:
    """Refuse at once what could only end with the machine out of memory."""
    available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > available:
        raise UserError(
            f"{what} would need {needed / 2**30:,.0f} GiB of memory, "
            f"and this machine has {available / 2**30:,.0f} GiB"
        )


def counted(count: int, noun: str) -> str:
    """Such as "1 run" or "2,000 runs"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
