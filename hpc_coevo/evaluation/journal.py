"""Slow evaluations, written down as they finish, so that a resumed run need not repeat them."""

import contextlib
import json
import zlib
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

from hpc_coevo.arrays import Array, checksum_of
from hpc_coevo.errors import UserError


class Entry(NamedTuple):
    number: int  # of the evaluation in its run
    checksum: int  # of the solution
    fitness: float
    reason: str | None  # why the fitness is NaN, if it is


class Journal:
    """Each line is a checksum and an entry as JSON, so that a line which a kill cut is noticed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unclaimed: dict[tuple[int, int], Entry] | None = None

    def _entries(self) -> Iterator[tuple[int, Entry]]:
        """Each whole entry, after the place in the file at which its line begins."""
        place = 0
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
            for line in file:
                checksum, _, text = line.rstrip().partition(b" ")
                if text and checksum == b"%d" % zlib.crc32(text):
                    yield place, Entry(*json.loads(text))
                place += len(line)

    def recall(self, first: int, solutions: Array) -> dict[int, Entry]:
        """By row, what is known of evaluations `first`, `first` + 1, ..."""
        if self._unclaimed is None:
            later = (entry for _, entry in self._entries() if entry.number >= first)
            self._unclaimed = {(entry.number, entry.checksum): entry for entry in later}
        if not self._unclaimed:
            return {}
        keys = [(first + row, checksum_of(solution)) for row, solution in enumerate(solutions)]
        known = self._unclaimed
        return {row: known.pop(key) for row, key in enumerate(keys) if key in known}

    def add(self, entries: list[Entry]) -> None:
        texts = [json.dumps(entry).encode() for entry in entries]
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                file.write(b"".join(b"\n%d %s" % (zlib.crc32(text), text) for text in texts))
        except OSError as error:
            raise UserError(f"cannot write {self._path}: {error.strerror}") from None

    def forget(self, numbers: Container[int]) -> None:
        """Spoil these entries' checksums in place, which works even on a full disk."""
        if places := [place for place, entry in self._entries() if entry.number in numbers]:
            with self._path.open("r+b") as file:
                for place in places:
                    file.seek(place)
                    file.write(b"#")
