"""Cells that train an encoder and a decoder together, as is usual outside coevolution."""

from collections.abc import Sequence

import numpy as np

from hpc_coevo.arrays import State
from hpc_coevo.config.autoencoders import CanonicalTraining
from hpc_coevo.errors import UserError
from hpc_coevo.nets.interface import ROLES, Epoch, Learner, Moments, Role, UpdateRule
from hpc_coevo.ring.cell import Cell, CellContext, Report
from hpc_coevo.ring.member import Member


class JointCell(Cell):
    """Keeps Adam's moments from one generation to the next."""

    _moments: dict[Role, Moments]

    def __init__(
        self, number: int, context: CellContext, learning_rate: float, founder: int
    ) -> None:
        super().__init__(number, context, learning_rate, founder)
        self.forget_moments()

    def forget_moments(self) -> None:
        self._moments = {role: Moments.zeros(len(self.member.network(role))) for role in ROLES}

    def trained(self, parent: Member, epochs: Sequence[Epoch]) -> Member:
        """A copy of `parent` for the next generation, after these epochs."""
        child = parent.changed(generation=self.member.generation + 1)
        encoder, decoder = (Learner(child.network(role), self._moments[role]) for role in ROLES)
        for epoch in epochs:
            self.context.engine.train(encoder, decoder, epoch)
        return child

    def state(self) -> State:
        moments = {f"{role}_moments": self._moments[role].values for role in ROLES}
        return super().state() | moments | {"steps": np.array(self._moments["encoder"].steps)}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._moments = {r: Moments(state[f"{r}_moments"], int(state["steps"])) for r in ROLES}


class CanonicalCell(JointCell):
    """The single-model baseline: a generation is an epoch at a fixed rate."""

    ring_settings = None
    _training: CanonicalTraining

    def __init__(self, number: int, context: CellContext) -> None:
        assert isinstance(context.training, CanonicalTraining)
        self._training = context.training
        super().__init__(number, context, self._training.learning_rate, number)

    def advance(self, members: Sequence[Member], elapsed: float) -> Report:
        rate, objective = self._training.learning_rate, self.context.objective(self._training.loss)
        update_rule = UpdateRule(rate, self._training.optimiser == "adam")
        epoch = self.epoch(objective, update_rule, self.stream())
        self.member = self.trained(self.member, [epoch])
        loss = self.context.loss(self.member, epoch.rows[: epoch.batch_size], objective, epoch.key)
        if not np.isfinite(loss):
            raise UserError(
                f"the model diverged in generation {self.member.generation}; "
                "lower training.learning_rate"
            )
        return Report(loss, self.number, self.number, 0)
