"""The search by learned linkage, after Goldman and Punch's P3 (2014).

It climbs from a random string to a local optimum, and then mixes that up through a pyramid of
populations. Several climbs can be under way at once, to fill a wide batch.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpc_coevo.arrays import Array, Doubles, ceil_div, round_up
from hpc_coevo.search.auto.climbs import FLIP, MIX, REDRAW, START, Climb, Climbs
from hpc_coevo.search.auto.linkage import Pyramid
from hpc_coevo.search.auto.memory import Memory
from hpc_coevo.spaces import Space

_REDRAWS = 8  # for each bit of the string, before a plateau is given up
_SWEEPS = 8  # further passes over the bits without a gain, while neutral flips move the string
_DONORS = 64  # members that are looked at for one that differs
# Once many climbs are done, one misses little by not waiting for those beside it.
_FINISHED_FOR_ONE_MORE = 32  # climbs, for each further one that runs at once
_MOST_AT_ONCE = 32  # beyond that, larger batches save no more time
_KNOWN_STEPS = 16  # for each bit, that a climb takes through known strings before it jumps


@dataclass
class P3State:
    """The climbs that are under way, and the levels that earlier climbs have filled."""

    rng: np.random.Generator
    climbs: Climbs
    pyramid: Pyramid
    finished_climbs: int = 0


class P3Search:
    """Hill climbing, and then mixing of linked bits with the local optima found so far.

    Strings and sets of bits are whole numbers here, so `a ^ b` is the bits in which two strings
    differ, and `string ^ bits` flips those bits.

    Args:
        memory: The scores that all searches share; no known string is asked for again.
        width: How many strings to ask for at a time, at least, while so many are unknown.
    """

    def __init__(self, space: Space, memory: Memory, width: int, rng: np.random.Generator) -> None:
        self._memory, self._width, self._size = memory, width, space.size
        self.state = P3State(rng, Climbs(int(rng.integers(2**63))), Pyramid(memory, rng))
        self._random, self._pyramid = self.state.climbs.random, self.state.pyramid
        self._latest: tuple[Array | None, list[int]] = None, []  # saves converting it back

    @property
    def is_on_first_climb(self) -> bool:
        return not self.state.finished_climbs

    def ask(self) -> Array:
        """A wide batch is shared by a few climbs, each making several trials at once."""
        at_once = min(1 + self.state.finished_climbs // _FINISHED_FOR_ONE_MORE, _MOST_AT_ONCE)
        wanted = self._memory.room(round_up(at_once, self._width))
        trials_each = ceil_div(self._width, max(at_once, math.isqrt(self._width)))
        asked: dict[int, None] = {}
        # In a small space, climbs may keep asking for the same, so their number is limited.
        for climb in itertools.islice(self._idle_climbs(), 2 * wanted):
            trials = self._unseen_trials(climb, min(trials_each, wanted - len(asked)), asked)
            asked |= dict.fromkeys(trial for trial in trials if trial not in self._memory.out)
            if len(asked) == wanted:
                break
        if wanted and not asked:  # every climb waits for a string of another batch
            asked[self._memory.unseen_from(0, asked)] = None
        strings = list(asked)
        solutions = self._memory.hand_out(strings)
        self._latest = solutions, strings
        return solutions

    def tell(self, solutions: Array, scores: Doubles) -> None:
        latest, strings = self._latest
        if solutions is not latest:
            strings = self._memory.strings(solutions)
        found, known = dict(zip(strings, scores.tolist(), strict=True)), self._memory.scores
        for climb in self.state.climbs.all:
            if climb.trials:
                answers = [found.get(trial, known.get(trial)) for trial in climb.trials]
                if None not in answers:
                    self._observe(climb, answers)  # type: ignore[arg-type]
        self._memory.add(strings, scores)

    def _idle_climbs(self) -> Iterator[Climb]:
        """The climbs that wait for no score, and then new ones without end."""
        climbs = self.state.climbs.all
        yield from [climb for climb in climbs if not climb.trials]
        while True:
            climbs.append(Climb())
            yield climbs[-1]

    def _start_flipping(self, climb: Climb, bits: list[int]) -> None:
        """Begin to flip these bits, one by one and in a random order."""
        climb.order = self.state.rng.permutation(bits).tolist()
        climb.phase, climb.cursor, climb.left = FLIP, 0, len(bits)
        climb.neutral = climb.harmless = climb.sweeps = 0

    def _enter_level(self, climb: Climb, level: int) -> None:
        """Join this level if the string has gained, and begin to mix with it."""
        if climb.gained:
            self._pyramid.add(level, climb.string)
        climb.phase, climb.level, climb.cursor, climb.gained = MIX, level, 0, False
        if level >= len(self._pyramid.levels):
            climb.phase = START
            self.state.finished_climbs += 1

    def _mixed(self, climb: Climb) -> int | None:
        """The string with its next cluster taken from a member that differs there."""
        level, string = self._pyramid.levels[climb.level], climb.string
        members, count = level.members, len(level.members)
        while climb.cursor < len(level.masks):
            mask, first = level.masks[climb.cursor], int(self._random.random() * count)
            climb.cursor += 1
            for donor in range(first, first - min(count, _DONORS), -1):
                if difference := (members[donor] ^ string) & mask:
                    return string ^ difference
        return None

    def _next_trial(self, climb: Climb) -> int | None:
        """None at the end of a phase."""
        if climb.harmless:
            trial, climb.harmless = climb.string ^ climb.harmless, 0
            return trial
        if climb.phase == MIX:
            return self._mixed(climb)
        if not climb.left:
            return None
        climb.left -= 1
        if climb.phase == REDRAW:
            return climb.string ^ (climb.neutral & self._random.getrandbits(self._size))
        climb.cursor = (climb.cursor + 1) % len(climb.order)
        return climb.string ^ (1 << climb.order[climb.cursor])

    def _next_trials(self, climb: Climb, most: int) -> list[int]:
        """Up to `most` trials of the current phase, or of the next that has any."""
        trials: list[int] = []
        while len(trials) < most:
            if climb.phase == START:
                return [self._random.getrandbits(self._size) for _ in range(most)]
            if (trial := self._next_trial(climb)) is not None:
                trials.append(trial)
            elif trials:  # their scores decide what comes next
                break
            elif climb.phase == MIX:
                self._enter_level(climb, climb.level + 1)
            elif climb.phase == FLIP and 2 * climb.neutral.bit_count() >= len(climb.order):
                climb.phase, climb.left = REDRAW, _REDRAWS * self._size  # a plateau
            elif climb.phase == FLIP and climb.neutral and climb.sweeps < _SWEEPS:
                climb.left, climb.neutral, climb.sweeps = len(climb.order), 0, climb.sweeps + 1
            else:
                climb.gained = True
                self._enter_level(climb, 0)
        return trials

    def _observe(self, climb: Climb, scores: list[float]) -> None:
        """Move to the best trial. The changes of the others that were no worse are tried next."""
        trials, climb.trials, top = climb.trials, [], max(scores)
        best = trials[scores.index(top)]
        if climb.phase == START:
            climb.string, climb.score = best, top
            self._start_flipping(climb, list(range(self._size)))
            return
        if top < climb.score:
            return
        better = top > climb.score
        changes = 0  # the bits flipped by any trial that was no worse
        for trial, score in zip(trials, scores, strict=True):
            if score >= climb.score:
                changes |= trial ^ climb.string
        taken = best ^ climb.string  # the bits that `best` flips, all of which are in `changes`
        climb.harmless = changes ^ taken  # the rest of them
        climb.string, climb.score = best, top
        if climb.phase == MIX:
            climb.gained |= better
        elif climb.phase == REDRAW and better:
            self._start_flipping(climb, np.flatnonzero(self._memory.rows([climb.neutral])).tolist())
        elif better:
            climb.left, climb.neutral, climb.sweeps = len(climb.order) - 1, 0, 0
        elif climb.phase == FLIP:
            climb.neutral |= changes

    def _unseen_trials(self, climb: Climb, most: int, asked: dict[int, None]) -> list[int]:
        """Climb on by remembered scores, until some trials need evaluating."""
        known = self._memory.scores
        for _ in range(_KNOWN_STEPS * self._size):
            climb.trials = self._next_trials(climb, most)
            if unseen := [trial for trial in climb.trials if trial not in known]:
                return unseen
            self._observe(climb, [known[trial] for trial in climb.trials])
        start = self._random.getrandbits(self._size)  # nearly everything is known
        climb.phase, climb.trials = START, [self._memory.unseen_from(start, asked)]
        return climb.trials
