"""Naming columns, and leaving some out."""

from collections.abc import Sequence
from typing import Any

from hpc_coevo.errors import UserError, suggestion


def plain_name(name: object) -> str:
    return " ".join(str(name).split()).casefold()


def fields_of(table: Any) -> list[Any]:
    """The columns of a structured array or a data frame; none for a plain array."""
    fields = getattr(getattr(table, "dtype", None), "names", None)
    return list(fields or getattr(table, "columns", []))


def places_of(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each wanted column is among `names`. Columns of one name are taken in order."""
    places: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        places.setdefault(plain_name(name), []).append(at)
    found = []
    for name in wanted:
        if not places.get(plain_name(name)):
            raise UserError(f"the rows have no column {name!r}, which the model was trained on")
        found.append(places[plain_name(name)].pop(0))
    return found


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
