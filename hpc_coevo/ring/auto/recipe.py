"""How a cell of lipi-auto trains and scores a pair. Which pair to train is the cell's business."""

import abc
import math
from typing import NamedTuple

import numpy as np

from hpc_coevo.arrays import Indices, State
from hpc_coevo.ring.auto.choices import completed_objective
from hpc_coevo.ring.cell import CellContext
from hpc_coevo.ring.member import Member


class Stage(NamedTuple):
    """Where a generation stands in the run."""

    progress: float  # from 0 to 1
    rate: float  # the learning rate, after warming up and decay
    decay: float  # 1 at first, and falling to 0 at the end


class Recipe(abc.ABC):
    """One cell's way of training, with the state of its optimiser.

    Args:
        rows: the cell's share of the training rows.
        first: the member that the cell starts from.
    """

    scored_rows: int  # the most validation rows by which members are compared
    rates: tuple[float, float]  # the range over which the cells' learning rates start
    setback: float  # a rise of the score by this share shows that the rate is too high

    def __init__(self, context: CellContext, rows: Indices, first: Member) -> None:
        self.context, self.rows, self.first = context, rows, first
        self.scored = context.validation_sample(self.scored_rows)
        self.objective = completed_objective(context)

    def validation_rmse(self, member: Member) -> float:
        """The root mean squared error of a value, which guides the noise on the inputs."""
        return math.sqrt(min(self.context.error(member, self.scored, "mse"), 1))

    @abc.abstractmethod
    def score(self, member: Member, progress: float) -> float:
        """A loss on validation rows, by which all cells at that point of the run compare."""

    @abc.abstractmethod
    def train(self, child: Member, stage: Stage, rng: np.random.Generator) -> float:
        """Train a new member in place; returns the share of the final loss in its objective."""

    @abc.abstractmethod
    def forget(self, member: Member) -> None:
        """Reset the optimiser, to go on from `member` after a divergence."""

    def adopt(self, member: Member) -> None:  # noqa: B027
        """The cell has left its own line for a neighbour's."""

    def observe(self, member: Member) -> None:  # noqa: B027
        """A generation has ended with this member, which has its score."""

    def final(self, last: Member) -> Member:
        """What the cell offers as the run's result."""
        return last

    @abc.abstractmethod
    def state(self) -> State: ...

    @abc.abstractmethod
    def restore(self, state: State) -> None: ...
