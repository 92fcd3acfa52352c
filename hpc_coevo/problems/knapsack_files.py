"""Reading knapsack files: finding a file's problems, and choosing one."""

import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from hpc_coevo.arrays import Doubles
from hpc_coevo.errors import UserError
from hpc_coevo.messages import counted, suggestion
from hpc_coevo.problems.knapsack import Knapsack
from hpc_coevo.problems.knapsack_layouts import WrittenKnapsack, written_knapsacks
from hpc_coevo.problems.text import EXACT_LIMIT, Line, lines_of
from hpc_coevo.textfiles import BadFile

_BEGINS_NUMERIC = re.compile(r"[+-]?\.?[0-9]")
_COMMENT_MARK = re.compile("//|#")
_UNNAMED = ""  # the section before the first `problem NAME` line


def _decimal_places(word: str) -> int:
    return max(0, -int(Decimal(word).normalize().as_tuple().exponent))


def _knapsack(path: Path, written: WrittenKnapsack) -> Knapsack:
    """The problem, with all amounts scaled to whole numbers. Its optimum must be possible."""
    amounts = [*written.profits, *written.weights, *written.capacities]
    scale = 10 ** max(map(_decimal_places, amounts))

    def scaled(words: Sequence[str]) -> Doubles:
        return np.array([float(Decimal(word) * scale) for word in words])

    profits, capacities = scaled(written.profits), scaled(written.capacities)
    weights = scaled(written.weights).reshape(len(capacities), -1)
    if max(profits.sum(), weights.sum()) >= EXACT_LIMIT:
        raise BadFile(path, written.line, "the amounts have too many digits to be added exactly")
    optimum = float(written.optimum) or None
    problem = Knapsack(profits, weights, capacities, optimum, scale)
    if optimum is not None:
        lower, upper = problem.optimum_range()
        if not lower <= optimum <= upper:
            cause = (
                f"the stated optimum {written.optimum} is impossible, as it must lie between "
                f"{lower:.10g} and {upper:.10g}; the file may be cut short, or in another order"
            )
            raise BadFile(path, written.line, cause)
    return problem


def _plain_name(name: str) -> str:
    """OR-Library calls a problem both WEING1 and WEING1.DAT."""
    return name.upper().removesuffix(".DAT")


def _sections(path: Path) -> dict[str, list[Line]]:
    """The lines of each `problem NAME` section, without comments, rules and leading prose."""
    sections: dict[str, list[Line]] = {_UNNAMED: []}
    section = sections[_UNNAMED]
    for line in lines_of(path):
        words = _COMMENT_MARK.split(" ".join(line.words))[0].split()
        if not "".join(words).strip("+"):  # OR-Library draws rules of plus signs
            continue
        if len(words) == 2 and words[0].lower() == "problem":
            name = _plain_name(words[1])
            if name in sections:
                raise BadFile(path, line.number, f"there is a second problem called {name}")
            section = sections[name] = []
        elif section or _BEGINS_NUMERIC.match(words[0]):
            section.append(Line(line.number, words))
    return sections


def _chosen_index(path: Path, instance: str | int | None, names: list[str], count: int) -> int:
    """Which of the file's `count` problems is meant, from 0. They may have `names`."""
    if isinstance(instance, str):
        wanted = _plain_name(instance)
        if wanted in names:
            return names.index(wanted)
        hint = suggestion(wanted, names) if names else "it has no names, so give a number"
        raise UserError(f"{path} has no problem {instance}; {hint}")
    if instance is None and count == 1:
        return 0
    if instance is None or not 1 <= instance <= count:
        how = f"a number from 1 to {count}"
        if names:
            how += f", or a name such as {names[0]}"
        raise UserError(f"{path} holds {counted(count, 'problem')}; set problem.instance to {how}")
    return instance - 1


def read_knapsack(path: Path, instance: str | int | None) -> Knapsack:
    """The file's problem or, in a collection, the one with that name or number (from 1).

    The file may be compressed. A fault names its line.
    """
    sections = _sections(path)
    names = [name for name in sections if name != _UNNAMED]

    def problems_of(name: str) -> list[WrittenKnapsack]:
        if not sections[name]:
            raise BadFile(path, 1, f"{name or 'the file'} has no numbers")
        return written_knapsacks(path, sections[name])

    if names:
        name = names[_chosen_index(path, instance, names, len(names))]
        return _knapsack(path, problems_of(name)[0])
    problems = problems_of(_UNNAMED)
    return _knapsack(path, problems[_chosen_index(path, instance, [], len(problems))])
