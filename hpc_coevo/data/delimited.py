"""Reading CSV as people and spreadsheets save it. No row is ever dropped silently."""

import array
import contextlib
import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hpc_coevo.arrays import Doubles
from hpc_coevo.data.columns import column_label, kept_columns, plain_name
from hpc_coevo.data.numerals import parse_number, readings
from hpc_coevo.errors import UserError

Row = tuple[int, list[str]]  # a line's number and its cells
_SAMPLE = 200  # rows that decide the layout
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "inf", "-inf", "-", "?"}


def _is_text(cell: str) -> bool:
    return not readings(cell) and cell.strip().casefold() not in _MISSING


class _File:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._lines() as lines:
            sample = list(itertools.islice(filter(str.strip, lines), _SAMPLE))
        if any("\0" in line for line in sample):
            raise UserError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
        bare = [re.sub('"[^"]*"', "", line).strip("\r\n") for line in sample]
        common = (mark for mark in "\t;|," if 2 * sum(mark in line for line in bare) > len(bare))
        self.separator = next(common, " ")

    @contextlib.contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as file:
                yield file
        except UnicodeDecodeError:
            raise UserError(f"{self.path} is not UTF-8 text; save it as CSV UTF-8") from None
        except csv.Error as error:
            raise UserError(f"{self.path} is not a valid table: {error}") from None

    def rows(self, after: int = 0) -> Iterator[Row]:
        with self._lines() as lines:
            if self.separator == " ":
                lines = map(str.strip, lines)
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
            for cells in reader:
                if reader.line_num > after and any(map(str.strip, cells)):
                    yield reader.line_num, cells

    def error(self, line: int, cause: str) -> UserError:
        return UserError(f"{self.path}, line {line}: {cause}")


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _without_title(sample: list[Row]) -> list[Row]:
    """Drop the short lines of text above the table."""
    usual = Counter(_filled(cells) for _, cells in reversed(sample)).most_common(1)[0][0]
    for at, (_, cells) in enumerate(sample):
        words = [cell for cell in cells if cell.strip()]
        # A header may lack the name of an index column.
        if len(words) >= min(usual, max(usual - 1, 2)) and all(map(_is_text, words)):
            if (
                len(words) >= usual
                or at + 1 == len(sample)
                or any(map(readings, sample[at + 1][1]))
            ):
                return sample[at:]
        elif len(words) >= usual or not _is_text(words[0]):
            break
    titles = itertools.takewhile(
        lambda row: _filled(row[1]) < usual and not any(map(readings, row[1])), sample
    )
    return sample[len(list(titles)) :]


def _could_label(table: list[Row]) -> bool:
    """Whether the first row's numbers count the columns, or are a scale far from the values."""
    columns = [
        [next(iter(values.values())) for cell in column if (values := readings(cell))]
        for column in zip(*(cells for _, cells in table[:20]), strict=False)
        if readings(column[0])
    ]
    first = [column[0] for column in columns]
    if len(first) > 2 and first[0] in (0, 1) and set(np.diff(first)) == {1}:
        return True
    ordered = len(first) > 1 and len(set(np.sign(np.diff(first)))) == 1 and first[0] != first[1]
    return ordered and all(
        len(rest) > 1 and abs(top - np.mean(rest)) > 3 * np.ptp(rest) for top, *rest in columns
    )


def _has_header(file: _File, table: list[Row], ignore: Sequence[str | int]) -> bool:
    line, first = table[0]
    cells = [cell.strip() for cell in first if cell.strip()]
    named = {plain_name(entry) for entry in ignore if isinstance(entry, str)}
    if all(map(_is_text, cells)) or named & set(map(plain_name, cells)):
        return True
    below = table[1][1] if len(table) > 1 else []
    text_above_number = any(_is_text(a) and readings(b) for a, b in zip(first, below, strict=False))
    if text_above_number or _could_label(table):
        shown = file.separator.join(first[:6])
        cause = f"{shown!r} could be column names or data; set data.header to true or false"
        raise file.error(line, cause)
    return False


def _decimal_mark(file: _File, start: int, kept: list[int]) -> str:
    doubt = None
    for line, cells in file.rows(start):
        chosen = [cells[column] for column in kept if column < len(cells)]
        joined = "".join(chosen)
        for cell in chosen if "." in joined or "," in joined else ():
            values = readings(cell)
            if len(values) == 1:
                return next(iter(values))
            if len(set(values.values())) == 2 and not doubt:
                if file.separator not in ";\t" and "." in cell:
                    return "."
                both = f"{cell} could be {values['.']:g} or {values[',']:g}"
                doubt = file.error(line, f'{both}; set data.decimal to "." or ","')
    if doubt:
        raise doubt
    return "."


def _numbers(cells: list[str], decimal: str) -> list[float | None]:
    joined = "".join(cells)
    if "_" not in joined and (decimal == "." or "." not in joined):
        with contextlib.suppress(ValueError):
            plain = cells if decimal == "." else [cell.replace(",", ".") for cell in cells]
            values = list(map(float, plain))
            if math.isfinite(sum(values)):
                return list(values)
    return [parse_number(cell, decimal) for cell in cells]


def _ends_in_totals(rows: Doubles) -> bool:
    telling = len(rows) > 3 and (np.count_nonzero(rows[:-1], axis=0) > 2).any()
    return bool(telling and np.allclose(rows[:-1].sum(axis=0), rows[-1], rtol=1e-4, atol=0))


def read_delimited(
    path: Path, ignore: Sequence[str | int], header: bool | None, decimal: str | None
) -> tuple[Doubles, list[str]]:
    """The kept columns, and their names if they have any."""
    file = _File(path)
    table = list(itertools.islice(file.rows(), _SAMPLE))
    if not table:
        raise UserError(f"{path} is empty")
    table = _without_title(table)
    header = _has_header(file, table, ignore) if header is None else header
    start, first = table[0]
    width = len(first)
    names, start = (first, start) if header else ([], start - 1)
    # A separator at the start or end of every line makes a column that holds nothing.
    blank = {c for c in range(width) if not any(_filled(cells[c : c + 1]) for _, cells in table)}
    kept = [c for c in kept_columns(str(path), names, width, ignore) if c not in blank]
    for column in kept:
        if names and not names[column].strip():
            cause = f"column {column + 1} has no name; name it, or add {column + 1} to data.ignore"
            raise file.error(start, cause)
    decimal = decimal or _decimal_mark(file, start, kept)
    values, needed = array.array("d"), max(set(range(width)) - blank) + 1
    for line, cells in file.rows(start):
        surplus = cells[width:] + [cells[column] for column in blank if column < len(cells)]
        if len(cells) < needed or _filled(surplus):
            raise file.error(
                line, f"it has {len(cells)} cells, and line {table[0][0]} has {needed}"
            )
        numbers = _numbers([cells[column] for column in kept], decimal)
        if None in numbers:
            column = kept[numbers.index(None)]
            found = (
                f"holds {cells[column]!r}, not a number" if cells[column].strip() else "is empty"
            )
            advice = "correct it, or leave the column out with data.ignore"
            raise file.error(line, f"{column_label(names, column)} {found}; {advice}")
        values.extend(numbers)  # type: ignore[arg-type]
    rows = np.frombuffer(values).reshape(-1, max(len(kept), 1))
    if _ends_in_totals(rows):
        raise file.error(line, "this row is the total of the rows above it; remove it")
    return rows, [names[column].strip() for column in kept] if names else []
