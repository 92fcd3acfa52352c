"""The bit strings that have been evaluated, so that none is paid for twice."""

import itertools
import math
from collections.abc import Container

import numpy as np

from hpc_coevo.arrays import Bits, Doubles, State

_BYTES, _ENTRY_BYTES = 2**28, 120  # of the whole memory; of an entry, apart from its bits
_MANY = 64  # equal scores that show a plateau


class Memory:
    """Strings are whole numbers here, bit i of the number being bit i of the string."""

    def __init__(self, size: int, noisy: bool) -> None:
        self.size, self._length = size, -(-size // 8)
        self.scores: dict[int, float] = {}
        self.added = 0  # the forgotten ones too
        self._lowest, self._highest = math.inf, -math.inf  # kept up only until they differ
        self.capacity = 0 if noisy else _BYTES // (_ENTRY_BYTES + self._length)

    def packed(self, strings: list[int]) -> Bits:
        joined = b"".join([string.to_bytes(self._length, "little") for string in strings])
        return np.frombuffer(joined, np.uint8).reshape(-1, self._length)

    def rows(self, strings: list[int]) -> Bits:
        return np.unpackbits(self.packed(strings), axis=1, count=self.size, bitorder="little")

    def unpacked(self, packed: Bits) -> list[int]:
        rows = np.ascontiguousarray(packed).view(f"V{self._length}").ravel().tolist()
        return [int.from_bytes(row, "little") for row in rows]

    def strings(self, rows: Bits) -> list[int]:
        return self.unpacked(np.packbits(rows, axis=1, bitorder="little"))

    def add(self, strings: list[int], scores: Doubles) -> None:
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
        return self._lowest == self._highest and (self.added >= _MANY or self._highest == -math.inf)

    def room(self, wanted: int) -> int:
        """`wanted`, or as many strings as are left."""
        return wanted if self.size > 40 else min(wanted, 2**self.size - len(self.scores))

    def unseen_from(self, string: int, taken: Container[int]) -> int:
        while string in self.scores or string in taken:
            string = (string + 1) % 2**self.size
        return string

    def batch_from(self, candidates: list[int], count: int, rng: np.random.Generator) -> Bits:
        """The first unseen candidates. Mutants fill the batch, to keep every worker busy."""
        wanted = self.room(count)
        chosen = dict.fromkeys(string for string in candidates if string not in self.scores)
        for string in itertools.islice(itertools.cycle(candidates), max(0, wanted - len(chosen))):
            for bit in rng.integers(self.size, size=8).tolist():
                if string in self.scores or string in chosen:
                    string ^= 1 << bit
            chosen[self.unseen_from(string, chosen)] = None
        return self.rows(list(chosen)[:wanted])

    def state(self) -> State:
        scores = np.fromiter(self.scores.values(), np.float64)
        return {
            "strings": self.packed(list(self.scores)),
            "scores": scores,
            "added": np.array(self.added),
            "range": np.array([self._lowest, self._highest]),
        }

    def restore(self, state: State) -> None:
        strings, self.added = self.unpacked(state["strings"]), int(state["added"])
        self._lowest, self._highest = state["range"].tolist()
        self.scores = dict(zip(strings, state["scores"].tolist(), strict=True))
