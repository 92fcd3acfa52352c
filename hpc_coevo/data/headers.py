"""Where a text table begins below its titles, and whether its first row names the columns."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hpc_coevo.arrays import Doubles
from hpc_coevo.data.cells import filled, is_number, is_text, readings, used_width
from hpc_coevo.data.columns import plain_name
from hpc_coevo.data.separators import Row
from hpc_coevo.textfiles import BadFile

_COMPARED_ROWS = 20  # that a first row of numbers is compared with
_FIRST_YEAR = 1800
_LAST_YEAR = 2200
_LARGE = 100  # as wavelengths are, and ratings are not
_SORTED_BY_DESIGN = 8  # so many values are in order by chance once in 20,000 rows
_FAR = 3  # a label lies more than so many ranges of its column from the column's mean


def usual_count(rows: Sequence[Row]) -> int:
    """How many cells are filled in most rows; of equally common counts, the later one.

    >>> usual_count([Row(1, ["Rainfall", ""]), Row(2, ["1", "2"]), Row(3, ["3", "4"])])
    2
    """
    return Counter(len(filled(row.cells)) for row in reversed(rows)).most_common(1)[0][0]


def without_titles(rows: list[Row], spaced: bool) -> list[Row]:
    """The rows from the header on or, if there is none, from the first row of data.

    If cells are `spaced`, each word of a title is a cell, so it can be wider than the table.

    >>> rows = [Row(1, ["Rainfall"]), Row(2, ["may", "june"]), Row(3, ["1", "2"])]
    >>> without_titles(rows, spaced=False)[0]
    Row(line=2, cells=['may', 'june'])
    """
    usual = usual_count(rows)
    least = min(usual, max(usual - 1, 2))  # a header may lack the name of the row labels
    for at, row in enumerate(rows):
        words = filled(row.cells)
        above_numbers = at + 1 == len(rows) or any(map(is_number, rows[at + 1].cells))
        if spaced and is_text(words[0]) and _is_prose(words):
            below = filled(rows[at + 1].cells) if at + 1 < len(rows) else []
            above_names = len(set(below)) == usual > 1 and all(map(is_text, below))
            if len(words) > usual or above_names:
                continue
        has_empty_corner = not row.cells[0].strip() and used_width(row.cells) == usual
        if (len(words) >= least or has_empty_corner) and all(map(is_text, words)):
            if len(words) >= usual or above_numbers:
                return rows[at:]
        elif len(words) >= usual or not is_text(words[0]):
            break
    # There is no row of names, so a short line with a number may be damaged data.
    for at, row in enumerate(rows):
        words = filled(row.cells)
        is_short_text = len(words) < usual and not any(map(is_number, words))
        if not is_short_text and not (spaced and len(words) != usual and _is_prose(words)):
            return rows[at:]
    return rows


def _is_prose(words: list[str]) -> bool:
    """Whether the words are mostly text, or begin as "Date: 2024" does.

    >>> _is_prose(["Rain", "in", "2024"]), _is_prose(["Oslo", "3", "4"])
    (True, False)
    """
    return 2 * sum(map(is_text, words)) > len(words) or words[0].endswith(":")


def _value(cell: str) -> float:
    return next(iter(readings(cell).values()), np.nan)


def _is_in_order(values: Doubles) -> bool:
    steps = np.diff(values)
    return len(steps) > 0 and bool((steps > 0).all() or (steps < 0).all())


def _is_scale(values: Doubles) -> bool:
    """Whether the values are in order, and are years, evenly spaced or very many.

    >>> [_is_scale(np.array(row)) for row in ([1990, 2005], [400, 450, 500], [1, 3, 5])]
    [True, True, False]
    """
    if not _is_in_order(values):
        return False
    are_years = ((values >= _FIRST_YEAR) & (values <= _LAST_YEAR) & (values % 1 == 0)).all()
    steps = np.diff(values)
    are_even = len(steps) > 1 and np.allclose(steps, steps[0], atol=0)
    # Three small numbers, such as ratings, are often evenly spaced by chance.
    is_telling = len(values) > 3 or (values >= _LARGE).all()
    return bool(are_years or (are_even and is_telling) or len(values) >= _SORTED_BY_DESIGN)


@np.errstate(all="ignore")
def _could_be_labels(rows: list[Row]) -> bool:
    """Whether the numbers of the first row could be the columns' names, such as years.

    >>> data = [Row(2, ["12", "7"]), Row(3, ["9", "11"])]
    >>> _could_be_labels([Row(1, ["1990", "2000"]), *data])
    True
    >>> _could_be_labels([Row(1, ["10", "8"]), *data])
    False
    """
    numeric = [at for at, cell in enumerate(rows[0].cells) if is_number(cell)]
    if not numeric:
        return False
    complete = [row.cells for row in rows[:_COMPARED_ROWS] if len(row.cells) > numeric[-1]]
    values = np.array([[_value(cells[at]) for at in numeric] for cells in complete])
    first, below = values[0], values[1:][np.isfinite(values[1:]).all(axis=1)]
    counts_columns = first[0] in (0, 1) and (np.diff(first) == 1).all()
    if counts_columns and len(first) > 2:
        return True
    if len(below) < 2:
        return False

    # pandas heads unnamed columns 0, 1. Those are common values too, so more must speak for it.
    is_pandas_header = counts_columns and first[0] == 0
    in_digits = all(rows[0].cells[at].strip().isdigit() for at in numeric)
    out_of_range = (first < below.min(axis=0)) | (first > below.max(axis=0))
    above_fractions = (np.mean(below % 1 != 0, axis=0) > 0.5).all()
    far_off = abs(first - below.mean(axis=0)) > _FAR * np.ptp(below, axis=0)
    signs = [
        # 0, 1 above 0.3, 7
        in_digits and is_pandas_header and (out_of_range.any() or (below % 1 != 0).any()),
        # 3, 7 above 0.3, 7.5
        in_digits and above_fractions and _is_in_order(first),
        # 1990, 2000 above 12, 7
        _is_scale(first) and 2 * sum(map(_is_scale, below)) < len(below),
        # 450.5, 632.8 above values near 1
        _is_in_order(first) and far_off.all(),
    ]
    return any(signs)


def has_header(where: str, rows: list[Row], given_columns: Sequence[str | int]) -> bool:
    """Whether the first of `rows` names the columns. Raises if that cannot be told.

    `given_columns` are those that the user's settings speak of, by name or number.

    >>> has_header("rain.csv", [Row(1, ["may", "june"]), Row(2, ["1.5", "2.5"])], [])
    True
    >>> has_header("rain.csv", [Row(1, ["3.5", "0.5"]), Row(2, ["1.5", "2.5"])], [])
    False
    >>> has_header("rain.csv", [Row(1, ["", "0", "1", "2"]), Row(2, ["a", "7", "3", "5"])], [])
    True
    """
    line, first = rows[0]
    words = filled(first)
    given_names = {plain_name(entry) for entry in given_columns if isinstance(entry, str)}
    if all(map(is_text, words)) or given_names & set(map(plain_name, words)):
        return True
    second = rows[1].cells if len(rows) > 1 else []
    text_above_number = any(
        is_text(upper) and is_number(lower) for upper, lower in zip(first, second, strict=False)
    )
    # Spreadsheets and pandas leave the cell above the row labels empty.
    empty_corner = not first[0].strip() and bool(filled(second[:1]))
    could_be_labels = _could_be_labels(rows)
    if empty_corner and could_be_labels:
        return True
    if text_above_number or empty_corner or could_be_labels:
        shown = ", ".join(first[:6])
        cause = f"{shown!r} could be column names or data; set data.header to true or false"
        raise BadFile(where, line, cause)
    return False
