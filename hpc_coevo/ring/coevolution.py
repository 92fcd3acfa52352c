"""A cell of Lipi-AE: Algorithms 2 and 3 of Hemberg, Toutouh and O'Reilly (2024)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpc_coevo.arrays import Doubles, Floats
from hpc_coevo.config.autoencoders import LipiRing, LipiTraining
from hpc_coevo.nets.interface import ROLES, Epoch, Learner, Objective, Partners, Role, UpdateRule
from hpc_coevo.randomness import draw_key
from hpc_coevo.ring.cell import Cell, CellContext, Report
from hpc_coevo.ring.member import Member
from hpc_coevo.ring.selection import fitness, tournament, worst

_LOWEST_RATE = 1e-9  # the paper's Gaussian mutation could make a rate negative
_PARTNER_ROLE: dict[Role, Role] = {"encoder": "decoder", "decoder": "encoder"}


class Individual(NamedTuple):
    """One encoder or decoder."""

    weights: Floats
    parent: int  # the cell that it came from
    founder: float  # the cell whose first network it descends from


Populations = dict[Role, list[Individual]]


class CoevolvingCell(Cell):
    """Trains offspring of the neighbourhood's best networks against the others, and keeps the best.

    For a variant of Lipi-AE, subclass it and change `offspring`. See `Cell` for its arguments.

    >>> import hpc_coevo
    >>> class Clipped(hpc_coevo.CoevolvingCell):
    ...     def offspring(self, role, parent, partners, epoch):
    ...         return super().offspring(role, parent, partners, epoch).clip(-0.1, 0.1)
    >>> settings = {"algorithm": Clipped, "data.dimensions": 20, "training.generations": 2}
    >>> hpc_coevo.run(settings, "runs")[0].config["algorithm"]
    'Clipped'
    """

    ring_settings, training_settings = LipiRing, LipiTraining
    _ring: LipiRing
    _training: LipiTraining
    _objective: Objective

    def __init__(self, number: int, context: CellContext) -> None:
        assert isinstance(context.ring, LipiRing) and isinstance(context.training, LipiTraining)
        self._ring, self._training = context.ring, context.training
        self._objective = context.objective(self._training.loss)
        super().__init__(number, context, self._training.learning_rate, number)

    def advance(self, members: Sequence[Member], elapsed: float) -> Report:
        """The comments give the lines of the paper's Algorithm 2."""
        rng = self.stream()
        parents: Populations = {
            role: [
                Individual(member.network(role), cell, member[f"{role}_founder"])
                for cell, member in zip(self.neighbourhood, members, strict=True)
            ]
            for role in ROLES
        }
        rate = self._mutated_rate(rng)  # line 1
        losses = self._evaluate(parents, rng)[1]  # line 2
        update_rule = UpdateRule(rate, self._training.optimiser == "adam")
        epoch = self.epoch(self._objective, update_rule, rng)
        survivors = {role: list(parents[role]) for role in ROLES}
        finite = []  # for each offspring
        for role in ROLES:
            other = _PARTNER_ROLE[role]
            choice = rng.integers(len(members), size=epoch.batches)  # lines 5 and 9
            partners = Partners([individual.weights for individual in parents[other]], choice)
            for place in worst(losses[role], self._ring.offspring):
                parent = parents[role][tournament(losses[role], self._ring.tournament, rng)]
                child = self.offspring(role, parent.weights, partners, epoch)  # lines 3 to 12
                finite.append(bool(np.isfinite(child).all()))
                if finite[-1]:
                    survivors[role][place] = parent._replace(weights=child)
        pair_losses, losses = self._evaluate(survivors, rng)  # line 13
        best = tuple(int(np.argmin(losses[role])) for role in ROLES)  # line 14
        encoder, decoder = survivors["encoder"][best[0]], survivors["decoder"][best[1]]
        diverged = 1 - float(np.mean(finite))
        if not np.isfinite(pair_losses[best]):
            encoder, decoder, diverged = parents["encoder"][0], parents["decoder"][0], 1.0
        self.member = Member.of(
            encoder.weights,
            decoder.weights,
            generation=self.member.generation + 1,
            learning_rate=rate,
            encoder_founder=encoder.founder,
            decoder_founder=decoder.founder,
        )
        return Report(pair_losses[best], encoder.parent, decoder.parent, diverged)

    def _mutated_rate(self, rng: np.random.Generator) -> float:
        rate = self.member["learning_rate"]
        if rng.random() >= self._training.mutation_probability:
            return rate
        return max(rate + rng.normal(0, self._training.mutation_deviation), _LOWEST_RATE)

    def _evaluate(
        self, populations: Populations, rng: np.random.Generator
    ) -> tuple[Doubles, dict[Role, Doubles]]:
        """Algorithm 3: all pairs on one random batch.

        Returns:
            The loss of each pair, with encoders by rows, and by role the loss of each network.
        """
        size = min(self._training.batch_size, len(self.rows))
        batch = self.rows[rng.choice(len(self.rows), size, replace=False)]
        encoders, decoders = ([one.weights for one in populations[role]] for role in ROLES)
        engine, concept = self.context.engine, self._ring.solution_concept
        losses = engine.pair_losses(encoders, decoders, batch, self._objective, draw_key(rng))
        return losses, {"encoder": fitness(losses, concept), "decoder": fitness(losses.T, concept)}

    def offspring(self, role: Role, parent: Floats, partners: Partners, epoch: Epoch) -> Floats:
        """A trained copy of one network.

        Args:
            role: "encoder" or "decoder".
            parent: Its parameters in PyTorch's order, as one flat array. It must not be changed.
            partners: The neighbourhood's networks of the other role, which stay frozen.
            epoch: The rows, the loss and the update rule.
        """
        child = Learner(parent.copy())
        if role == "encoder":
            self.context.engine.train(child, partners, epoch)
        else:
            self.context.engine.train(partners, child, epoch)
        return child.weights
