"""What is recorded of each cell in each generation."""

import array
from collections.abc import Sequence

import numpy as np

from hpc_coevo.arrays import Doubles, State

_WHOLE = ("encoder_parent", "decoder_parent", "encoder_founder", "decoder_founder", "staleness")
_REAL = (
    "loss",
    "l1",
    "learning_rate",
    "diverged",
    "final_loss_share",
    "compute_seconds",
    "wait_seconds",
    "cpu_seconds",
    "validation_l1",  # a new field goes last, since older checkpoints lack it
)
FIELDS = _WHOLE + _REAL
_BYTES_A_RECORD = 33  # after compression, roughly
_BYTES_A_DISTANCE = 8  # between two cells: a float32 for each role


def recorded_bytes(cells: int, generations: int) -> int:
    """Roughly what a result takes for its history and its diversity."""
    return cells * (_BYTES_A_RECORD * generations + _BYTES_A_DISTANCE * cells)


class History:
    """One cell's records, each with a value for every one of `FIELDS`."""

    def __init__(self, saved: Doubles | None = None) -> None:
        self._values = array.array("d")
        if saved is not None:
            missing = len(FIELDS) - saved.shape[1]
            whole = np.pad(saved, ((0, 0), (0, missing)), constant_values=np.nan)
            self._values.frombytes(whole.tobytes())

    def add(self, **record: float) -> None:
        self._values.extend(record[field] for field in FIELDS)

    def last(self, field: str) -> float:
        return self._values[FIELDS.index(field) - len(FIELDS)] if self._values else np.nan

    def table(self) -> Doubles:
        return np.array(self._values).reshape(-1, len(FIELDS))


def by_field(tables: Sequence[Doubles]) -> State:
    """Arrays of generations by cells. Where a cell ended early they hold NaN, or -1."""
    fields: State = {}
    shape = max(map(len, tables)), len(tables)
    for column, field in enumerate(FIELDS):
        whole = field in _WHOLE
        fields[field] = np.full(shape, -1 if whole else np.nan, np.int32 if whole else np.float32)
        for cell, table in enumerate(tables):
            with np.errstate(over="ignore"):
                fields[field][: len(table), cell] = table[:, column]
    return fields
