"""Remembering something about each batch that is out, until its fitness comes back."""

import numpy as np

from hpc_coevo.arrays import Array, State, checksum_of


class BatchNotes:
    """A row of whole numbers for each batch, found again by the batch's content."""

    def __init__(self) -> None:
        self._notes: dict[int, list[list[int]]] = {}  # equal batches can be out at once

    def put(self, batch: Array, note: list[int]) -> None:
        self._notes.setdefault(checksum_of(batch), []).append(note)

    def take(self, batch: Array) -> list[int] | None:
        checksum = checksum_of(batch)
        if checksum not in self._notes:
            return None
        note = self._notes[checksum].pop(0)
        if not self._notes[checksum]:
            del self._notes[checksum]
        return note

    def state(self) -> State:
        rows = [[checksum, *note] for checksum, notes in self._notes.items() for note in notes]
        return {"notes": np.array(rows, np.int64)}

    def restore(self, state: State) -> None:
        self._notes = {}
        for checksum, *note in state["notes"].tolist():
            self._notes.setdefault(checksum, []).append(note)
