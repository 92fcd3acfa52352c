"""Remembering something about each batch that is out, until its fitness comes back."""

import numpy as np

from hpc_coevo.arrays import Array, State, checksum_of

ASK_CALL = -1  # in a log of calls, where a `tell` has the number of the `ask` that it answers


class BatchNotes:
    """What an optimiser wants to remember from `ask` to `tell`, for each pending batch.

    `tell` gets only the solutions, and batches can come back in any order. So `ask` puts down a
    *note*, such as which part of the optimiser made the batch, and `tell` takes it up again by the
    batch's content. A note is a list of whole numbers, and all notes have one length.

    >>> notes, batch = BatchNotes(), np.eye(2)
    >>> notes.put(batch, [7])
    >>> notes.take(batch), notes.take(batch)
    ([7], None)
    """

    def __init__(self) -> None:
        self._notes: dict[int, list[list[int]]] = {}  # equal batches can be out at once

    def put(self, batch: Array, note: list[int]) -> None:
        self._notes.setdefault(checksum_of(batch), []).append(note)

    def take(self, batch: Array) -> list[int] | None:
        """Remove and return the oldest note for this batch. None if there is none."""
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
