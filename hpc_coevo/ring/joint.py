"""Training an encoder and a decoder together, as is usual outside coevolution."""

from collections.abc import Sequence

import numpy as np

from hpc_coevo.arrays import State
from hpc_coevo.config.autoencoders import CanonicalTraining
from hpc_coevo.errors import UserError
from hpc_coevo.nets.interface import ROLES, Engine, Epoch, Learner, Moments, UpdateRule
from hpc_coevo.ring.cell import Cell, CellContext, Report
from hpc_coevo.ring.member import Member


class JointTraining:
    """Trains both networks of a pair at once, keeping Adam's moments from epoch to epoch."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._moments = {role: Moments.zeros(engine.size(role)) for role in ROLES}

    def train(self, member: Member, epoch: Epoch) -> None:
        """Change a member that no other cell has seen yet."""
        encoder, decoder = (Learner(member.network(role), self._moments[role]) for role in ROLES)
        self._engine.train(encoder, decoder, epoch)

    def state(self) -> State:
        moments = {f"{role}_moments": self._moments[role].values for role in ROLES}
        return moments | {"steps": np.array(self._moments["encoder"].steps)}

    def restore(self, state: State) -> None:
        steps = int(state["steps"])
        self._moments = {role: Moments(state[f"{role}_moments"], steps) for role in ROLES}


class CanonicalCell(Cell):
    """The single-model baseline: a generation is an epoch at a fixed rate."""

    ring_settings = None
    _training: CanonicalTraining
    _joint: JointTraining

    def __init__(self, number: int, context: CellContext) -> None:
        assert isinstance(context.training, CanonicalTraining)
        self._training = context.training
        super().__init__(number, context, self._training.learning_rate, number)
        self._joint = JointTraining(context.engine)

    def advance(self, members: Sequence[Member], elapsed: float) -> Report:
        rate, objective = self._training.learning_rate, self.context.objective(self._training.loss)
        update_rule = UpdateRule(rate, self._training.optimiser == "adam")
        epoch = self.epoch(objective, update_rule, self.stream())
        self.member = self.member.changed(generation=self.member.generation + 1)
        self._joint.train(self.member, epoch)
        loss = self.context.loss(self.member, epoch.rows[: epoch.batch_size], objective, epoch.key)
        if not np.isfinite(loss):
            raise UserError(
                f"the model diverged in generation {self.member.generation}; "
                "lower training.learning_rate"
            )
        return Report(loss, self.number, self.number, 0)

    def state(self) -> State:
        return super().state() | self._joint.state()

    def restore(self, state: State) -> None:
        super().restore(state)
        self._joint.restore(state)
