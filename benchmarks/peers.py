"""GOMEA on our problems, counted as our optimisers are: every call, up to the one that solves."""

import numpy as np


def gomea_run(fitness, size, target, budget, seed):
    """Whether the `gomea` package reaches the target, its evaluations and its best fitness."""
    import gomea

    class Counted(gomea.fitness.BBOFitnessFunctionDiscrete):
        calls, best, solved_at = 0, -np.inf, None

        def objective_function(self, objective_index, variables):
            value = float(fitness(np.asarray(variables, np.uint8)))
            if self.solved_at is None and self.calls < budget:
                self.calls, self.best = self.calls + 1, max(self.best, value)
                self.solved_at = self.calls if value >= target else None
            return value

    counted = Counted(size, value_to_reach=target)
    tree = gomea.linkage.LinkageTree()  # gomea does not keep it alive itself
    search = gomea.DiscreteGOMEA(
        fitness=counted,
        linkage_model=tree,
        max_number_of_evaluations=budget,
        random_seed=seed,
    )
    search.run()
    return counted.solved_at is not None, counted.solved_at or budget, counted.best
