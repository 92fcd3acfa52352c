"""A cell of Lipi-AE: Algorithms 2 and 3 of Hemberg, Toutouh and O'Reilly (2024)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpc_coevo.arrays import Doubles, Floats
from hpc_coevo.config.autoencoders import LipiRing, LipiTraining
from hpc_coevo.nets.interface import ROLES, Epoch, Learner, Partners, Role, UpdateRule
from hpc_coevo.randomness import draw_key
from hpc_coevo.ring.cell import Cell, CellContext, Report
from hpc_coevo.ring.member import Member
from hpc_coevo.ring.selection import fitness, tournament, worst

_LOWEST_RATE = 1e-9


class Individual(NamedTuple):
    weights: Floats
    parent: int
    founder: float


Populations = dict[Role, list[Individual]]


class CoevolvingCell(Cell):
    def __init__(self, number: int, context: CellContext) -> None:
        assert isinstance(context.ring, LipiRing) and isinstance(context.training, LipiTraining)
        self._ring, self._training = context.ring, context.training
        self._objective = context.objective(self._training.loss)
        super().__init__(number, context, self._training.learning_rate, number)

    def advance(self, members: Sequence[Member], elapsed: float) -> Report:
        rng = self.stream()
        parents: Populations = {
            role: [
                Individual(member.network(role), cell, member[f"{role}_founder"])
                for cell, member in zip(self.neighbourhood, members, strict=True)
            ]
            for role in ROLES
        }
        rate = self._mutated_rate(rng)  # line 1
        scores = self._evaluate(parents, rng)[1]  # line 2
        update_rule = UpdateRule(rate, self._training.optimiser == "adam")
        epoch = self.epoch(self._objective, update_rule, rng)
        survivors = {role: list(parents[role]) for role in ROLES}
        offspring = []
        for role, other in ROLES, ROLES[::-1]:
            choice = rng.integers(len(members), size=epoch.batches)  # lines 5 and 9
            partners = Partners([individual.weights for individual in parents[other]], choice)
            for place in worst(scores[role], self._ring.offspring):
                parent = parents[role][tournament(scores[role], self._ring.tournament, rng)]
                child = self._trained(role, parent, partners, epoch)  # lines 3 to 12
                offspring.append(bool(np.isfinite(child.weights).all()))
                if offspring[-1]:
                    survivors[role][place] = child
        losses, scores = self._evaluate(survivors, rng)  # line 13
        best = tuple(int(np.argmin(scores[role])) for role in ROLES)  # line 14
        encoder, decoder = survivors["encoder"][best[0]], survivors["decoder"][best[1]]
        diverged = 1 - float(np.mean(offspring))
        if not np.isfinite(losses[best]):
            encoder, decoder, diverged = parents["encoder"][0], parents["decoder"][0], 1.0
        self.member = Member.of(
            encoder.weights,
            decoder.weights,
            generation=self.member.generation + 1,
            learning_rate=rate,
            encoder_founder=encoder.founder,
            decoder_founder=decoder.founder,
        )
        return Report(losses[best], encoder.parent, decoder.parent, diverged)

    def _mutated_rate(self, rng: np.random.Generator) -> float:
        rate = self.member["learning_rate"]
        if rng.random() >= self._training.mutation_probability:
            return rate
        return max(rate + rng.normal(0, self._training.mutation_deviation), _LOWEST_RATE)

    def _evaluate(
        self, populations: Populations, rng: np.random.Generator
    ) -> tuple[Doubles, dict[Role, Doubles]]:
        """Algorithm 3: all pairs on one random batch."""
        size = min(self._training.batch_size, len(self.rows))
        batch = self.rows[rng.choice(len(self.rows), size, replace=False)]
        encoders, decoders = ([one.weights for one in populations[role]] for role in ROLES)
        engine, concept = self.context.engine, self._ring.solution_concept
        losses = engine.pair_losses(encoders, decoders, batch, self._objective, draw_key(rng))
        return losses, {"encoder": fitness(losses, concept), "decoder": fitness(losses.T, concept)}

    def _trained(
        self, role: Role, parent: Individual, partners: Partners, epoch: Epoch
    ) -> Individual:
        # The partners stay frozen, so each offspring can take all its steps in one go.
        child = Learner(parent.weights.copy())
        if role == "encoder":
            self.context.engine.train(child, partners, epoch)
        else:
            self.context.engine.train(partners, child, epoch)
        return parent._replace(weights=child.weights)
