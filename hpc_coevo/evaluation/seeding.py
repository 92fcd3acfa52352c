"""Giving each evaluation its own state of `random`, `np.random` and torch."""

import random
import time

import numpy as np

from hpc_coevo.randomness import seed_global_generators, seed_torch

_CALLS_OBSERVED = 200  # without a draw, before a function is taken not to draw
_QUICK_SECONDS = 5e-4  # beside a slower call, the 12 microseconds of seeding do not matter


class EvaluationSeeder:
    """Seeds the global generators from an evaluation's number, wherever it is carried out.

    Seeding can take longer than a cheap function. So it is left out for one that is quick and has
    not been seen to draw. Should it draw after all, a twin of each generator shows that, and the
    call is repeated with its seed.
    """

    def __init__(self, first_seed: int) -> None:
        self._first_seed = first_seed
        self._twin_random, self._twin_numpy = random.Random(), np.random.RandomState()
        self._calls_to_observe, self._began = _CALLS_OBSERVED, 0.0
        self._observed_seconds = 0.0
        self._skipping = False

    def _generators_untouched(self) -> bool:
        """Whether the generators still draw what their twins do."""
        in_step = random.random() == self._twin_random.random()
        return in_step and np.random.random() == self._twin_numpy.random()

    def before_calls(self) -> None:
        """Other code, such as the user's optimiser, may have drawn since the last evaluation."""
        if self._skipping and not self._generators_untouched():
            self._skipping = False

    def before(self, number: int) -> None:
        seed = (self._first_seed + number) % 2**32
        if self._skipping:
            seed_torch(seed)
            return
        seed_global_generators(seed)
        if self._calls_to_observe:
            self._twin_random.seed(seed)
            self._twin_numpy.seed(seed)
            self._began = time.perf_counter()

    def call_stands(self) -> bool:
        """False if the call has drawn without a seed, and must be repeated."""
        if self._skipping:
            self._skipping = self._generators_untouched()
            return self._skipping
        if self._calls_to_observe:
            self._observed_seconds += time.perf_counter() - self._began
            self._calls_to_observe -= 1
            if not self._generators_untouched():
                self._calls_to_observe = 0
            elif not self._calls_to_observe:
                self._skipping = self._observed_seconds < _CALLS_OBSERVED * _QUICK_SECONDS
        return True
