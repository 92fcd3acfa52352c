"""An instance file's lines, and errors that point at them."""

from collections.abc import Iterator
from pathlib import Path

from hpc_coevo.errors import UserError

MAX_VARIABLES = 1_000_000
EXACT = 2**53  # whole numbers from here on are not all floats

Line = tuple[int, list[str]]


class BadFile(UserError):
    def __init__(self, path: Path, line: int, cause: str) -> None:
        super().__init__(f"{path}, line {line}: {cause}")


def lines_of(path: Path) -> Iterator[Line]:
    """The number and the words of each line that has any."""
    # Only comments may hold anything but ASCII, so their encoding does not matter.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise BadFile(
                    path, number, "this is not plain text; unpack it, or save it as UTF-8"
                )
            if words := line.split():
                yield number, words
