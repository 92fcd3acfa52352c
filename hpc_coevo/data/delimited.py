"""Reading text tables with pandas. No row with a value is ever dropped silently.

pandas first reads the file as it is. It pads short rows and does not know line numbers, so if
anything looks irregular, the rows are checked one by one and handed to it again.
"""

import csv
import functools
import io
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hpc_coevo.arrays import Array
from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.data.cells import cell_value, filled
from hpc_coevo.data.columns import NUMERIC_KINDS, Table, column_label
from hpc_coevo.data.counters import ends_in_totals, is_called_total, without_counters
from hpc_coevo.data.layout import (
    SAMPLE_ROWS,
    Layout,
    find_layout,
    refuse_ambiguous_numbers,
    telling_decimal_mark,
)
from hpc_coevo.data.separators import SPACES, Row, find_separator, is_comment, split_lines
from hpc_coevo.messages import counted
from hpc_coevo.textfiles import BadFile, decompressor, not_text, open_text

_BLOCK_CELLS = 2**19  # handed to pandas at a time, when rows are checked one by one
_SCAN_BYTES = 2**18  # small enough to stay in the cache
_SAMPLE_CHARACTERS = 2**20  # a wide table shows its layout in fewer rows
_FEWEST_SAMPLE_ROWS = 30

_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_OLDER_PANDAS_OPTIONS: dict[str, Any] = {
    "float_precision": "round_trip",  # by default it can miss the nearest float
    "low_memory": False,  # by default it drops a surplus cell in the first row of each block
}
_OPTIONS = _OLDER_PANDAS_OPTIONS if _PANDAS_VERSION < (3, 1) else {}


