"""A pyramid of populations, each with the clusters of bits that vary together in it.

The pyramid is that of Goldman and Punch's P3 (2014).
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from hpc_coevo.arrays import Bits, State
from hpc_coevo.search.auto.memory import Memory

LONGEST_LINKED = 4096  # bits; the tree's cost grows with their square
_MOST_MEMBERS = 4096  # of a level; more would tell its tree little, and slow it
_MOST_LEVELS = 32  # a bound on memory, which real searches stay far below
_REFIT_SHARE = 10  # a level's tree is made again once one member in this many is new
_TIGHT = 0.9  # bits that depend on each other this much only ever move together


def clusters(rows: Bits, rng: np.random.Generator) -> list[int]:
    """The inner nodes of an average-linkage tree on squared correlation, as masks, small first."""
    order = rng.permutation(rows.shape[1])  # ties must not favour neighbours in the string
    columns = rows[:, order].astype(np.float32)
    ones, count = columns.sum(axis=0), len(rows)
    spread = np.sqrt(np.maximum(ones * (count - ones), 1))
    correlation = (count * (columns.T @ columns) - np.outer(ones, ones)) / np.outer(spread, spread)
    distances = squareform(np.maximum(1 - correlation**2, 0), checks=False)
    masks, inside_tight = [1 << bit for bit in order.tolist()], set()
    for left, right, distance, _ in linkage(distances, "average").tolist():
        masks.append(masks[int(left)] | masks[int(right)])
        if distance < 1 - _TIGHT:
            inside_tight |= {int(left), int(right)}
    inner = range(len(order), len(masks) - 1)
    return sorted((masks[node] for node in inner if node not in inside_tight), key=int.bit_count)


@dataclass
class Level:
    """One population of the pyramid, and its clusters of linked bits as masks."""

    members: list[int] = field(default_factory=list)
    masks: list[int] = field(default_factory=list)
    newcomers: int = 0  # since the masks were made


class Pyramid:
    """Levels of ever fitter strings. No string is in it twice."""

    def __init__(self, memory: Memory, rng: np.random.Generator) -> None:
        self._memory, self._rng = memory, rng
        self.levels: list[Level] = []
        self._present: set[int] = set()

    def add(self, number: int, string: int) -> None:
        if string in self._present or number >= _MOST_LEVELS:
            return
        if number == len(self.levels):
            self.levels.append(Level())
        level = self.levels[number]
        self._present.add(string)
        level.members.append(string)
        level.newcomers += 1
        if len(level.members) > _MOST_MEMBERS:
            self._present.remove(level.members.pop(0))
        worthwhile = len(level.members) > 1 and 2 < self._memory.size <= LONGEST_LINKED
        if worthwhile and _REFIT_SHARE * level.newcomers >= len(level.members):
            level.masks, level.newcomers = clusters(self._memory.rows(level.members), self._rng), 0

    def state(self) -> State:
        state: State = {"newcomers": np.array([level.newcomers for level in self.levels], np.int64)}
        for number, level in enumerate(self.levels):
            state[f"members{number}"] = self._memory.packed(level.members)
            state[f"masks{number}"] = self._memory.packed(level.masks)
        return state

    def restore(self, state: State) -> None:
        read = self._memory.unpacked
        self.levels = [
            Level(read(state[f"members{number}"]), read(state[f"masks{number}"]), newcomers)
            for number, newcomers in enumerate(state["newcomers"].tolist())
        ]
        self._present = {string for level in self.levels for string in level.members}
