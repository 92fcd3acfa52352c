"""Random streams derived from where they are used, so that none has to be stored or shared."""

import zlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Seeds:
    """All the randomness of one trial."""

    seed: int
    trial: int

    def stream(self, purpose: str, cell: int = 0, generation: int = 0) -> np.random.Generator:
        place = (self.trial, cell, generation, zlib.crc32(purpose.encode()))
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=place))


def draw_key(rng: np.random.Generator) -> np.uint64:
    """A key for the counter-based generator inside compiled kernels."""
    return np.uint64(rng.bit_generator.random_raw())
