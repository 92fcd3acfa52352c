"""The layouts of knapsack files. One is known by its first line and by using up the numbers."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from hpc_coevo.messages import counted
from hpc_coevo.problems.text import MAX_VARIABLES, Line
from hpc_coevo.textfiles import BadFile

_NUMBER = re.compile(r"\+?([0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})([eE][+-]?[0-9]{1,2})?")


class WrittenKnapsack(NamedTuple):
    """A problem's numbers as they are written, so that no decimal has been rounded."""

    line: int  # on which it begins
    profits: Sequence[str]
    weights: Sequence[str]  # constraint by constraint
    capacities: Sequence[str]
    optimum: str = "0"  # 0 stands for unknown


class _Numbers:
    """The words of some lines, laid end to end. `at` is always a place among them, from 0."""

    def __init__(self, path: Path, lines: list[Line]) -> None:
        self.path = path
        self.words = [word for line in lines for word in line.words]
        self.line_of = [line.number for line in lines for _ in line.words]
        for at, word in enumerate(self.words):
            if not _NUMBER.fullmatch(word):
                raise self.error(at, f"{word[:40]!r} is not a number of 0 or more")

    def error(self, at: int, cause: str) -> BadFile:
        return BadFile(self.path, self.line_of[min(at, len(self.words) - 1)], cause)

    def take(self, at: int, size: int, what: str) -> list[str]:
        missing = at + size - len(self.words)
        if missing > 0:
            raise self.error(
                at + size, f"the file ends {counted(missing, 'number')} short of {what}"
            )
        return self.words[at : at + size]

    def count(self, at: int, what: str) -> int:
        (word,) = self.take(at, 1, f"the number of {what}")
        if not word.isdigit() or not 1 <= int(word) <= MAX_VARIABLES:
            raise self.error(at, f"there cannot be {word} {what}; the limit is {MAX_VARIABLES:,}")
        return int(word)

    def require_end(self, at: int) -> None:
        if at < len(self.words):
            surplus = counted(len(self.words) - at, "number")
            raise self.error(at, f"there is more than the header announces: {surplus}")

    def item_lines(self, at: int, items: int, fields: Sequence[str]) -> list[list[str]]:
        """A column for each field, of items that each have a line to themselves."""
        width = len(fields)
        body = self.take(at, width * items, counted(items, "item"))
        for start in range(at, at + len(body), width):
            if not self.line_of[start - 1] < self.line_of[start] == self.line_of[start + width - 1]:
                raise self.error(start, f"each item needs a line with just its {', '.join(fields)}")
        return [body[column::width] for column in range(width)]


def _described(items: int, constraints: int) -> str:
    return f"{counted(items, 'item')} with {counted(constraints, 'constraint')}"


def _orlib_problem(numbers: _Numbers, at: int) -> tuple[WrittenKnapsack, int]:
    """Items, constraints and optimum; profits; weights; capacities. Also gives where it ends."""
    items, constraints = numbers.count(at, "items"), numbers.count(at + 1, "constraints")
    size = 1 + items + constraints * items + constraints
    optimum, *body = numbers.take(at + 2, size, _described(items, constraints))
    profits, weights, capacities = body[:items], body[items:-constraints], body[-constraints:]
    return WrittenKnapsack(
        numbers.line_of[at], profits, weights, capacities, optimum
    ), at + 2 + size


def _orlib_single(numbers: _Numbers) -> list[WrittenKnapsack]:
    problem, end = _orlib_problem(numbers, 0)
    numbers.require_end(end)
    return [problem]


def _orlib_collection(numbers: _Numbers) -> list[WrittenKnapsack]:
    """A count, and then that many problems, as in mknap1."""
    problems, end = [], 1
    for _ in range(numbers.count(0, "problems")):
        problem, end = _orlib_problem(numbers, end)
        problems.append(problem)
    numbers.require_end(end)
    return problems


