"""The bit strings that have been evaluated or are out, so that none is paid for twice."""

import itertools
import math
from collections.abc import Container

import numpy as np

from hpc_coevo.arrays import Bits, Doubles, State, ceil_div

_BYTES = 2**28  # of the whole memory: about two million strings of 128 bits
_ENTRY_BYTES = 120  # that Python needs for an entry, apart from its bits
_PLATEAU = 64  # equal scores, with no other, that show a plateau
_LONGEST_EXHAUSTIBLE = 40  # bits; no budget tries all longer strings
_MUTATIONS = 8  # flips that may turn a known string into an unknown one, before counting up does


class Memory:
    """Strings are whole numbers here, bit i of the number being bit i of the string.

    A noisy fitness is worth evaluating again, so then nothing is remembered.
    """

    def __init__(self, size: int, noisy: bool) -> None:
        self.size, self._length = size, ceil_div(size, 8)
        self.scores: dict[int, float] = {}
        self.out: set[int] = set()  # asked for, and not yet told
        self.added = 0  # the forgotten ones too
        self._lowest, self._highest = math.inf, -math.inf  # kept up only until they differ
        self.capacity = 0 if noisy else _BYTES // (_ENTRY_BYTES + self._length)

    def __contains__(self, string: int) -> bool:
        return string in self.scores or string in self.out

    def packed(self, strings: list[int]) -> Bits:
        """The strings with eight bits to a byte, one to a row."""
        joined = b"".join([string.to_bytes(self._length, "little") for string in strings])
        return np.frombuffer(joined, np.uint8).reshape(-1, self._length)

    def unpacked(self, packed: Bits) -> list[int]:
        rows = np.ascontiguousarray(packed).view(f"V{self._length}").ravel().tolist()
        return [int.from_bytes(row, "little") for row in rows]

    def rows(self, strings: list[int]) -> Bits:
        """The strings as solutions."""
        return np.unpackbits(self.packed(strings), axis=1, count=self.size, bitorder="little")

    def strings(self, rows: Bits) -> list[int]:
        return self.unpacked(np.packbits(rows, axis=1, bitorder="little"))

    def hand_out(self, strings: list[int]) -> Bits:
        if self.capacity:
            self.out.update(strings)
        return self.rows(strings)

    def add(self, strings: list[int], scores: Doubles) -> None:
        self.out.difference_update(strings)
        self.scores.update(zip(strings, scores.tolist(), strict=True))
        self.added += len(strings)
        if self._lowest >= self._highest:
            self._lowest = min(self._lowest, float(scores.min()))
            self._highest = max(self._highest, float(scores.max()))
        if len(self.scores) > self.capacity:  # the older half goes
            older = len(self.scores) - self.capacity // 2
            self.scores = dict(itertools.islice(self.scores.items(), older, None))

    def newest(self, count: int) -> tuple[list[int], Doubles]:
        strings = list(itertools.islice(reversed(self.scores), count))[::-1]
        return strings, np.array([self.scores[string] for string in strings])

    def featureless(self) -> bool:
        """Whether every evaluation has failed, or many have all had the same score."""
        all_equal = self._lowest == self._highest
        return all_equal and (self.added >= _PLATEAU or self._highest == -math.inf)

    def room(self, wanted: int) -> int:
        """`wanted`, or as many strings as are left."""
        if self.size > _LONGEST_EXHAUSTIBLE:
            return wanted
        return int(min(wanted, 2**self.size - len(self.scores) - len(self.out)))

    def unseen_from(self, string: int, taken: Container[int]) -> int:
        """The first string, counting up from this one, that is neither here nor taken."""
        while string in self or string in taken:
            string = (string + 1) % 2**self.size
        return string

    def batch_from(self, candidates: list[int], count: int, rng: np.random.Generator) -> Bits:
        """Hand out the first unseen candidates. Mutants fill the batch, to keep workers busy."""
        wanted, scores, chosen = self.room(count), self.scores, dict[int, None]()
        for string in candidates:
            if len(chosen) == wanted:
                break
            if string not in scores and string not in self.out:
                chosen[string] = None
        for string in itertools.islice(itertools.cycle(candidates), wanted - len(chosen)):
            for bit in rng.integers(self.size, size=_MUTATIONS).tolist():
                if string in self or string in chosen:
                    string ^= 1 << bit
            chosen[self.unseen_from(string, chosen)] = None
        return self.hand_out(list(chosen))

    def state(self) -> State:
        return {
            "strings": self.packed(list(self.scores)),
            "scores": np.fromiter(self.scores.values(), np.float64),
            "out": self.packed(sorted(self.out)),
            "added": np.array(self.added),
            "range": np.array([self._lowest, self._highest]),
        }

    def restore(self, state: State) -> None:
        strings, self.added = self.unpacked(state["strings"]), int(state["added"])
        self._lowest, self._highest = state["range"].tolist()
        self.scores = dict(zip(strings, state["scores"].tolist(), strict=True))
        self.out = set(self.unpacked(state["out"]))
