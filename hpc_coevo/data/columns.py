"""Naming columns, and choosing among them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hpc_coevo.arrays import Array
from hpc_coevo.errors import UserError
from hpc_coevo.messages import suggestion

NUMERIC_KINDS = "biuf"  # NumPy's booleans, integers and real numbers


class Table(NamedTuple):
    """Numbers with one row for each example. A gap is NaN."""

    rows: Array
    names: Sequence[str] = ()  # of the columns, if they have any
    places: Sequence[int] = ()  # of the columns in their source, if some may have been left out

    def label(self, column: int) -> str:
        """How a message speaks of a column of the flattened rows. It counts from 1."""
        if self.rows.ndim > 2:
            position = np.unravel_index(column, self.rows.shape[1:])
            return f"position ({', '.join(str(index + 1) for index in position)})"
        place = self.places[column] if self.places else column
        return column_label(place, self.names[column] if self.names else "")

    def with_columns(self, columns: list[int]) -> "Table":
        """The table with only these columns, which are in ascending order."""
        is_run = columns[-1] - columns[0] + 1 == len(columns)  # then no copy is needed
        rows = self.rows[:, columns[0] : columns[-1] + 1] if is_run else self.rows[:, columns]
        names = [self.names[column] for column in columns] if self.names else []
        places = [self.places[column] for column in columns] if self.places else columns
        return Table(rows, names, places)


def column_label(place: int, name: str) -> str:
    """Such as "column 2 (height)", for the column at `place`, from 0."""
    return f"column {place + 1} ({name.strip()})" if name.strip() else f"column {place + 1}"


def plain_name(name: object) -> str:
    """A name without letter case, extra spaces or the # of a commented header, for comparing."""
    text = " ".join(str(name).split()).casefold()
    return text.lstrip("# ") or text


def field_names(table: Any) -> list[str]:
    """The column names of a structured array or a data frame; none for a plain array."""
    fields = getattr(getattr(table, "dtype", None), "names", None)
    return [str(name) for name in fields or getattr(table, "columns", [])]


def places_of(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each wanted column is among `names`: as it is spelt, or else in any letter case."""
    if list(wanted) == list(names):
        return list(range(len(names)))
    alike: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        alike.setdefault(plain_name(name), []).append(at)
    found: dict[int, None] = {}  # a set that keeps its order
    for name in wanted:
        places = alike.get(plain_name(name), [])
        places = [at for at in places if names[at] == name] or places
        if len(places) != 1 or places[0] in found:
            count = "more than one" if len(places) > 1 else "no"
            raise UserError(f"the rows have {count} column {name!r}; the model needs one")
        found[places[0]] = None
    return list(found)


def columns_given(
    setting: str, where: str, names: Sequence[str], width: int, entries: Sequence[str | int]
) -> set[int]:
    """The columns, from 0, that a setting's `entries` give by name or by number from 1."""
    known = [plain_name(name) for name in names]
    columns = set()
    for entry in entries:
        if isinstance(entry, int):
            if not 1 <= entry <= width:
                raise UserError(f"{setting} has {entry}, but {where} has columns 1 to {width}")
            columns.add(entry - 1)
        elif plain_name(entry) in known:
            columns.update(at for at, name in enumerate(known) if name == plain_name(entry))
        else:
            hint = suggestion(entry, names) if names else "it has no names, so use numbers from 1"
            raise UserError(f"{setting}: {where} has no column {entry!r}; {hint}")
    return columns


def kept_columns(
    where: str, names: Sequence[str], width: int, ignore: Sequence[str | int]
) -> list[int]:
    """All columns, from 0, but those that `ignore` gives."""
    dropped = columns_given("data.ignore", where, names, width, ignore)
    if len(dropped) == width:
        raise UserError(f"data.ignore leaves no column of {where}")
    return [column for column in range(width) if column not in dropped]
