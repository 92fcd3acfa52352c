"""A table of rows in [0, 1], split three ways."""

from dataclasses import dataclass, field

from hpc_coevo.arrays import Floats, Indices, State


@dataclass(frozen=True)
class Dataset:
    rows: Floats
    shape: tuple[int, ...]  # of one row, as the networks see it
    train: Indices
    validation: Indices
    test: Indices
    units: str = "original"
    description: State = field(default_factory=dict)  # kept in the result, under data/
