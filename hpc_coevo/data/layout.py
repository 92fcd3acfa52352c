"""The layout of a text table or a sheet, as its first rows show it."""

from collections.abc import Iterable
from dataclasses import dataclass

from hpc_coevo.config.autoencoders import UserData
from hpc_coevo.data.cells import filled, is_text, readings, used_width
from hpc_coevo.data.columns import kept_columns
from hpc_coevo.data.counters import is_unnamed
from hpc_coevo.data.headers import has_header, usual_count, without_titles
from hpc_coevo.data.separators import SPACES, Row, is_comment, split_lines
from hpc_coevo.errors import UserError
from hpc_coevo.textfiles import BadFile

SAMPLE_ROWS = 200  # that decide the layout


@dataclass(frozen=True)
class Layout:
    """Where the table is in a text file, and which of its columns are read."""

    where: str  # the file, for messages
    first_line: int  # of the table: its header, if it has one
    lines_above_data: int
    names: list[str]  # of all columns; empty without a header
    width: int  # up to the last column that holds anything
    blank: list[int]  # columns that hold nothing, as after a separator at the start of each line
    kept: list[int]


def _header_in_comment(where: str, lines: list[str], separator: str, first: Row) -> list[Row]:
    """The comment just above the table, if it has a name for each column, as `savetxt`'s does."""
    above = [(n, line) for n, line in enumerate(lines[: first.line - 1], 1) if line.strip()]
    if not above or not is_comment(above[-1][1]) or all(map(is_text, filled(first.cells))):
        return []
    number, comment = above[-1]
    for row in split_lines(where, [comment.strip().lstrip("#")], separator, strict=False):
        if len(row.cells) == used_width(first.cells) and all(map(is_text, row.cells)):
            return [Row(number, row.cells)]
    return []


def _are_row_labels(rows: list[Row]) -> bool:
    """Whether the first column is all text, or all whole numbers that differ."""
    cells = [row.cells[0].strip() for row in rows]
    are_distinct_numbers = all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)
    return are_distinct_numbers or all(map(is_text, cells))


def _with_full_header(rows: list[Row], spaced: bool) -> list[Row]:
    """Mend a first row of text that is one cell short: R writes no name above the row labels."""
    first, data = rows[0], rows[1:]
    if not data or not all(map(is_text, first.cells)) or len(first.cells) + 1 != usual_count(data):
        return rows
    if _are_row_labels(data):
        return [Row(first.line, ["", *first.cells]), *data]
    return data if spaced else rows  # between spaces, it is the words of a title


def find_layout(
    where: str, rows: list[Row], settings: UserData, separator: str, lines: list[str]
) -> Layout:
    """The layout that a table's first `rows` show. `lines` are their text, with the comments."""
    if not rows:
        raise UserError(f"{where} is empty")
    spaced = separator == SPACES
    rows = _with_full_header(without_titles(rows, spaced), spaced)
    if settings.header is not False:
        rows = _header_in_comment(where, lines, separator, rows[0]) + rows
    header = settings.header
    if header is None:
        header = has_header(where, rows, [*settings.ignore, *settings.keep])
    first, data = rows[0], rows[1:] if header else rows
    if not data:
        raise BadFile(where, first.line, "there is no row of numbers below this one")
    names = [cell.strip() for cell in first.cells] if header else []

    columns = range(len(first.cells))
    blank = [at for at in columns if not any(filled(row.cells[at : at + 1]) for row in rows)]
    kept = [
        at for at in kept_columns(where, names, len(columns), settings.ignore) if at not in blank
    ]
    if names and is_unnamed(names[0]) and all(is_text(row.cells[0]) for row in data):
        kept = [at for at in kept if at != 0]  # row labels
    if not kept:
        raise UserError(f"no column of numbers is left in {where}")
    width = 1 + max(set(columns) - set(blank))
    lines_above_data = first.line if header else first.line - 1
    return Layout(where, first.line, lines_above_data, names, width, blank, kept)


def telling_decimal_mark(layout: Layout, rows: Iterable[Row], separator: str) -> str | None:
    """The decimal mark of the first cell that shows it; None if no cell does."""
    for row in rows:
        for cell in _cells_with_marks(layout, row):
            values = readings(cell)
            if len(values) == 1:
                return next(iter(values))
            # Where commas mark decimals, tables are saved with semicolons or tabs.
            if values and "." in cell and separator not in ";\t":
                return "."
    return None


def refuse_ambiguous_numbers(layout: Layout, rows: Iterable[Row]) -> None:
    """Ask for the decimal mark if any cell's value depends on it."""
    for row in rows:
        for cell in _cells_with_marks(layout, row):
            values = readings(cell)
            if len(set(values.values())) == 2:
                both = f"{cell} could be {values['.']:g} or {values[',']:g}"
                raise BadFile(layout.where, row.line, f'{both}; set data.decimal to "." or ","')


def _cells_with_marks(layout: Layout, row: Row) -> list[str]:
    if row.line <= layout.lines_above_data:
        return []
    cells = (row.cells[at] for at in layout.kept if at < len(row.cells))
    return [cell for cell in cells if "." in cell or "," in cell]
