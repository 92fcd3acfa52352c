"""Slow evaluations, written down as they finish, so that a resumed run need not repeat them."""

import contextlib
import json
import zlib
from pathlib import Path

from hpc_coevo.arrays import Array
from hpc_coevo.errors import UserError

Entry = tuple[float, str | None]  # a fitness, and why it is NaN if it is


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: dict[tuple[int, int], Entry] | None = None

    def _read(self, first: int) -> dict[tuple[int, int], Entry]:
        entries = {}
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
            for line in file:
                checksum, _, text = line.rstrip().partition(b" ")
                if text and checksum == b"%d" % zlib.crc32(text):  # a kill may cut a line short
                    number, digest, fitness, reason = json.loads(text)
                    if number >= first:
                        entries[number, digest] = fitness, reason
        return entries

    def recall(self, first: int, solutions: Array) -> dict[int, Entry]:
        """By row, what is known of evaluations `first`, `first` + 1, ..."""
        if self._entries is None:
            self._entries = self._read(first)
        rows = enumerate(solutions) if self._entries else ()
        keys = ((row, (first + row, zlib.crc32(solution.tobytes()))) for row, solution in rows)
        return {row: self._entries.pop(key) for row, key in keys if key in self._entries}

    def add(self, entries: list[tuple[int, Array, float, str | None]]) -> None:
        texts = [
            json.dumps([number, zlib.crc32(solution.tobytes()), fitness, reason]).encode()
            for number, solution, fitness, reason in entries
        ]
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                file.write(b"".join(b"\n%d %s" % (zlib.crc32(text), text) for text in texts))
        except OSError as error:
            raise UserError(f"cannot write {self._path}: {error.strerror}") from None
