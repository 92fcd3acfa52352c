"""Random streams derived from where they are used, so that none has to be stored or shared."""

import contextlib
import random
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

GLOBAL_SEEDS = 2**32  # `np.random.seed` takes nothing larger
_latest_global_seed = 0
_seedings = 0


@dataclass(frozen=True)
class Seeds:
    """All the randomness of one trial."""

    seed: int
    trial: int

    def stream(self, purpose: str, cell: int = 0, generation: int = 0) -> np.random.Generator:
        """A generator that is independent of those for any other purpose, cell or generation."""
        place = (self.trial, cell, generation, zlib.crc32(purpose.encode()))
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=place))


def draw_key(rng: np.random.Generator) -> np.uint64:
    """A key for the counter-based generator inside compiled kernels."""
    return np.uint64(rng.bit_generator.random_raw())


def seed_torch(seed: int | None = None) -> None:
    """Seed torch if it is loaded. Without a seed, it catches up with the other generators."""
    global _latest_global_seed
    if seed is not None:
        _latest_global_seed = seed % GLOBAL_SEEDS
    if (torch := sys.modules.get("torch")) is None:
        return
    if torch.cuda.is_initialized():
        torch.manual_seed(_latest_global_seed)
    else:  # a hundred times quicker
        torch.default_generator.manual_seed(_latest_global_seed)


def seed_global_generators(seed: int) -> None:
    """Seed what users' code draws from when it has no generator of its own."""
    global _seedings
    _seedings += 1
    random.seed(seed % GLOBAL_SEEDS)
    np.random.seed(seed % GLOBAL_SEEDS)
    seed_torch(seed)


def seedings() -> int:
    """How often the global generators have been seeded, to tell whether other code has done so."""
    return _seedings


@contextlib.contextmanager
def seeded_global_generators(seed: int) -> Iterator[None]:
    """Seed `random`, `np.random` and torch for a while, and then put them back as they were."""
    with contextlib.ExitStack() as restoring:
        restoring.callback(random.setstate, random.getstate())
        restoring.callback(np.random.set_state, np.random.get_state(legacy=False))
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
            restoring.enter_context(torch.random.fork_rng(gpus))
        seed_global_generators(seed)
        yield
