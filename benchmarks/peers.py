"""GOMEA on our problems, counted as `daga-auto` is.

There is one rule for both: an evaluation is a string that was not evaluated before. `daga-auto`
looks repeated strings up in its own memory, so GOMEA gets such a memory here.
"""

import numpy as np

# A search that proposes only known strings this many times in a row has nothing more to offer.
MOST_REPEATS_IN_A_ROW = 1_000_000


class DistinctEvaluations:
    """A fitness to maximise that answers repeated strings from memory and counts the others."""

    def __init__(self, fitness, target, budget, most_repeats=MOST_REPEATS_IN_A_ROW):
        self._fitness, self._target, self._budget = fitness, target, budget
        self._most_repeats = most_repeats
        self._known = {}
        self._repeats_in_a_row = 0
        self.best = -np.inf

    @property
    def used(self):
        return len(self._known)

    @property
    def solved(self):
        return self.best >= self._target

    @property
    def finished(self):
        stuck = self._repeats_in_a_row >= self._most_repeats
        return self.solved or self.used >= self._budget or stuck

    def __call__(self, bits):
        key = np.packbits(bits).tobytes()
        if key in self._known:
            self._repeats_in_a_row += 1
        else:
            self._repeats_in_a_row = 0
            self._known[key] = float(self._fitness(bits))
            self.best = max(self.best, self._known[key])
        return self._known[key]


def gomea_run(fitness, size, target, budget, seed, most_repeats=MOST_REPEATS_IN_A_ROW):
    """Whether the `gomea` package reaches the target, its evaluations and its best fitness.

    An unsolved trial counts at its budget, as ours do.
    """
    import gomea

    counted = DistinctEvaluations(fitness, target, budget, most_repeats)

    class Fitness(gomea.fitness.BBOFitnessFunctionDiscrete):
        def objective_function(self, objective_index, variables):
            if counted.finished:
                # gomea's own limit would count repeats, so it has none. It ends at its target.
                return target
            return counted(np.asarray(variables, np.uint8))

    # gomea does not keep these two alive itself.
    function, tree = Fitness(size, value_to_reach=target), gomea.linkage.LinkageTree()
    gomea.DiscreteGOMEA(fitness=function, linkage_model=tree, random_seed=seed).run()
    if not counted.finished:
        raise RuntimeError(f"gomea ended by itself after {counted.used} of {budget} evaluations")
    return counted.solved, counted.used if counted.solved else budget, counted.best
