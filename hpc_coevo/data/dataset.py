"""A table of rows in [0, 1], split three ways."""

from dataclasses import dataclass, field

from hpc_coevo.arrays import Floats, Indices, State


@dataclass(frozen=True)
class Dataset:
    """The flattened rows of all splits, and which of them belong to each."""

    rows: Floats  # (rows, used columns)
    shape: tuple[int, ...]  # of one whole row; see `used_columns`
    train: Indices
    validation: Indices
    test: Indices
    units: str = "original"
    description: State = field(default_factory=dict)  # kept in the result, under data/

    @property
    def used_columns(self) -> Indices | None:
        """Which values of a whole, flattened row `rows` holds; None if it holds all."""
        return self.description.get("used_columns")
