"""What one cell of a text table is: a number, a gap or text.

pandas reads plain numbers. These rules find a table's layout, and respell what pandas does not
know or takes too loosely: with `thousands="."` it would read 2.5 as 25.
"""

import re

DECIMAL_MARKS = ".,"

_GAPS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "inf", "-inf", "-", "?"}
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_GROUP_MARKS = " \xa0\u202f'\u2019"  # spaces and apostrophes, as in 1 000 and 1'000
_MINUS_SIGN = "\u2212"

_PLAIN = {  # Fortran writes D for the exponent's E
    mark: re.compile(rf"[+-]?(\d+([{mark}]\d*)?|[{mark}]\d+)([ed][+-]?\d+)?")
    for mark in DECIMAL_MARKS
}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}{_GROUP_MARKS}]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}


def cell_value(cell: str, decimal: str) -> float | None:
    """The number in a cell, given the decimal mark; None if it holds none."""
    text = cell.strip().casefold().replace(_MINUS_SIGN, "-")
    if _PLAIN[decimal].fullmatch(text):
        return float(text.replace(",", ".").replace("d", "e"))
    if _GROUPED[decimal].fullmatch(text):
        return float(re.sub(rf"[^\d{decimal}-]", "", text).replace(",", "."))
    return _TRUTH_VALUES.get(text)


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark with which it is a number."""
    values = {mark: cell_value(cell, mark) for mark in DECIMAL_MARKS}
    return {mark: value for mark, value in values.items() if value is not None}


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return any(cell_value(cell, mark) is not None for mark in DECIMAL_MARKS)


def is_text(cell: str) -> bool:
    """Whether the cell is neither a number nor one of the usual spellings of a gap."""
    return not is_number(cell) and cell.strip().casefold() not in _GAPS


def filled(cells: list[str]) -> list[str]:
    """The cells that hold more than white space."""
    return [cell for cell in cells if cell.strip()]


def used_width(cells: list[str]) -> int:
    """The number of cells, not counting empty ones at the end."""
    width = len(cells)
    while width and not cells[width - 1].strip():
        width -= 1
    return width
