"""Reading DIMACS CNF, and WCNF both with a header and in the style of 2022, without one."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from hpc_coevo.problems.maxsat import MaxSat
from hpc_coevo.problems.text import EXACT, MAX_VARIABLES, BadFile, Line, lines_of

_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")
_HARD = 10**30  # above any weight that can be written


class _Header(NamedTuple):
    weighted: bool
    variables: int | None = None
    clauses: int | None = None
    top: int = _HARD


def _content(path: Path) -> Iterator[Line]:
    """The lines that are not comments, up to SATLIB's closing %."""
    closed = False
    for number, words in lines_of(path):
        if words[0][0] in "cC#" or (closed and words == ["0"]):
            continue
        if closed:
            raise BadFile(path, number, "there is more after the % that ends the file")
        closed = words == ["%"]
        if not closed:
            yield number, words


def _header(path: Path, number: int, words: list[str]) -> _Header:
    kind, counts = "".join(words[1:2]).lower(), words[2:]
    whole = all(_INTEGER.fullmatch(count) and int(count) >= 0 for count in counts)
    if not whole or (kind, len(counts)) not in (("cnf", 2), ("wcnf", 2), ("wcnf", 3)):
        raise BadFile(path, number, "the header should be p cnf (or wcnf) VARIABLES CLAUSES [TOP]")
    if not 1 <= int(counts[0]) <= MAX_VARIABLES:
        cause = f"the header claims {int(counts[0]):,} variables; the limit is {MAX_VARIABLES:,}"
        raise BadFile(path, number, cause)
    return _Header(kind == "wcnf", *map(int, counts))


def _clauses(
    path: Path, lines: Iterable[Line], header: _Header
) -> Iterator[tuple[int, int, list[int]]]:
    """Each clause's last line, weight and literals."""
    limit = header.variables or MAX_VARIABLES
    weight, literals, number = None if header.weighted else 1, [], 0
    for number, words in lines:
        for word in words:
            if weight is None and word in "hH":
                weight = _HARD
            elif not _INTEGER.fullmatch(word):
                raise BadFile(path, number, f"{word[:40]!r} is not a whole number")
            elif weight is None:
                if (weight := int(word)) < 0:
                    raise BadFile(path, number, f"a clause cannot weigh {weight}")
            elif abs(literal := int(word)) > limit:
                raise BadFile(
                    path, number, f"literal {literal} is outside variables 1 to {limit:,}"
                )
            elif literal:
                literals.append(literal)
            else:
                yield number, weight, literals
                weight, literals = None if header.weighted else 1, []
        if header.clauses is None and weight is not None:
            break  # with no count to check against, a clause must end on its own line
    if literals or (header.weighted and weight):
        raise BadFile(path, number, "the clause has no closing 0, so the file may be cut short")


def _opening(path: Path, lines: Iterator[Line]) -> tuple[int, _Header, list[Line]]:
    """The header, past any title; for a file without one, also its first clause."""
    number = 1
    for number, words in lines:
        if words[0] in "pP":
            return number, _header(path, number, words), []
        if words[0] in "hH" or (
            len(words) > 1 and _INTEGER.fullmatch(words[1]) and words[-1] == "0"
        ):
            if words[0] not in "hH" and path.suffix.lower() != ".wcnf":
                raise BadFile(path, number, "there is no p cnf header; a WCNF must end in .wcnf")
            return number, _Header(weighted=True), [(number, words)]
        if any(map(_INTEGER.fullmatch, words[:1] + words[-1:])) and path.suffix.lower() == ".wcnf":
            raise BadFile(path, number, "this is neither a comment, a header nor a whole clause")
    raise BadFile(path, number, "the file has neither a p cnf header nor any clause")


def read_dimacs(path: Path) -> MaxSat:
    lines = _content(path)
    start, header, first = _opening(path, lines)
    clauses, weights, last = list[list[int]](), list[int](), start
    for last, weight, literals in _clauses(path, itertools.chain(first, lines), header):
        if not literals and not header.weighted:
            if len(clauses) == header.clauses:
                continue  # some files end with a stray 0
            raise BadFile(path, last, f"clause {len(clauses) + 1} of {header.clauses} is empty")
        if len(clauses) == header.clauses:
            raise BadFile(path, last, f"there are more than the header's {header.clauses} clauses")
        clauses.append(literals)
        weights.append(weight)
    if header.clauses not in (None, len(clauses)):
        cause = f"the file ends after {len(clauses)} of the header's {header.clauses} clauses"
        raise BadFile(path, last, cause)
    if not any(clauses):
        raise BadFile(path, last, "the file has no clause")
    variables = header.variables or max(abs(literal) for clause in clauses for literal in clause)
    if not header.weighted:
        return MaxSat(variables, clauses)
    # One broken hard clause costs more than all soft ones together.
    hard = 1 + sum(weight for weight in weights if weight < header.top)
    if hard >= EXACT:
        raise BadFile(path, start, "the soft weights add up to 2^53 or more, past exact arithmetic")
    return MaxSat(
        variables, clauses, [hard if weight >= header.top else weight for weight in weights]
    )
