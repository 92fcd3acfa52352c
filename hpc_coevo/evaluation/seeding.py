"""Giving each evaluation its own state of `random`, `np.random` and torch."""

import random
import time

import numpy as np

from hpc_coevo import randomness

_CALLS_OBSERVED = 200  # without a draw, before a function is taken not to draw
_QUICK_SECONDS = 5e-4  # beside a slower call, the 12 microseconds of seeding do not matter


class EvaluationSeeder:
    """Seeds the global generators from an evaluation's number, wherever it is carried out.

    Seeding `random` and `np.random` can take longer than a cheap function. So that is left out for
    one that is quick and has not been seen to draw. Should it draw after all, a twin of each
    generator shows that, and the task is repeated with its seeds.
    """

    def __init__(self, first_seed: int) -> None:
        self._first_seed = first_seed
        self._twin_random, self._twin_numpy = random.Random(), np.random.RandomState()
        self._calls_to_observe, self._observing_since = _CALLS_OBSERVED, 0.0
        self._observed_seconds = 0.0
        self._skipping, self._seedings = False, 0

    def _generators_untouched(self) -> bool:
        """Whether the generators still draw what their twins do."""
        in_step = random.random() == self._twin_random.random()
        return in_step and np.random.random() == self._twin_numpy.random()

    def begin_task(self) -> None:
        if self._skipping and self._seedings != randomness.seedings():
            self._skipping = False  # the user's own optimiser has had the generators since

    def before_call(self, number: int) -> None:
        seed = (self._first_seed + number) % randomness.GLOBAL_SEEDS
        if self._observing_since:
            self._end_observation()
        if self._skipping:
            randomness.seed_torch(seed)
            return
        randomness.seed_global_generators(seed)
        self._seedings = randomness.seedings()
        if self._calls_to_observe:
            self._twin_random.seed(seed)
            self._twin_numpy.seed(seed)
            self._observing_since = time.perf_counter()

    def task_stands(self) -> bool:
        """False if a call has drawn without its seed, so that the task must be repeated."""
        if self._observing_since:
            self._end_observation()
        elif self._skipping:
            self._skipping = self._generators_untouched()
            return self._skipping
        return True

    def _end_observation(self) -> None:
        self._observed_seconds += time.perf_counter() - self._observing_since
        self._calls_to_observe, self._observing_since = self._calls_to_observe - 1, 0.0
        if not self._generators_untouched():
            self._calls_to_observe = 0
        elif not self._calls_to_observe:
            self._skipping = self._observed_seconds < _CALLS_OBSERVED * _QUICK_SECONDS
