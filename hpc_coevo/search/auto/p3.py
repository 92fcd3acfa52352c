"""The search by learned linkage: climb from a random string, then mix up through the pyramid."""

import json
import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpc_coevo.arrays import Array, Doubles, State
from hpc_coevo.problems.problem import Space
from hpc_coevo.search.auto.linkage import Pyramid
from hpc_coevo.search.auto.memory import Memory
from hpc_coevo.search.optimiser import Optimiser, full_batch

START, FLIP, REDRAW, MIX = range(4)
_REDRAWS = 8  # for each bit of the string
_SWEEPS = 8  # more over the bits, without a gain, while equal flips keep the string moving
_DONORS = 64  # members that are looked at for one that differs
_CLIMBS_A_LANE, _MOST_LANES = 32, 32  # once many climbs are done, more at once cost little


@dataclass
class Lane:
    """One climb, written as state so that it can be saved between any two evaluations."""

    phase: int = START
    string: int = 0
    trials: list[int] = field(default_factory=list)  # that await their scores
    pending: int = 0  # changes that did no harm one by one
    score: float = -math.inf
    order: list[int] = field(default_factory=list)  # of the bits to flip
    cursor: int = 0
    left: int = 0  # flips or redraws
    neutral: int = 0  # the bits whose flips have changed nothing
    sweeps: int = 0  # since the last gain
    level: int = 0
    gained: bool = False


def _converted(fields: dict[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    """A lane's strings, which JSON cannot hold as numbers when they are long."""
    single = {name: convert(fields[name]) for name in ("string", "pending", "neutral")}
    return single | {"trials": [convert(trial) for trial in fields["trials"]]}


class P3Search(Optimiser):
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
        lane.phase, lane.cursor, lane.left = FLIP, 0, len(bits)
        lane.neutral = lane.pending = lane.sweeps = 0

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

    def _next_trial(self, lane: Lane) -> int | None:
        """None at the end of a phase."""
        if lane.pending:
            trial, lane.pending = lane.string ^ lane.pending, 0
            return trial
        if lane.phase == MIX:
            return self._mixed(lane)
        if not lane.left:
            return None
        lane.left -= 1
        if lane.phase == REDRAW:
            return lane.string ^ lane.neutral & self._random.getrandbits(self._size)
        lane.cursor = (lane.cursor + 1) % len(lane.order)
        return lane.string ^ 1 << lane.order[lane.cursor]

    def _next_trials(self, lane: Lane, most: int) -> list[int]:
        trials: list[int] = []
        while len(trials) < most:
            if lane.phase == START:
                return [self._random.getrandbits(self._size) for _ in range(most)]
            if (trial := self._next_trial(lane)) is not None:
                trials.append(trial)
            elif trials:  # their scores decide what comes next
                break
            elif lane.phase == MIX:
                self._enter(lane, lane.level + 1)
            elif lane.phase == FLIP and 2 * lane.neutral.bit_count() >= len(lane.order):
                lane.phase, lane.left = REDRAW, _REDRAWS * self._size  # a plateau
            elif lane.phase == FLIP and lane.neutral and lane.sweeps < _SWEEPS:
                lane.left, lane.neutral, lane.sweeps = len(lane.order), 0, lane.sweeps + 1
            else:
                lane.gained = True
                self._enter(lane, 0)
        return trials

    def _observe(self, lane: Lane, scores: list[float]) -> None:
        """Move to the best trial. The changes of the others that were no worse are tried next."""
        trials, lane.trials, top = lane.trials, [], max(scores)
        best = trials[scores.index(top)]
        if lane.phase == START:
            lane.string, lane.score = best, top
            self._flip(lane, list(range(self._size)))
            return
        if top < lane.score:
            return
        better, changes = top > lane.score, 0
        for trial, score in zip(trials, scores, strict=True):
            if score >= lane.score:
                changes |= trial ^ lane.string
        lane.string, lane.score, lane.pending = best, top, changes ^ best ^ lane.string
        if lane.phase == MIX:
            lane.gained |= better
        elif lane.phase == REDRAW and better:
            self._flip(lane, np.flatnonzero(self._memory.rows([lane.neutral])).tolist())
        elif better:
            lane.left, lane.neutral, lane.sweeps = len(lane.order) - 1, 0, 0
        elif lane.phase == FLIP:
            lane.neutral |= changes

    def _unseen_trials(self, lane: Lane, most: int, asked: dict[int, None]) -> list[int]:
        known = self._memory.scores
        for _ in range(16 * self._size):
            lane.trials = self._next_trials(lane, most)
            if unseen := [trial for trial in lane.trials if trial not in known]:
                return unseen
            self._observe(lane, [known[trial] for trial in lane.trials])
        start = self._random.getrandbits(self._size)  # nearly everything is known
        lane.phase, lane.trials = START, [self._memory.unseen_from(start, asked)]
        return lane.trials

    def _propose(self) -> Array:
        """A wide batch is shared by a few climbs, each making several trials at once."""
        lanes = min(1 + self.climbs // _CLIMBS_A_LANE, _MOST_LANES)
        wanted = self._memory.room(full_batch(lanes, self._width))
        depth = -(-self._width // max(lanes, math.isqrt(self._width)))
        asked = dict[int, None]()
        for number in range(2 * wanted):  # in a small space, lanes may keep asking for the same
            if len(asked) == wanted:
                break
            if number == len(self._lanes):
                self._lanes.append(Lane())
            most = min(depth, wanted - len(asked))
            asked |= dict.fromkeys(self._unseen_trials(self._lanes[number], most, asked))
        self._asked = list(asked)
        return self._memory.rows(self._asked)

    def _learn(self, batch: Array, scores: Doubles) -> None:
        found, known = dict(zip(self._asked, scores.tolist(), strict=True)), self._memory.scores
        for lane in self._lanes:
            if lane.trials:
                self._observe(lane, [found[t] if t in found else known[t] for t in lane.trials])
        self._memory.add(self._asked, scores)

    def _components(self) -> dict[str, Any]:
        return {"pyramid": self._pyramid}

    def state(self) -> State:
        lanes = [vars(lane) | _converted(vars(lane), hex) for lane in self._lanes]
        return super().state() | {
            "lanes": np.array(json.dumps([lanes, self._random.getstate()[1]]))
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        lanes, generator = json.loads(str(state["lanes"]))
        self._lanes = [
            Lane(**lane | _converted(lane, lambda text: int(text, 16))) for lane in lanes
        ]
        self._random.setstate((random.Random.VERSION, tuple(generator), None))
        self._asked = self._memory.strings(self._batch)
