"""Reading knapsack files. A layout is known by its first line and by using up the numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpc_coevo.errors import UserError, suggestion
from hpc_coevo.problems.knapsack import Knapsack
from hpc_coevo.problems.text import EXACT, MAX_VARIABLES, BadFile, Line, lines_of

_NUMBER = re.compile(r"\+?([0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})([eE][+-]?[0-9]{1,2})?")
_BEGINS_NUMERIC = re.compile(r"[+-]?\.?[0-9]")


class _Parts(NamedTuple):
    line: int
    profits: Sequence[str]
    weights: Sequence[str]
    capacities: Sequence[str]
    optimum: str = "0"


@dataclass
class _Numbers:
    path: Path
    rows: list[Line]

    def __post_init__(self) -> None:
        self.words = [word for _, words in self.rows for word in words]
        self.lines = [number for number, words in self.rows for _ in words]
        for at, word in enumerate(self.words):
            if not _NUMBER.fullmatch(word):
                raise self.error(at, f"{word[:40]!r} is not a number of 0 or more")

    def error(self, at: int, cause: str) -> BadFile:
        return BadFile(self.path, self.lines[min(at, len(self.lines) - 1)], cause)

    def count(self, at: int, what: str) -> int:
        word = self.take(at, 1, f"the number of {what}")[0]
        if not word.isdigit() or not 1 <= int(word) <= MAX_VARIABLES:
            raise self.error(at, f"there cannot be {word} {what}; the limit is {MAX_VARIABLES:,}")
        return int(word)

    def take(self, at: int, size: int, what: str) -> list[str]:
        if at + size > len(self.words):
            raise self.error(
                at + size, f"the file ends {at + size - len(self.words):,} numbers short of {what}"
            )
        return self.words[at : at + size]

    def end(self, at: int) -> None:
        if at < len(self.words):
            raise self.error(
                at, f"{len(self.words) - at:,} numbers follow what the header announces"
            )


def _orlib(numbers: _Numbers, at: int) -> tuple[_Parts, int]:
    """Items, constraints and optimum; profits; weights; capacities. Also gives where it ends."""
    n, m = numbers.count(at, "items"), numbers.count(at + 1, "constraints")
    body = numbers.take(at + 2, 1 + n + m * n + m, f"{n} items with {m} constraints")
    parts = _Parts(numbers.lines[at], body[1 : 1 + n], body[1 + n : -m], body[-m:], body[0])
    return parts, at + 2 + len(body)


def _single(numbers: _Numbers) -> list[_Parts]:
    parts, end = _orlib(numbers, 0)
    numbers.end(end)
    return [parts]


def _collection(numbers: _Numbers) -> list[_Parts]:
    problems, end = [], 1
    for _ in range(numbers.count(0, "problems")):
        parts, end = _orlib(numbers, end)
        problems.append(parts)
    numbers.end(end)
    return problems


def _capacities_first(numbers: _Numbers) -> list[_Parts]:
    """Constraints and items; profits; capacities; weights; optimum."""
    m, n = numbers.count(0, "constraints"), numbers.count(1, "items")
    body = numbers.take(2, n + m + m * n + 1, f"{n} items with {m} constraints")
    numbers.end(2 + len(body))
    return [_Parts(numbers.lines[0], body[:n], body[n + m : -1], body[n : n + m], body[-1])]


def _pairs(numbers: _Numbers) -> list[_Parts]:
    """Items and capacity; a profit and a weight on each line; perhaps a solution."""
    n = numbers.count(0, "items")
    body = numbers.take(2, 2 * n, f"{n} items")
    for at in range(2, 2 + 2 * n, 2):
        if not numbers.lines[at - 1] < numbers.lines[at] == numbers.lines[at + 1]:
            raise numbers.error(at, "each item needs a line with just its profit and weight")
    rest = numbers.words[2 + 2 * n :]
    if len(rest) != n or not set(rest) <= {"0", "1"} or len(set(numbers.lines[-n:])) > 1:
        numbers.end(2 + 2 * n)
    return [_Parts(numbers.lines[0], body[::2], body[1::2], numbers.words[1:2])]


def _unnamed(numbers: _Numbers) -> list[_Parts]:
    widths = [len(words) for _, words in numbers.rows]
    paired = widths.count(2) > len(widths) / 2
    likeliest_first = {
        1: [_pairs if widths[1:2] == [1] else _collection],
        2: [_pairs, _capacities_first] if paired else [_capacities_first, _pairs],
        3: [_single],
    }
    if widths[0] not in likeliest_first:
        cause = "the layout is ambiguous: put the header's one to three numbers on their own line"
        raise numbers.error(0, cause)
    readings, errors = [], []
    for layout in likeliest_first[widths[0]]:
        try:
            readings.append(layout(numbers))
        except BadFile as error:
            errors.append(error)
    if len(readings) > 1:
        raise numbers.error(0, "the layout is ambiguous: it may be profit-weight pairs or mknap2's")
    if not readings:
        raise errors[0]
    return readings[0]


def _problem(path: Path, parts: _Parts) -> Knapsack:
    amounts = [list(map(Decimal, words)) for words in parts[1:4]]
    scale = 10 ** max(0, *(-int(x.normalize().as_tuple().exponent) for row in amounts for x in row))
    profits, weights, capacities = (np.array([float(x * scale) for x in row]) for row in amounts)
    if max(profits.sum(), weights.sum()) >= EXACT:
        raise BadFile(path, parts.line, "the amounts have too many digits to be added exactly")
    optimum = float(parts.optimum) or None  # 0 stands for unknown
    problem = Knapsack(profits, weights.reshape(len(capacities), -1), capacities, optimum, scale)
    lower, upper = problem.optimum_range() if optimum else (0, 0)
    if optimum and not lower <= optimum <= upper:
        raise BadFile(
            path,
            parts.line,
            f"the stated optimum {parts.optimum} is impossible, as it must lie between "
            f"{lower:.10g} and {upper:.10g}; the file may be cut short, or in another order",
        )
    return problem


def _sections(path: Path) -> dict[str, list[Line]]:
    """The lines of each `problem NAME` section; those before the first go by no name."""
    sections: dict[str, list[Line]] = {"": []}
    rows = sections[""]
    for number, words in lines_of(path):
        words = re.split("//|#", " ".join(words))[0].split()
        if len(words) == 2 and words[0].lower() == "problem":
            if (name := words[1].upper().removesuffix(".DAT")) in sections:
                raise BadFile(path, number, f"there is a second problem called {name}")
            rows = sections[name] = []
        elif "".join(words).strip("+") and (rows or _BEGINS_NUMERIC.match(words[0])):
            rows.append((number, words))
    return sections


def read_knapsack(path: Path, instance: str | int | None) -> Knapsack:
    """The file's problem or, in a collection, the one with that name or number (from 1)."""
    sections = _sections(path)
    names = list(sections)[1:]

    def parsed(name: str) -> list[_Parts]:
        if not sections[name]:
            raise BadFile(path, 1, f"{name or 'the file'} has no numbers")
        return _unnamed(_Numbers(path, sections[name]))

    problems = [] if names else parsed("")
    count = len(names or problems)
    if isinstance(instance, str):
        wanted = instance.upper().removesuffix(".DAT")
        if wanted not in names:
            hint = suggestion(wanted, names) if names else "it has no names, so give a number"
            raise UserError(f"{path} has no problem {instance}; {hint}")
        instance = names.index(wanted) + 1
    number = 1 if instance is None and count == 1 else instance
    if number is None or not 1 <= number <= count:
        how = f"a number from 1 to {count}" + (f", or a name such as {names[0]}" if names else "")
        raise UserError(f"{path} holds {count} problems; set problem.instance to {how}")
    return _problem(path, parsed(names[number - 1])[0] if names else problems[number - 1])
