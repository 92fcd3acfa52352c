"""Naming columns, and choosing among them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array
from hpc_coevo.errors import UserError, suggestion


def plain_name(name: object) -> str:
    return " ".join(str(name).split()).casefold()


def fields_of(table: Any) -> list[Any]:
    """The columns of a structured array or a data frame; none for a plain array."""
    fields = getattr(getattr(table, "dtype", None), "names", None)
    return list(fields or getattr(table, "columns", []))


def places_of(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each wanted column is among `names`: as it is spelt, or else in any letter case."""
    if list(wanted) == list(names):
        return list(range(len(names)))
    alike: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        alike.setdefault(plain_name(name), []).append(at)
    found: dict[int, None] = {}
    for name in wanted:
        places = alike.get(plain_name(name), [])
        places = [at for at in places if names[at] == name] or places
        if len(places) != 1 or places[0] in found:
            count = "more than one" if len(places) > 1 else "no"
            raise UserError(f"the rows have {count} column {name!r}; the model needs one")
        found[places[0]] = None
    return list(found)


def stacked_columns(where: str, table: Any, places: Sequence[int], advice: str = "") -> Array:
    """Some columns of a structured array or a data frame. Their names may repeat."""
    fields = fields_of(table)
    framed = hasattr(table, "iloc")
    columns = [np.asarray(table.iloc[:, at] if framed else table[fields[at]]) for at in places]
    for at, column in zip(places, columns, strict=True):
        if column.dtype.kind not in "biuf":
            label = column_label(list(map(str, fields)), at)
            raise UserError(f"{where}: {label} is not numeric{advice}")
    return np.column_stack(columns)


def column_label(names: Sequence[str], column: int) -> str:
    name = names[column].strip() if names else ""
    return f"column {column + 1}" + (f" ({name})" if name else "")


def kept_columns(
    where: str, names: Sequence[str], width: int, ignore: Sequence[str | int]
) -> list[int]:
    """All columns but those that `ignore` gives by name or by number, from 1."""
    known, dropped = [plain_name(name) for name in names], set()
    for entry in ignore:
        if isinstance(entry, int):
            if not 1 <= entry <= width:
                raise UserError(f"data.ignore has {entry}, but {where} has columns 1 to {width}")
            dropped.add(entry - 1)
        elif plain_name(entry) in known:
            dropped.update(at for at, name in enumerate(known) if name == plain_name(entry))
        else:
            hint = suggestion(entry, names) if names else "it has no names, so use numbers from 1"
            raise UserError(f"data.ignore: {where} has no column {entry!r}; {hint}")
    if len(dropped) == width:
        raise UserError(f"data.ignore leaves no column of {where}")
    return [column for column in range(width) if column not in dropped]
