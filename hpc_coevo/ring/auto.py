"""A cell of lipi-auto: it trains a pair jointly, from the mean of its neighbourhood's pairs.

All cells start from the same weights, with different learning rates and different moments at
which their loss starts to turn into the final one. They stay related, so their mean is usually
better than any of them. When it is not, a cell takes over its best neighbour's weights and
moves towards that neighbour's rate and moment.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpc_coevo.arrays import Floats, State, ceil_div
from hpc_coevo.config.autoencoders import AutoTraining, Loss, Ring
from hpc_coevo.nets.interface import Objective, UpdateRule
from hpc_coevo.ring.cell import CellContext, Report
from hpc_coevo.ring.joint import JointCell
from hpc_coevo.ring.member import Member

# Only the compiled engine centres the inputs, without which high rates kill hidden units.
_RATES = {"compiled": (3e-3, 1.5e-2), "autograd": (1e-3, 1e-2)}
_WIDE = 1000  # inputs; Adam moves a dense unit in proportion to them, so wider rows get lower rates
_WARM_UP = 3  # generations
_TURN, _TURN_LENGTH, _DECAY = 0.2, 0.6, 0.6  # shares of the run
_SETBACK = 0.1  # in one generation, which shows that the rate is too high
_MOMENTUM = 0.7  # from generation to generation
_NOISE = 0.7  # on the inputs, as a share of the root mean squared validation error
_LEAST_STEPS, _SCORED_ROWS = 50, 240


def _spread(number: int, cells: int) -> float:
    """Evenly from 0 to 1: up along one side of the ring and down along the other."""
    return 0.5 if cells == 1 else min(2 * number, 2 * (cells - number) - 1) / (cells - 1)


class AutoCell(JointCell):
    ring_settings, training_settings, default_kind = Ring, AutoTraining, "ae"

    @staticmethod
    def default_loss(kind: str) -> Loss:
        return "l1"

    def __init__(self, number: int, context: CellContext) -> None:
        assert isinstance(context.training, AutoTraining)
        self._training, self.chosen_by = context.training, context.training.loss
        low, high = _RATES[context.engine.name]
        rate = low * (high / low) ** _spread(number, context.ring.cells)
        if context.engine.name == "compiled":
            rate *= min(1.0, _WIDE / context.data.rows.shape[1])
        super().__init__(number, context, self._training.learning_rate or rate, founder=0)
        turn = _TURN * context.seeds.stream("turn", number).uniform(0.5, 1.5)
        self.member = self.member.changed(loss_switch_start=turn)
        self._start, self._velocity = self.member.weights, np.zeros_like(self.member.weights)
        scored = context.seeds.stream("scored").permutation(context.data.validation)
        self._scored = scored[:_SCORED_ROWS].copy()

    def _blend(self, progress: float, turn: float) -> tuple[Objective, float]:
        """From a loss that is easy to descend to the one that the user asked for."""
        share = min(max((progress - turn) / _TURN_LENGTH, 0.0), 1.0)
        easy = "cross-entropy" if self.context.engine.sigmoid_output else "mse"
        first, last = Objective.named(easy), Objective.named(self._training.loss)
        return Objective(
            *((1 - share) * a + share * b for a, b in zip(first, last, strict=True))
        ), share

    def _score(self, member: Member, progress: float) -> float:
        """On validation rows, and with one blend for all cells."""
        return self.context.loss(member, self._scored, self._blend(progress, _TURN)[0])

    def _parent(
        self, members: Sequence[Member], progress: float, rng: np.random.Generator
    ) -> tuple[Member, float, int]:
        """What to train from, its score, and the cell whose line it continues."""
        own, scores = members[0], [member["score"] for member in members]
        if len(members) == 1 or not own.generation:
            return own, scores[0], self.number
        # Written with differences, weights on which all agree keep their exact value.
        pull = sum((member.weights - own.weights for member in members[1:]), np.float32(0))
        mean = own.changed(own.weights + pull / len(members))
        score, best = self._score(mean, progress), int(np.argmin(scores))
        if score <= scores[best]:
            return mean, score, self.number
        winner = members[best]
        self._start, self._velocity = winner.weights, np.zeros_like(own.weights)
        rate = math.sqrt(own["learning_rate"] * winner["learning_rate"]) * rng.lognormal(0, 0.1)
        heir = winner.changed(
            learning_rate=rate,
            loss_switch_start=(own["loss_switch_start"] + winner["loss_switch_start"]) / 2,
        )
        return heir, scores[best], self.neighbourhood[best]

    def _ahead(self, weights: Floats, decay: float) -> Floats:
        """Nesterov's momentum on the path from generation to generation."""
        self._velocity = _MOMENTUM * self._velocity + (weights - self._start)
        self._start = weights + (_MOMENTUM * decay) * self._velocity
        return self._start

    def advance(self, members: Sequence[Member], elapsed: float) -> Report:
        training, rng, generation = self._training, self.stream(), self.member.generation
        overdue = min(elapsed / (training.deadline_seconds or math.inf), 0.999)
        progress = max((generation + 0.5) / training.generations, overdue)
        decay = min((1 - progress) / _DECAY, 1.0)
        parent, before, line = self._parent(members, progress, rng)
        rate = training.learning_rate or parent["learning_rate"]

        blend, share = self._blend(progress, parent["loss_switch_start"])
        kind = self.context.objective(training.loss)
        unseen = self.context.error(parent, self._scored, "mse")
        noise = kind.input_noise or _NOISE * math.sqrt(min(unseen, 1))
        objective = blend._replace(kl=kind.kl, latent_noise=kind.latent_noise, input_noise=noise)
        update_rule = UpdateRule(rate * min((generation + 0.5) / _WARM_UP, decay), True, 0.9, 0.99)
        passes = ceil_div(_LEAST_STEPS, ceil_div(len(self.rows), training.batch_size))
        epochs = [self.epoch(objective, update_rule, rng) for _ in range(passes)]
        centred = [replace(epoch, centre=self.context.centre) for epoch in epochs]
        child = self.trained(parent.changed(self._ahead(parent.weights, decay)), centred)

        score = self._score(child, progress + 1 / training.generations)
        diverged = not (math.isfinite(score) and np.isfinite(child.weights).all())
        if diverged:
            child, score, rate = parent.changed(generation=generation + 1), before, rate / 4
            self._start, self._velocity = child.weights, np.zeros_like(child.weights)
            self.forget_moments()
        elif score > before + _SETBACK * abs(before):
            rate *= 0.8
        self.member = child.changed(score=score, learning_rate=training.learning_rate or rate)
        return Report(score, line, line, float(diverged), share)

    def state(self) -> State:
        return super().state() | {"start": self._start, "velocity": self._velocity}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._start, self._velocity = state["start"], state["velocity"]
