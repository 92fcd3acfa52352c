"""The search by learned linkage: climb from a random string, then mix up through the pyramid."""

import json
import math
import random
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Doubles, State
from hpc_coevo.problems.problem import Space
from hpc_coevo.search.auto.linkage import Pyramid
from hpc_coevo.search.auto.memory import Memory
from hpc_coevo.search.optimiser import Optimiser

START, FLIP, REDRAW, MIX = range(4)
_REDRAWS = 8  # for each bit of the string
_DONORS = 64  # members that are looked at for one that differs
_CLIMBS_A_LANE, _MOST_LANES = 32, 32  # once many climbs are done, more at once cost little


@dataclass
class Lane:
    """One climb, written as state so that it can be saved between any two evaluations."""

    phase: int = START
    string: int = 0
    trial: int = 0
    score: float = -math.inf
    order: list[int] = field(default_factory=list)  # of the bits to flip
    cursor: int = 0
    left: int = 0  # flips or redraws
    neutral: int = 0  # the bits whose flips have changed nothing
    level: int = 0
    gained: bool = False


_STRINGS = "string", "trial", "neutral"


class Mixing(Optimiser):
    _remembered = ("climbs",)

    def __init__(self, space: Space, memory: Memory, width: int, rng: np.random.Generator) -> None:
        super().__init__(space, rng)
        self._memory, self._width, self._size = memory, width, space.size
        self._random = random.Random(int(rng.integers(2**63)))  # quicker for one draw at a time
        self._pyramid = Pyramid(memory, rng)
        self._lanes: list[Lane] = []
        self._asked: list[int] = []
        self.climbs = 0

    def _flip(self, lane: Lane, bits: list[int]) -> None:
        lane.order = self.rng.permutation(bits).tolist()
        lane.phase, lane.cursor, lane.left, lane.neutral = FLIP, 0, len(bits), 0

    def _enter(self, lane: Lane, level: int) -> None:
        if lane.gained:
            self._pyramid.add(level, lane.string)
        lane.phase, lane.level, lane.cursor, lane.gained = MIX, level, 0, False
        if level >= len(self._pyramid.levels):
            lane.phase, self.climbs = START, self.climbs + 1

    def _mixed(self, lane: Lane) -> int | None:
        """The string with its next cluster taken from a member that differs there."""
        level, string = self._pyramid.levels[lane.level], lane.string
        members, count = level.members, len(level.members)
        while lane.cursor < len(level.masks):
            mask, first = level.masks[lane.cursor], int(self._random.random() * count)
            lane.cursor += 1
            for donor in range(first, first - min(count, _DONORS), -1):
                if difference := (members[donor] ^ string) & mask:
                    return string ^ difference
        return None

    def _next_trial(self, lane: Lane) -> int:
        while True:
            if lane.phase == START:
                return self._random.getrandbits(self._size)
            if lane.phase == MIX:
                if (trial := self._mixed(lane)) is not None:
                    return trial
                self._enter(lane, lane.level + 1)
            elif lane.left and lane.phase == FLIP:
                lane.cursor, lane.left = (lane.cursor + 1) % len(lane.order), lane.left - 1
                return lane.string ^ 1 << lane.order[lane.cursor]
            elif lane.left:
                lane.left -= 1
                return lane.string ^ lane.neutral & self._random.getrandbits(self._size)
            elif lane.phase == FLIP and 2 * lane.neutral.bit_count() >= len(lane.order):
                lane.phase, lane.left = REDRAW, _REDRAWS * self._size  # a plateau
            else:
                lane.gained = True
                self._enter(lane, 0)

    def _observe(self, lane: Lane, score: float) -> None:
        if lane.phase == START:
            lane.string, lane.score = lane.trial, score
            self._flip(lane, list(range(self._size)))
            return
        if score < lane.score:
            return
        better, changed = score > lane.score, lane.string ^ lane.trial
        lane.string, lane.score = lane.trial, score
        if lane.phase == MIX:
            lane.gained |= better
        elif lane.phase == REDRAW and better:
            self._flip(lane, np.flatnonzero(self._memory.rows([lane.neutral])).tolist())
        elif better:
            lane.left, lane.neutral = len(lane.order) - 1, 0
        elif lane.phase == FLIP:
            lane.neutral |= changed

    def _propose(self) -> Array:
        lanes = min(1 + self.climbs // _CLIMBS_A_LANE, _MOST_LANES)
        lanes = -(-lanes // self._width) * self._width
        self._lanes += (Lane() for _ in range(lanes - len(self._lanes)))
        known, asked = self._memory.scores, dict[int, None]()
        for lane in self._lanes[: self._memory.room(lanes)]:
            for _ in range(16 * self._size):
                lane.trial = self._next_trial(lane)
                if (score := known.get(lane.trial)) is None:
                    break
                self._observe(lane, score)
            else:  # nearly everything is known
                lane.phase = START
                lane.trial = self._memory.unseen_from(self._next_trial(lane), asked)
            asked[lane.trial] = None
        self._asked = list(asked)
        return self._memory.rows(self._asked)

    def _learn(self, batch: Array, scores: Doubles) -> None:
        found = dict(zip(self._asked, scores.tolist(), strict=True))
        for lane in self._lanes[: self._memory.room(len(self._lanes))]:
            self._observe(lane, found[lane.trial])
        self._memory.add(self._asked, scores)

    def _components(self) -> dict[str, Any]:
        return {"pyramid": self._pyramid}

    def state(self) -> State:
        lanes = [vars(lane) | {s: hex(getattr(lane, s)) for s in _STRINGS} for lane in self._lanes]
        return super().state() | {
            "lanes": np.array(json.dumps([lanes, self._random.getstate()[1]]))
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        lanes, generator = json.loads(str(state["lanes"]))
        self._lanes = [Lane(**lane | {s: int(lane[s], 16) for s in _STRINGS}) for lane in lanes]
        self._random.setstate((random.Random.VERSION, tuple(generator), None))
        self._asked = self._memory.strings(self._batch)
