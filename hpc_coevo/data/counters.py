"""Columns that only number the rows, and a last row that only adds them up."""

import re

import numpy as np

from hpc_coevo.arrays import Array
from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.data.columns import Table, columns_given, plain_name
from hpc_coevo.errors import UserError

# What pandas, R and Arrow call a column of row labels that had no name.
_UNNAMED = re.compile(r"|unnamed: 0(\.\d+)*|row\.?names|\.\.\.1|level_0|__index_level_\d+__")
_COUNTER_NAME = re.compile(r"#|(row[ _.]?)?(id|idx|index|no\.?|nr\.?|num|number)|row|obs")
_SUMMARY_NAME = re.compile(r"((grand )?totals?|sum|mean|average):?")
_FEWEST_COUNTED_ROWS = 5  # fewer values than this often count up by chance
_TOTAL_TOLERANCE = 1e-4  # a total may have been rounded


def is_unnamed(name: str) -> bool:
    """Whether a column's name is empty, or is one that programs give to unnamed row labels."""
    return bool(_UNNAMED.fullmatch(plain_name(name)))


def _is_counter(table: Table, column: int) -> bool | None:
    """Whether a column only numbers the rows; None if the user has to say."""
    values = table.rows[:, column]
    name = plain_name(table.names[column]) if table.names else None
    is_first = table.places[column] == 0
    if name is not None and is_unnamed(name):
        if name and (values % 1 == 0).all():
            return True
        return True if is_first and (np.diff(np.sort(values)) == 1).all() else None
    if name is not None and _COUNTER_NAME.fullmatch(name) and (values % 1 == 0).all():
        steps = np.diff(np.sort(values))
        if (steps == 1).all():
            return True
        return None if (steps > 0).all() else False
    if is_first and len(values) >= _FEWEST_COUNTED_ROWS and values[0] in (0, 1):
        return None if (np.diff(values) == 1).all() else False
    return False


@np.errstate(invalid="ignore")
def without_counters(where: str, table: Table, settings: UserData) -> Table:
    """The table without the columns that surely number its rows. Raises for one that may."""
    if len(table.places) == 1 or table.rows.dtype.kind == "b":
        return table
    # Settings know columns by their place in the file, where some may have been left out.
    names = [""] * (max(table.places) + 1)
    for place, name in zip(table.places, table.names, strict=False):
        names[place] = name
    wanted = columns_given(
        "data.keep", where, names if table.names else [], len(names), settings.keep
    )
    kept = []
    for column, place in enumerate(table.places):
        is_counter = place not in wanted and _is_counter(table, column)
        if is_counter is None:
            unnamed = table.names and not table.names[column]
            doubt = "has no name" if unnamed else "may only number the rows"
            advice = f"add {place + 1} to data.ignore or, if it is data, to data.keep"
            raise UserError(f"{where}: {table.label(column)} {doubt}; {advice}")
        if not is_counter:
            kept.append(column)
    return table.with_columns(kept) if kept else table


def is_called_total(cells: list[str]) -> bool:
    """Whether a row has a label such as "Total"."""
    return any(_SUMMARY_NAME.fullmatch(plain_name(cell)) for cell in cells)


@np.errstate(all="ignore")
def _ends_in_sums(rows: Array) -> bool:
    return np.allclose(rows[:-1].sum(axis=0), rows[-1], rtol=_TOTAL_TOLERANCE, atol=0)


@np.errstate(all="ignore")
def ends_in_totals(rows: Array) -> bool:
    """Whether the last row is the sum of the others, and that is unlikely to be chance."""
    # One column settles it for nearly all tables, without a pass over the rest.
    if len(rows) < 4 or not _ends_in_sums(rows[:, :1]) or not _ends_in_sums(rows):
        return False
    # In a series that doubles, such as 1, 1, 2, 4, 8, each row is the sum of those above it.
    doubles = np.allclose(2 * rows[-3:-1], rows[-2:], rtol=_TOTAL_TOLERANCE, atol=0)
    return not doubles and bool((np.count_nonzero(rows[:-1], axis=0) > 2).any())
