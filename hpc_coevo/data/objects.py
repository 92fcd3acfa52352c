"""Numbers from what Python hands over: arrays, masked arrays, data frames and xarray's arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array
from hpc_coevo.cf_attributes import LIMITS, PACKING
from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.data.columns import NUMERIC_KINDS, Table, column_label, field_names, kept_columns
from hpc_coevo.data.conventions import unpacked
from hpc_coevo.data.counters import is_unnamed, without_counters
from hpc_coevo.errors import UserError


def plain_array(where: str, value: Any) -> Array:
    """An array-like value's numbers, with NaN for what is masked or what its `attrs` call fill."""
    array = np.asanyarray(value)
    if np.ma.is_masked(array) and array.dtype.kind in NUMERIC_KINDS:
        array = np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan)
    attributes = getattr(value, "attrs", None)
    if not isinstance(attributes, Mapping):
        return np.asarray(array)
    # xarray unpacks what it opens, but leaves the limits behind in their stored units.
    if any(name in getattr(value, "encoding", ()) for name in PACKING):
        attributes = {name: entry for name, entry in attributes.items() if name not in LIMITS}
    return unpacked(where, np.asarray(array), attributes)


def _column(table: Any, place: int) -> Array:
    if not hasattr(table, "iloc"):
        return plain_array("", table[field_names(table)[place]])
    column = table.iloc[:, place]
    if column.dtype.kind in NUMERIC_KINDS and column.hasnans:  # pandas has its own kind of gap
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    return np.asarray(column)


def stacked_columns(where: str, table: Any, places: Sequence[int], advice: str = "") -> Array:
    """Some columns of a structured array or a data frame, as (rows, columns) numbers."""
    columns = [_column(table, place) for place in places]
    for place, column in zip(places, columns, strict=True):
        if column.dtype.kind not in NUMERIC_KINDS:
            label = column_label(place, field_names(table)[place])
            raise UserError(f"{where}: {label} is not numeric{advice}")
    return np.column_stack(columns)


def table_of(where: str, value: Any, settings: UserData) -> Table:
    """The numbers of an array or a data frame, without the columns that are to be left out."""
    if names := field_names(value):
        if np.ndim(value) > 1 and not hasattr(value, "iloc"):
            raise UserError(f"{where} has the fields {', '.join(names)} in each cell, not a number")
        kept = kept_columns(where, names, len(names), settings.ignore)
        has_row_labels = is_unnamed(names[0]) and _column(value, 0).dtype.kind not in NUMERIC_KINDS
        if has_row_labels and kept[0] == 0 and len(kept) > 1:
            kept = kept[1:]
        rows = stacked_columns(where, value, kept, "; leave it out with data.ignore")
        if rows.shape[1] != len(kept):  # a field holds several values, which have no names
            return Table(rows)
        table = Table(rows, [names[place] for place in kept], kept)
        return without_counters(where, table, settings)
    rows = plain_array(where, value)
    if not settings.ignore:
        return Table(rows)
    if rows.ndim != 2:
        raise UserError(f"data.ignore needs a table of rows, and {where} has shape {rows.shape}")
    return Table(rows).with_columns(kept_columns(where, [], rows.shape[1], settings.ignore))
