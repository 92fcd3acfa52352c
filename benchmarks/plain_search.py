"""A DAGA generation in plain PyTorch and NumPy, and the same GA as ours in DEAP."""

import random

import numpy as np
import torch
from torch.nn import functional

from hpc_coevo.problems.knapsack import Knapsack
from hpc_coevo.problems.maxsat import MaxSat


def numpy_fitness(problem):
    """The problem's fitness for a whole population, vectorised."""
    if isinstance(problem, MaxSat):
        literals = np.array(problem.clauses)
        return lambda x: (x[:, abs(literals) - 1] == (literals > 0)).any(axis=2).sum(axis=1)

    def knapsack(x):
        over = np.maximum(x @ problem.weights.T - problem.capacities, 0).sum(axis=1)
        return np.where(over > 0, -over, x @ problem.profits)

    def hiff(x):
        ones, total, length = (x ^ problem.mask).astype(np.int16), x.shape[1], 1
        while ones.shape[1] > 1:
            ones, length = ones[:, ::2] + ones[:, 1::2], 2 * length
            total = total + length * ((ones == 0) | (ones == length)).sum(axis=1)
        return total

    return knapsack if isinstance(problem, Knapsack) else hiff


class PlainDaga:
    def __init__(self, problem, settings):
        self.settings, self.fitness, self.rng = (
            settings,
            numpy_fitness(problem),
            np.random.default_rng(0),
        )
        size, hidden = problem.space.size, settings.hidden
        reach = 4 * (6 / (size + hidden)) ** 0.5
        self.weights = torch.empty(size, hidden).uniform_(-reach, reach).requires_grad_()
        self.biases = [torch.zeros(width, requires_grad=True) for width in (hidden, size)]
        groups = [{"params": [self.weights], "weight_decay": 2e-4}, {"params": self.biases}]
        self.optimiser = torch.optim.SGD(groups, settings.learning_rate)
        self.members = problem.space.random(settings.population, self.rng)
        self.scores = self.fitness(self.members)
        assert (self.scores == problem(self.members)).all()

    def denoise(self, rows):
        noisy = torch.where(torch.rand_like(rows) < self.settings.corruption, 1 - rows, rows)
        hidden = torch.addmm(self.biases[0], noisy, self.weights).sigmoid()
        return functional.linear(hidden, self.weights, self.biases[1])

    def train(self):
        order = np.argsort(-self.scores)
        first = np.unique(np.packbits(self.members[order], axis=1), axis=0, return_index=True)[1]
        chosen = order[np.sort(first)[: round(self.settings.top_fraction * len(order))]]
        fittest = torch.from_numpy(self.members[chosen]).float()
        for _ in range(self.settings.epochs):
            for batch in fittest[torch.randperm(len(fittest))].split(20):
                self.optimiser.zero_grad()
                loss = functional.binary_cross_entropy_with_logits(
                    self.denoise(batch), batch, reduction="sum"
                )
                (loss / len(batch)).backward()
                self.optimiser.step()

    def generation(self):
        self.train()
        members, scores = self.members, self.scores
        a, b = self.rng.integers(len(members), size=(2, len(members)))
        with torch.no_grad():
            parents = torch.from_numpy(members[np.where(scores[a] > scores[b], a, b)]).float()
            chances = self.denoise(parents).sigmoid()
            children = (torch.rand_like(chances) < chances).to(torch.uint8).numpy()
        fitness = self.fitness(children)
        if not self.settings.window:
            children[0], fitness[0] = members[scores.argmax()], scores.max()
            self.members, self.scores = children, fitness
            return
        for child, score in zip(children, fitness, strict=True):
            window = self.rng.choice(len(members), self.settings.window, replace=False)
            nearest = window[(members[window] != child).sum(axis=1).argmin()]
            if score > scores[nearest]:
                members[nearest], scores[nearest] = child, score


def deap_ga(size, population, generations):
    """MaxOnes, whose fitness costs next to nothing. Gives the number of evaluations."""
    import array

    from deap import algorithms, base, creator, tools

    if not hasattr(creator, "String"):
        creator.create("Highest", base.Fitness, weights=(1.0,))
        creator.create("String", array.array, typecode="b", fitness=creator.Highest)
    box = base.Toolbox()
    box.register("evaluate", lambda string: (sum(string),))
    box.register("mate", tools.cxTwoPoint)
    box.register("mutate", tools.mutFlipBit, indpb=1 / size)
    box.register("select", tools.selTournament, tournsize=3)
    members = [creator.String(random.choices([0, 1], k=size)) for _ in range(population)]
    return sum(
        algorithms.eaSimple(members, box, 0.9, 1, generations, verbose=False)[1].select("nevals")
    )
