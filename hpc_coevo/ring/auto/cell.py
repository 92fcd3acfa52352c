"""A cell of lipi-auto: it trains a pair jointly, from the mean of its neighbourhood's pairs.

All cells start from the same weights, with different learning rates. They stay related, so their
mean is usually better than any of them. When it is not, a cell takes over its best neighbour's
weights and moves towards that neighbour's rate.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hpc_coevo.arrays import State
from hpc_coevo.config.autoencoders import (
    AutoTraining,
    LinearPathModel,
    Loss,
    Model,
    OpenModel,
    Training,
)
from hpc_coevo.config.settings import RingSettings
from hpc_coevo.data.dataset import Dataset
from hpc_coevo.ring.auto import choices
from hpc_coevo.ring.auto.adam_recipe import AdamRecipe
from hpc_coevo.ring.auto.recipe import Recipe, Stage
from hpc_coevo.ring.cell import Cell, CellContext, Report
from hpc_coevo.ring.member import Member

_WARM_UP = 3  # generations, over which the rate rises
_DECAY_LENGTH = 0.6  # the last share of the run, over which the rate falls to zero
_MUTATION = 0.1  # the deviation of the logarithm of an inherited rate
_AFTER_SETBACK = 0.8  # times the rate
_AFTER_DIVERGENCE = 0.25
_ALMOST_DONE = 0.999  # the progress at the deadline, which leaves a rate above zero


def _spread(number: int, cells: int) -> float:
    """Evenly from 0 to 1: up along one side of the ring and down along the other."""
    return 0.5 if cells == 1 else min(2 * number, 2 * (cells - number) - 1) / (cells - 1)


class AutoCell(Cell):
    """See `Cell`. It chooses what to train from; a `Recipe` trains."""

    revision = 2
    training_settings = AutoTraining
    model_settings = OpenModel
    default_kind = "ae"
    default_noise = None  # it follows from the data

    _training: AutoTraining
    _recipe: Recipe

    @staticmethod
    def default_loss(kind: str) -> Loss:
        return "l1"

    @staticmethod
    def completed_settings(run: RingSettings, data: Dataset) -> tuple[Model, Training]:
        return choices.completed_settings(run.model, run.training, data)

    @staticmethod
    def warm_up(context: CellContext) -> None:
        if isinstance(context.model, LinearPathModel):
            cell = AutoCell(0, context)
            cell._recipe.train(cell.member, Stage(0, 0, 0), cell.stream())
        else:
            Cell.warm_up(context)

    @staticmethod
    def rough_seconds(run: RingSettings) -> float:
        """Only generated data has a known cost, and that is made of bits."""
        model, training = choices.for_adam(run.model, run.training)
        return Cell.rough_seconds(replace(run, model=model, training=training))

    def __init__(self, number: int, context: CellContext) -> None:
        assert isinstance(context.training, AutoTraining)
        self._training, self.chosen_by = context.training, context.training.loss
        super().__init__(number, context, founder=0)
        self._recipe = self._new_recipe()
        low, high = self._recipe.rates
        rate = low * (high / low) ** _spread(number, context.ring.cells)
        self.member = self._recipe.first.changed(learning_rate=self._training.learning_rate or rate)

    def _new_recipe(self) -> Recipe:
        if not isinstance(self.context.model, LinearPathModel):
            return AdamRecipe(self.context, self.rows, self.member, self.number)
        from hpc_coevo.ring.auto.soap_recipe import SoapRecipe  # planning must not load numba

        return SoapRecipe(self.context, self.rows, self.member)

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
        score, best = self._recipe.score(mean, progress), int(np.argmin(scores))
        if score <= scores[best]:
            return mean, score, self.number
        winner = members[best]
        self._recipe.adopt(winner)
        rate = math.sqrt(own["learning_rate"] * winner["learning_rate"])
        heir = winner.changed(
            learning_rate=rate * rng.lognormal(0, _MUTATION),
            loss_switch_start=(own["loss_switch_start"] + winner["loss_switch_start"]) / 2,
        )
        return heir, scores[best], self.neighbourhood[best]

    def advance(self, members: Sequence[Member], elapsed: float) -> Report:
        training, recipe = self._training, self._recipe
        rng, generation = self.stream(), self.member.generation
        time_used = min(elapsed / (training.deadline_seconds or math.inf), _ALMOST_DONE)
        progress = max((generation + 0.5) / training.generations, time_used)
        parent, before, line = self._parent(members, progress, rng)

        rate = training.learning_rate or parent["learning_rate"]
        warmth = (generation + 0.5) / _WARM_UP
        decay = min((1 - progress) / _DECAY_LENGTH, 1.0)
        child = parent.changed(generation=generation + 1)
        share = recipe.train(child, Stage(progress, rate * min(warmth, decay), decay), rng)

        score = recipe.score(child, progress + 1 / training.generations)
        diverged = not (math.isfinite(score) and np.isfinite(child.weights).all())
        if diverged:
            child, score = parent.changed(generation=generation + 1), before
            rate *= _AFTER_DIVERGENCE
            recipe.forget(child)
        elif score > before + recipe.setback * abs(before):
            rate *= _AFTER_SETBACK
        self.member = child.changed(score=score, learning_rate=training.learning_rate or rate)
        recipe.observe(self.member)
        return Report(score, line, line, float(diverged), share)

    def final_member(self) -> Member:
        return self._recipe.final(self.member)

    def state(self) -> State:
        sizes = {"encoder_size": np.array(self.member.encoder_size)}  # for exporting it unfinished
        return super().state() | self._recipe.state() | sizes

    def restore(self, state: State) -> None:
        super().restore(state)
        self._recipe.restore(state)