def _parse(source: Any, separator: str, decimal: str, **options: Any) -> pd.DataFrame:
    """A frame with a numbered column for each cell of a row. Only an empty cell is NaN."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `_values` takes mixed columns
        frame: pd.DataFrame = pd.read_csv(
            source,
            sep=r"\s+" if separator == SPACES else separator,
            decimal=decimal,
            header=None,
            keep_default_na=False,
            na_values=[""],
            compression=None,
            **_OPTIONS,
            **options,
        )
    return frame


def _values(frame: pd.DataFrame, columns: Iterable[int], decimal: str) -> Array:
    """Some columns as (rows, columns) numbers, with NaN for whatever is no number."""

    def number(cell: Any) -> float | None:
        return cell_value(cell, decimal) if isinstance(cell, str) else cell_value(str(cell), ".")

    chosen = frame[list(columns)]
    if (chosen.dtypes == np.int64).all():
        return chosen.to_numpy()  # converting them would take half as long as reading them
    if all(dtype.kind in NUMERIC_KINDS for dtype in chosen.dtypes):
        return chosen.to_numpy(np.float64)
    values = np.empty(chosen.shape, order="F")
    for at, (_, column) in enumerate(chosen.items()):
        if column.dtype.kind in NUMERIC_KINDS:
            values[:, at] = column
        else:
            values[:, at] = [number(cell) for cell in column.tolist()]  # None becomes NaN
    return values


def _checked_cells(layout: Layout, row: Row) -> list[str]:
    """The row's kept cells, provided that it has the table's width."""
    cells = row.cells
    if len(cells) < layout.width or filled(cells[layout.width :]):
        cause = (
            f"it has {counted(len(cells), 'cell')}, and line {layout.first_line} has {layout.width}"
        )
        raise BadFile(layout.where, row.line, cause)
    for column in layout.blank:
        if filled(cells[column : column + 1]):
            cause = f"column {column + 1} holds {cells[column]!r}, and is empty above"
            raise BadFile(layout.where, row.line, cause)
    return [cells[column] for column in layout.kept]


def checked_values(layout: Layout, rows: Iterable[Row], decimal: str) -> Array:
    """The kept columns of the rows below the header, or the line and column of a fault."""
    data = (row for row in rows if row.line > layout.lines_above_data)
    blocks = []
    while block := list(itertools.islice(data, max(1, _BLOCK_CELLS // layout.width))):
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_ALL)
        writer.writerows(_checked_cells(layout, row) for row in block)
        text.seek(0)
        frame = _parse(text, ",", decimal, skip_blank_lines=False)
        values = _values(frame, range(len(layout.kept)), decimal)
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise _bad_cell(layout, block[row], layout.kept[column])
        blocks.append(values)
    return np.concatenate(blocks)


def _bad_cell(layout: Layout, row: Row, column: int) -> BadFile:
    cell = row.cells[column]
    label = column_label(column, layout.names[column] if layout.names else "")
    found = f"holds {cell[:40]!r}, not a number" if cell.strip() else "is empty"
    advice = "correct it, or leave the column out with data.ignore"
    return BadFile(layout.where, row.line, f"{label} {found}; {advice}")


def finished_table(
    layout: Layout,
    values: Array,
    last_cells: list[str],
    last_line: Callable[[], int],
    settings: UserData,
) -> Table:
    """The values with their names, and without row counters or a last row of totals.

    `last_cells` are those of the last row. Finding its line is slow, and only a message needs it.
    """
    names = [layout.names[column] for column in layout.kept] if layout.names else []
    values = values[:-1] if settings.totals else values
    table = without_counters(layout.where, Table(values, names, layout.kept), settings)
    if settings.totals is None and (is_called_total(last_cells) or ends_in_totals(table.rows)):
        cause = "this row is the total, or another summary, of the rows above it"
        advice = "set data.totals to true to leave it out, or to false if it is data"
        raise BadFile(layout.where, last_line(), f"{cause}; {advice}")
    return table


class _TextFile:
    """A text table whose separator and layout have been found."""

    def __init__(self, path: Path, settings: UserData) -> None:
        self.path = path
        self._refuse_binary()
        self.first_lines = self._first_lines()
        where = str(path)
        self.separator = settings.separator or find_separator(
            where, self.first_lines, settings.decimal
        )
        last_line = len(self.first_lines)
        self.sample = list(itertools.takewhile(lambda row: row.line <= last_line, self.rows()))
        self.layout = find_layout(where, self.sample, settings, self.separator, self.first_lines)

    def _refuse_binary(self) -> None:
        """pandas would end a cell at a zero byte, and say nothing."""
        with open_text(self.path) as file:
            while block := file.buffer.read(_SCAN_BYTES):
                if b"\0" in block:
                    raise not_text(self.path)

    def _first_lines(self) -> list[str]:
        lines, rows, characters = [], 0, 0
        with open_text(self.path) as file:
            for line in file:
                lines.append(line)
                if line.strip(" ,;|\t\r\n") and not is_comment(line):
                    rows += 1
                    characters += len(line)
                is_wide = characters > _SAMPLE_CHARACTERS
                if rows >= (_FEWEST_SAMPLE_ROWS if is_wide else SAMPLE_ROWS):
                    break
        return lines

    def rows(self) -> Iterator[Row]:
        with open_text(self.path) as file:
            yield from split_lines(str(self.path), file, self.separator)

    def last_row(self) -> Row:
        return max(self.rows(), key=lambda row: row.line)

    def _parsed(self, decimal: str) -> pd.DataFrame:
        above = self.first_lines[: self.layout.lines_above_data]
        # pandas reads a file that it opens itself on several cores. It counts the lines to skip
        # as we do only if they end in line feeds and their quotation marks pair up.
        counts_alike = all(line.endswith("\n") and line.count('"') % 2 == 0 for line in above)
        # Skipping spaces slows pandas by a third, so it is asked for only where there are some.
        padded = any(f"{self.separator} " in line for line in self.first_lines[len(above) :])
        parse = functools.partial(
            _parse, separator=self.separator, decimal=decimal, skipinitialspace=padded
        )
        if counts_alike and not decompressor(self.path):
            return parse(self.path, skiprows=len(above))
        with open_text(self.path) as file:
            for _ in above:
                file.readline()
            return parse(file)

    def regular_frame(self, decimal: str) -> pd.DataFrame | None:
        """The data as pandas reads it; None unless each line is surely one whole row."""
        try:
            frame = self._parsed(decimal)
        except (pd.errors.ParserError, pd.errors.EmptyDataError, OverflowError):
            return None
        layout = self.layout
        if frame.shape[1] < layout.width:
            return None
        if frame[layout.width - 1].hasnans:
            frame = frame.dropna(how="all")
        unused = [at for at in range(frame.shape[1]) if at >= layout.width or at in layout.blank]
        if frame[layout.width - 1].hasnans or frame[unused].notna().any(axis=None):
            return None
        for column, dtype in frame.dtypes.items():
            # A stray quotation mark joins lines into one cell. A comment is no row.
            is_text = dtype.kind not in NUMERIC_KINDS
            if is_text and frame[column].astype(str).str.contains(r"[\r\n]|^##?(?: |$)").any():
                return None
        return frame


def read_delimited(path: Path, settings: UserData) -> Table:
    """The numbers of a text table, which may be compressed."""
    file = _TextFile(path, settings)
    layout = file.layout
    decimal = settings.decimal or telling_decimal_mark(layout, file.sample, file.separator)
    frame = file.regular_frame(decimal or ".")
    all_whole = frame is not None and all(kind.kind in "biu" for kind in frame.dtypes[layout.kept])
    if decimal is None and not all_whole:
        decimal = telling_decimal_mark(layout, file.rows(), file.separator)
        if decimal is None:
            refuse_ambiguous_numbers(layout, file.rows())
        elif decimal == ",":
            frame = file.regular_frame(decimal)
    decimal = decimal or "."
    if frame is not None:
        values = _values(frame, layout.kept, decimal)
        if np.isfinite(values).all():
            last_cells = [str(cell) for cell in frame.iloc[-1]]
            return finished_table(
                layout, values, last_cells, lambda: file.last_row().line, settings
            )
    values = checked_values(layout, file.rows(), decimal)
    last = file.last_row()
    return finished_table(layout, values, last.cells, lambda: last.line, settings)
