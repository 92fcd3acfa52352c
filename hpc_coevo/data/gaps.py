"""Gaps in arrays: columns that hold nothing else are left out, and any other gap is refused."""

from collections.abc import Iterable

import numpy as np

from hpc_coevo.arrays import Array, Indices
from hpc_coevo.data.columns import Table
from hpc_coevo.data.dataset import flat_blocks
from hpc_coevo.errors import UserError


def used_columns(tables: Iterable[Array]) -> Indices | None:
    """The flattened columns that have a value in some row, unlike land in an ocean field.

    None if all have one. The tables' rows are of one shape.
    """
    used = np.array(False)
    for table in tables:
        for _, block in flat_blocks(table):
            used = used | ~np.isnan(block).all(axis=0)
            if used.all():
                return None
    return np.flatnonzero(used)


def refuse_gaps(where: str, table: Table, used: Indices | None) -> None:
    """Raise at the first gap or infinity in the `used` flattened columns; None means in any."""
    if table.rows.dtype.kind != "f":
        return
    columns = np.arange(table.rows[0].size) if used is None else used
    for start, block in flat_blocks(table.rows):
        is_finite = np.isfinite(block if used is None else block[:, used])
        if not is_finite.all():
            row, at = np.unravel_index(is_finite.argmin(), is_finite.shape)
            value = block[row, columns[at]]
            found = "a gap (NaN, a fill value or a masked value)" if np.isnan(value) else value
            place = f"row {start + row + 1}, {table.label(int(columns[at]))}"
            raise UserError(f"{where} holds {found} in {place}, counting from 1")
