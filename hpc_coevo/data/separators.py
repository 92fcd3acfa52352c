"""Which mark separates a text table's cells, and its lines split at that mark."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hpc_coevo.data.cells import filled, is_number, is_text, used_width
from hpc_coevo.textfiles import BadFile

SPACES = " "  # as a separator: any run of spaces and tabs
_MARKS = "\t;|,"  # of two that fit equally, the earlier is the less likely to be inside a cell
_JUDGED_ROWS = 60  # leaves enough rows of numbers below a long title
_COMMENT = re.compile(r"\s*##?( |\s*$)")  # not #N/A, #ff0000, or a column that is called #


class Row(NamedTuple):
    """The cells of one row of a text table, and its line in the file."""

    line: int
    cells: list[str]


def is_comment(line: str) -> bool:
    """Whether the line is a comment, such as NumPy's `savetxt` writes."""
    return bool(_COMMENT.match(line))


def split_lines(
    where: str, lines: Iterable[str], separator: str, strict: bool = True
) -> Iterator[Row]:
    """The rows that hold anything, without comments. `strict` refuses a stray quotation mark."""
    content = ("" if is_comment(line) else line for line in lines)
    if separator == SPACES:
        content = (line.replace("\t", " ").strip() for line in content)
    reader = csv.reader(content, delimiter=separator, skipinitialspace=True, strict=strict)
    last_line = 0
    try:
        for cells in reader:
            last_line = reader.line_num
            if any(map(str.strip, cells)):
                yield Row(last_line, cells)
    except csv.Error as error:
        cause = f"the quotation marks from here on do not pair up ({error})"
        raise BadFile(where, last_line + 1, cause) from None


class _Fit(NamedTuple):
    """How well a separator explains the first lines. The greater is the better."""

    has_header: bool  # a line of text with a name for each column stands above the numbers
    digits: int  # that end up in numbers, in the rows of the usual width
    width: int


def _fit(where: str, lines: list[str], separator: str) -> _Fit:
    split = split_lines(where, lines, separator, strict=False)
    try:
        rows = [row.cells for row in itertools.islice(split, _JUDGED_ROWS)]
    except BadFile:  # under the wrong separator, a wide row is one cell that is too long
        rows = []
    numeric = [cells for cells in rows if any(map(is_number, cells))]
    if not numeric:
        return _Fit(False, 0, 0)
    width = Counter(map(used_width, reversed(numeric))).most_common(1)[0][0]
    usual = (cell for cells in numeric if used_width(cells) == width for cell in cells)
    digits = sum(max(1, sum(map(str.isdigit, cell))) for cell in usual if is_number(cell))
    has_header = width > 1 and any(
        used_width(cells) == width and all(map(is_text, filled(cells)))
        for cells in rows[: rows.index(numeric[0])]
    )
    return _Fit(has_header, digits, width)


def _in_most(pattern: str, lines: list[str]) -> bool:
    return 2 * sum(bool(re.search(pattern, line)) for line in lines) > len(lines)


def find_separator(where: str, lines: list[str], decimal: str | None) -> str:
    """The separator under which most of the first `lines` of a file are numbers.

    `decimal` is the decimal mark if the user gave it. Raises if commas could be either.
    """
    unquoted = [
        re.sub('"[^"]*"', "x", line) for line in lines if line.strip() and not is_comment(line)
    ]
    # Titles say nothing of the separator, and above a short table they could outvote it.
    body = [line for line in unquoted if re.search(r"\d", line)] or unquoted
    marks = [mark for mark in _MARKS if _in_most(re.escape(mark), body)]
    if not marks:
        return SPACES
    fits = {mark: _fit(where, lines, mark) for mark in marks}
    best = max(marks, key=lambda mark: (fits[mark].has_header, fits[mark].digits))
    if fits[best].has_header or _in_most(r"[;|,] +\S| [;|,]", body):
        return best
    spaced = _fit(where, lines, SPACES)
    if best != ",":
        # Tabs may only line up columns. A number in a title must not tip the balance.
        return SPACES if spaced.width > 1 and spaced.digits > 1.5 * fits[best].digits else best
    if spaced.width > 1 and spaced.digits > fits[best].digits:
        return SPACES
    if spaced.digits < fits[best].digits or not spaced.digits:
        return best
    return _commas_or_spaces(where, lines, spaced, decimal)


def _commas_or_spaces(where: str, lines: list[str], spaced: _Fit, decimal: str | None) -> str:
    """The separator of lines such as "1,5 200,5", which are numbers both ways."""
    if decimal:
        return SPACES if decimal == "," else ","
    if spaced.has_header:
        return SPACES
    content = [line for line in lines if not is_comment(line)]
    has_single_name = any(is_text(line) and "," not in line for line in content)
    # Whole numbers are not written as 05 or -0.
    has_fractions = any(re.search(r",0\d|-0,", line) for line in content)
    if spaced.width == 1 and not has_single_name and not has_fractions:
        return ","  # two columns of whole numbers
    for number, line in enumerate(lines, 1):
        if re.search(r"\d,\d", line) and not is_comment(line):
            cause = f"the commas of {line.strip()[:40]!r} could separate cells or mark decimals"
            raise BadFile(where, number, f'{cause}; set data.decimal to "." or ","')
    return ","
