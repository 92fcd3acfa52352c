"""Reading DIMACS CNF, and WCNF both with a header and in the style of 2022, without one."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from hpc_coevo.messages import counted
from hpc_coevo.problems.maxsat import MaxSat
from hpc_coevo.problems.text import EXACT_LIMIT, MAX_VARIABLES, Line, lines_of
from hpc_coevo.textfiles import BadFile

_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")
_HARD_WEIGHT = 10**30  # above any weight that `_INTEGER` matches
_HARD_MARKS = "h", "H"
_WCNF_NAME = re.compile(r".*\.wcnf(\.(gz|bz2|xz))?", re.IGNORECASE | re.DOTALL)


class _Header(NamedTuple):
    line: int
    weighted: bool
    variables: int | None = None
    clauses: int | None = None
    top: int = _HARD_WEIGHT  # a clause of this weight or more is hard


class _Clause(NamedTuple):
    last_line: int
    weight: int
    literals: list[int]


def _content(path: Path) -> Iterator[Line]:
    """The lines that are not comments, up to the % with which SATLIB's files end."""
    has_ended = False
    for line in lines_of(path):
        is_comment = line.words[0][0] in "cC#"
        if is_comment or (has_ended and line.words == ["0"]):
            continue
        if has_ended:
            raise BadFile(path, line.number, "there is more after the % that ends the file")
        has_ended = line.words == ["%"]
        if not has_ended:
            yield line


def _header(path: Path, line: Line) -> _Header:
    kind = line.words[1].lower() if len(line.words) > 1 else ""
    counts = line.words[2:]
    are_whole = all(_INTEGER.fullmatch(count) and int(count) >= 0 for count in counts)
    if not are_whole or (kind, len(counts)) not in (("cnf", 2), ("wcnf", 2), ("wcnf", 3)):
        cause = "the header should be p cnf (or wcnf) VARIABLES CLAUSES [TOP]"
        raise BadFile(path, line.number, cause)
    if not 1 <= int(counts[0]) <= MAX_VARIABLES:
        cause = f"the header claims {int(counts[0]):,} variables; the limit is {MAX_VARIABLES:,}"
        raise BadFile(path, line.number, cause)
    return _Header(line.number, kind == "wcnf", *map(int, counts))


def _opening(path: Path, lines: Iterator[Line]) -> tuple[_Header, Iterator[Line]]:
    """The header, which may follow a title, and the lines of the clauses."""
    is_called_wcnf = _WCNF_NAME.fullmatch(path.name)
    number = 1
    for line in lines:
        number, words = line
        if words[0] in ("p", "P"):
            return _header(path, line), lines
        is_hard = words[0] in _HARD_MARKS
        is_clause = len(words) > 1 and _INTEGER.fullmatch(words[1]) and words[-1] == "0"
        if is_hard or (is_clause and is_called_wcnf):
            return _Header(number, weighted=True), itertools.chain([line], lines)
        # Without a header, only the file's name tells a weight from a first literal.
        if is_clause:
            raise BadFile(path, number, "there is no p cnf header; a WCNF must end in .wcnf")
        if is_called_wcnf and (_INTEGER.fullmatch(words[0]) or _INTEGER.fullmatch(words[-1])):
            raise BadFile(path, number, "this is neither a comment, a header nor a whole clause")
    raise BadFile(path, number, "the file has neither a p cnf header nor any clause")


def _clauses(path: Path, lines: Iterable[Line], header: _Header) -> Iterator[_Clause]:
    """The clauses. Each ends at a 0, and begins with its weight if the formula is weighted."""
    limit = header.variables or MAX_VARIABLES
    first_weight = None if header.weighted else 1  # None means that it is the next word
    weight = first_weight
    literals: list[int] = []
    number = header.line
    for number, words in lines:
        for word in words:
            if weight is None and word in _HARD_MARKS:
                weight = _HARD_WEIGHT
                continue
            if not _INTEGER.fullmatch(word):
                raise BadFile(path, number, f"{word[:40]!r} is not a whole number")
            value = int(word)
            if weight is None:
                if value < 0:
                    raise BadFile(path, number, f"a clause cannot weigh {value}")
                weight = value
            elif abs(value) > limit:
                raise BadFile(path, number, f"literal {value} is outside variables 1 to {limit:,}")
            elif value:
                literals.append(value)
            else:
                yield _Clause(number, weight, literals)
                weight, literals = first_weight, []
        if header.clauses is None and weight is not None:
            break  # with no count to check against, a clause must end on its own line
    if literals or (header.weighted and weight):
        raise BadFile(path, number, "the clause has no closing 0, so the file may be cut short")


def _announced_clauses(path: Path, lines: Iterable[Line], header: _Header) -> list[_Clause]:
    """The clauses, provided that there are as many as the header says."""
    clauses: list[_Clause] = []
    last_line = header.line
    announced = f"the header's {counted(header.clauses or 0, 'clause')}"
    for clause in _clauses(path, lines, header):
        last_line = clause.last_line
        has_all = len(clauses) == header.clauses
        if not clause.literals and not header.weighted:
            if has_all:
                continue  # some files end with a stray 0
            cause = f"clause {len(clauses) + 1} of {header.clauses} is empty"
            raise BadFile(path, last_line, cause)
        if has_all:
            raise BadFile(path, last_line, f"there are more than {announced}")
        clauses.append(clause)
    if header.clauses not in (None, len(clauses)):
        raise BadFile(path, last_line, f"the file ends after {len(clauses)} of {announced}")
    if not any(clause.literals for clause in clauses):
        raise BadFile(path, last_line, "the file has no clause")
    return clauses


def read_dimacs(path: Path) -> MaxSat:
    """The formula in a CNF or WCNF file, which may be compressed. A fault names its line."""
    header, lines = _opening(path, _content(path))
    clauses = _announced_clauses(path, lines, header)
    literals = [clause.literals for clause in clauses]
    variables = header.variables or max(map(abs, itertools.chain.from_iterable(literals)))
    if not header.weighted:
        return MaxSat(variables, literals)
    # One broken hard clause costs more than all soft ones together.
    hard_cost = 1 + sum(clause.weight for clause in clauses if clause.weight < header.top)
    if hard_cost >= EXACT_LIMIT:
        cause = "the soft weights add up to 2^53 or more, past exact arithmetic"
        raise BadFile(path, header.line, cause)
    costs = [clause.weight if clause.weight < header.top else hard_cost for clause in clauses]
    return MaxSat(variables, literals, costs)
