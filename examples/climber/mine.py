"""Your own optimiser: any class with `ask` and `tell`. It needs no code for saving."""


class Climber:
    """Flips some bits of the best string so far, and keeps the result unless it is worse."""

    def __init__(self, space, rng, flips=1):
        self.space, self.rng, self.flips = space, rng, flips
        self.best, self.best_score = space.random(1, rng)[0], float("-inf")

    def ask(self):
        child = self.best.copy()
        child[self.rng.choice(self.space.size, self.flips, replace=False)] ^= 1
        return [child]

    def tell(self, solutions, fitness):
        score = self.space.scores(fitness)[0]  # higher is better, whatever the goal
        if score >= self.best_score:
            self.best, self.best_score = solutions[0], score
