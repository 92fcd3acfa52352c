"""The recipe for bits and for networks of any kind: Adam, from an easy loss to the final one."""

from dataclasses import replace

import numpy as np

from hpc_coevo.arrays import Floats, Indices, State, ceil_div
from hpc_coevo.nets.interface import Objective, UpdateRule
from hpc_coevo.ring.auto.recipe import Recipe, Stage
from hpc_coevo.ring.cell import CellContext
from hpc_coevo.ring.joint import JointTraining
from hpc_coevo.ring.member import Member

# Only the compiled engine centres the inputs, without which high rates kill hidden units.
_RATES = {"compiled": (3e-3, 1.5e-2), "autograd": (1e-3, 1e-2)}
_WIDE = 1000  # inputs; Adam moves a dense unit in proportion to them, so wider rows get lower rates
_BETAS = 0.9, 0.99
_SWITCH_START = 0.2  # the share of the run after which a typical cell's loss starts to change
_SWITCH_LENGTH = 0.6  # the share of the run that the change takes
_MOMENTUM = 0.7  # from generation to generation
_NOISE = 0.7  # on the inputs, as a share of the root mean squared validation error
_LEAST_STEPS = 50  # in a generation


class AdamRecipe(Recipe):
    """See `Recipe`. Each cell starts to change its loss at another point of the run."""

    scored_rows = 240
    setback = 0.1

    _start: Floats  # the weights from which the last generation trained
    _velocity: Floats

    def __init__(self, context: CellContext, rows: Indices, first: Member, cell: int) -> None:
        switch_start = _SWITCH_START * context.seeds.stream("turn", cell).uniform(0.5, 1.5)
        super().__init__(context, rows, first.changed(loss_switch_start=switch_start))
        low, high = _RATES[context.engine.name]
        is_compiled = context.engine.name == "compiled"
        factor = min(1.0, _WIDE / context.data.rows.shape[1]) if is_compiled else 1.0
        self.rates = factor * low, factor * high
        self.forget(first)

    def _blend(self, progress: float, switch_start: float) -> tuple[Objective, float]:
        """The mixture of losses at that point of the run, and the final loss's share in it."""
        share = min(max((progress - switch_start) / _SWITCH_LENGTH, 0.0), 1.0)
        easy = "cross-entropy" if self.context.engine.sigmoid_output else "mse"
        weights = zip(
            Objective.named(easy), Objective.named(self.context.training.loss), strict=True
        )
        return Objective(*((1 - share) * first + share * last for first, last in weights)), share

    def score(self, member: Member, progress: float) -> float:
        return self.context.loss(member, self.scored, self._blend(progress, _SWITCH_START)[0])

    def train(self, child: Member, stage: Stage, rng: np.random.Generator) -> float:
        context = self.context
        blend, share = self._blend(stage.progress, child["loss_switch_start"])
        kind = self.objective
        noise = kind.input_noise or _NOISE * self.validation_rmse(child)
        objective = blend._replace(kl=kind.kl, latent_noise=kind.latent_noise, input_noise=noise)
        # Nesterov's momentum, on the path from generation to generation.
        self._velocity = _MOMENTUM * self._velocity + (child.weights - self._start)
        self._start = child.weights + (_MOMENTUM * stage.decay) * self._velocity
        child.weights[:] = self._start
        update_rule = UpdateRule(stage.rate, True, *_BETAS)
        steps_per_epoch = ceil_div(len(self.rows), context.training.batch_size)
        for _ in range(ceil_div(_LEAST_STEPS, steps_per_epoch)):
            epoch = context.epoch(self.rows, objective, update_rule, rng)
            self._adam.train(child, replace(epoch, centre=context.centre))
        return share

    def adopt(self, member: Member) -> None:
        self._start, self._velocity = member.weights, np.zeros_like(member.weights)

    def forget(self, member: Member) -> None:
        self.adopt(member)
        self._adam = JointTraining(self.context.engine)

    def state(self) -> State:
        return self._adam.state() | {"start": self._start, "velocity": self._velocity}

    def restore(self, state: State) -> None:
        self._adam.restore(state)
        self._start, self._velocity = state["start"], state["velocity"]
