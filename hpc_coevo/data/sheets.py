"""Reading a sheet of an Excel workbook, by the rules for text tables."""

import warnings
from typing import Any

from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.config.inputs import Input
from hpc_coevo.data.cells import filled, is_number
from hpc_coevo.data.columns import Table
from hpc_coevo.data.delimited import checked_values, finished_table
from hpc_coevo.data.layout import (
    SAMPLE_ROWS,
    find_layout,
    refuse_ambiguous_numbers,
    telling_decimal_mark,
)
from hpc_coevo.data.members import chosen_member, optional_library
from hpc_coevo.data.separators import Row
from hpc_coevo.errors import UserError

_SEPARATOR = "\t"  # the cells are split already; as between tabs, either decimal mark may be meant


def _holds_numbers(sheet: Any) -> bool:
    return any(cell is not None and is_number(str(cell)) for row in sheet.values for cell in row)


def _sheet_cells(source: Input) -> list[tuple[Any, ...]]:
    """The values of the sheet that follows the colon, or of the only one with numbers."""
    openpyxl = optional_library("openpyxl", source)
    # Given a path, openpyxl would refuse an unknown suffix.
    with source.unchanged_path().open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about styles that it does not know
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some programs state too small a size
        sheets = {sheet.title: sheet for sheet in workbook.worksheets if _holds_numbers(sheet)}
        if not sheets:
            raise UserError(f"{source.path} holds no numbers")
        return list(sheets[chosen_member(source, list(sheets), "sheet")].values)


def _as_text(cells: list[tuple[Any, ...]], decimal: str | None) -> list[Row]:
    """The rows that hold anything. Without a decimal mark, only the cells of text."""

    def spelt(cell: Any) -> str:
        if isinstance(cell, float):
            return repr(cell).replace(".", decimal) if decimal else ""
        return "" if cell is None else str(cell)

    width = max(map(len, cells))
    rows = (
        Row(line, [*map(spelt, row), *[""] * (width - len(row))])
        for line, row in enumerate(cells, 1)
    )
    return [row for row in rows if filled(row.cells)]


def read_sheet(source: Input, settings: UserData) -> Table:
    """The numbers of a sheet. A formula gives the value that was saved with it."""
    cells = _sheet_cells(source)
    rows = _as_text(cells, ".")
    layout = find_layout(source.text, rows[:SAMPLE_ROWS], settings, _SEPARATOR, lines=[])
    decimal: str | None = settings.decimal
    if decimal is None:
        # Only numbers that were typed as text have a decimal mark.
        typed = _as_text(cells, None)
        decimal = telling_decimal_mark(layout, typed, _SEPARATOR)
        if decimal is None:
            refuse_ambiguous_numbers(layout, typed)
    if decimal == ",":
        rows = _as_text(cells, decimal)
    values = checked_values(layout, rows, decimal or ".")
    return finished_table(layout, values, rows[-1].cells, lambda: rows[-1].line, settings)
