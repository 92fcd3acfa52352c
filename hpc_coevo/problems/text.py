"""What the readers of instance files have in common: their lines, and their limits."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hpc_coevo.textfiles import BadFile, open_text

MAX_VARIABLES = 1_000_000
EXACT_LIMIT = 2**53  # from here on, not every whole number is a float


class Line(NamedTuple):
    """One line of a problem's file, split into words."""

    number: int  # from 1
    words: list[str]


def lines_of(path: Path) -> Iterator[Line]:
    """Each line that has any words. The file may be compressed."""
    # Only comments may hold anything but ASCII, so their encoding does not matter.
    with open_text(path, errors="replace") as file:
        for number, text in enumerate(file, 1):
            if "\0" in text:
                raise BadFile(
                    path, number, "this is not plain text; unpack it, or save it as UTF-8"
                )
            if words := text.split():
                yield Line(number, words)
