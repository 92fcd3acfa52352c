"""One climb of P3, written as data so that it can be saved between any two evaluations."""

import json
import math
import random
from dataclasses import dataclass, field

import numpy as np

from hpc_coevo.arrays import State

# A climb starts from a random string, flips bits while that helps, redraws the neutral bits if it
# is on a plateau, and then mixes with the members of each level of the pyramid.
START, FLIP, REDRAW, MIX = range(4)

_LONG_NUMBERS = ("string", "harmless", "neutral")  # JSON readers cannot take these as numbers


@dataclass
class Climb:
    """Strings and sets of bits are whole numbers, as in `Memory`."""

    phase: int = START
    string: int = 0
    score: float = -math.inf
    trials: list[int] = field(default_factory=list)  # that await their scores
    harmless: int = 0  # changes that did no harm one by one, and are tried together next
    order: list[int] = field(default_factory=list)  # of the bits to flip
    cursor: int = 0  # in `order`, or among a level's clusters
    left: int = 0  # flips or redraws
    neutral: int = 0  # the bits whose flips have changed nothing
    sweeps: int = 0  # over all bits since the last gain
    level: int = 0
    gained: bool = False  # at this level


class Climbs:
    """The climbs that are under way, and the generator for their single draws."""

    def __init__(self, seed: int) -> None:
        self.all: list[Climb] = []
        self.random = random.Random(seed)  # quicker than NumPy's for one number at a time

    def state(self) -> State:
        climbs = [
            vars(climb)
            | {name: hex(getattr(climb, name)) for name in _LONG_NUMBERS}
            | {"trials": list(map(hex, climb.trials))}
            for climb in self.all
        ]
        return {"json": np.array(json.dumps([climbs, self.random.getstate()[1]]))}

    def restore(self, state: State) -> None:
        climbs, generator = json.loads(str(state["json"]))
        for fields in climbs:
            fields |= {name: int(fields[name], 16) for name in _LONG_NUMBERS}
            fields["trials"] = [int(trial, 16) for trial in fields["trials"]]
        self.all = [Climb(**fields) for fields in climbs]
        self.random.setstate((random.Random.VERSION, tuple(generator), None))