def _capacities_first(numbers: _Numbers) -> list[WrittenKnapsack]:
    """Constraints and items; profits; capacities; weights; optimum. This is mknap2's order."""
    constraints, items = numbers.count(0, "constraints"), numbers.count(1, "items")
    size = items + constraints + constraints * items + 1
    *body, optimum = numbers.take(2, size, _described(items, constraints))
    numbers.require_end(2 + size)
    profits, capacities = body[:items], body[items : items + constraints]
    weights = body[items + constraints :]
    return [WrittenKnapsack(numbers.line_of[0], profits, weights, capacities, optimum)]


def _pairs(numbers: _Numbers) -> list[WrittenKnapsack]:
    """Items and capacity; a profit and a weight on each line; perhaps a solution."""
    items = numbers.count(0, "items")
    profits, weights = numbers.item_lines(2, items, ["profit", "weight"])
    end = 2 + 2 * items
    rest = numbers.words[end:]
    is_solution = len(rest) == items and set(rest) <= {"0", "1"}
    if not is_solution or len(set(numbers.line_of[end:])) > 1:
        numbers.require_end(end)
    return [WrittenKnapsack(numbers.line_of[0], profits, weights, numbers.words[1:2])]


def _numbered_items(numbers: _Numbers) -> list[WrittenKnapsack]:
    """Items; a number, a profit and a weight on each line; the capacity.

    The capacity may instead follow the count on the first line.
    """
    items = numbers.count(0, "items")
    capacity_is_first = numbers.line_of[1:2] == numbers.line_of[:1]
    start = 2 if capacity_is_first else 1
    labels, profits, weights = numbers.item_lines(start, items, ["number", "profit", "weight"])
    first_label = 0 if labels[0] == "0" else 1
    for item, label in enumerate(labels):
        if label != str(first_label + item):
            raise numbers.error(start + 3 * item, f"this should be item {first_label + item}")
    capacity = numbers.take(1 if capacity_is_first else 1 + 3 * items, 1, "the capacity")
    numbers.require_end(2 + 3 * items)
    return [WrittenKnapsack(numbers.line_of[0], profits, weights, capacity)]


_Layout = Callable[[_Numbers], list[WrittenKnapsack]]
_LAYOUT_NAMES: dict[_Layout, str] = {
    _orlib_collection: "a collection of problems",
    _capacities_first: "mknap2's",
    _pairs: "profit-weight pairs",
    _numbered_items: "numbered items",
}


def _possible_layouts(lines: list[Line]) -> list[_Layout]:
    """The layouts that begin as these lines do. If none fits, the first says what is wrong."""
    widths = [len(line.words) for line in lines]
    layouts: list[_Layout]
    if widths[:2] == [1, 1]:
        return [_pairs]
    if widths[0] == 3:
        return [_orlib_single]
    if widths[0] == 1:
        layouts = [_orlib_collection]
    elif widths[0] == 2 and 2 * widths.count(2) > len(widths):
        layouts = [_pairs, _capacities_first]
    elif widths[0] == 2:
        layouts = [_capacities_first, _pairs]
    else:
        return []
    if [line.words[0] for line in lines[1:3]] in (["0", "1"], ["1", "2"]) and widths[1] == 3:
        return [_numbered_items, *layouts]
    return [*layouts, _numbered_items]


def written_knapsacks(path: Path, lines: list[Line]) -> list[WrittenKnapsack]:
    """The problems on these lines of numbers, provided that exactly one layout fits them."""
    numbers = _Numbers(path, lines)
    layouts = _possible_layouts(lines)
    if not layouts:
        cause = "the layout is ambiguous: put the header's one to three numbers on their own line"
        raise numbers.error(0, cause)
    readings, errors = {}, []
    for layout in layouts:
        try:
            readings[layout] = layout(numbers)
        except BadFile as error:
            errors.append(error)
    if len(readings) > 1:
        names = " or ".join(_LAYOUT_NAMES[layout] for layout in readings)
        raise numbers.error(0, f"the layout is ambiguous: it may be {names}")
    if not readings:
        raise errors[0]
    return next(iter(readings.values()))
