"""What every kind of cell has. A cell does not know how its neighbours arrive."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpc_coevo.arrays import Indices, State
from hpc_coevo.config.autoencoders import Model, Ring, Training
from hpc_coevo.data.dataset import Dataset
from hpc_coevo.lipi.member import Member
from hpc_coevo.nets.interface import ROLES, Engine, Epoch, Objective, Optimiser
from hpc_coevo.randomness import Seeds, draw_key

_MONITORED_ROWS = 96


@dataclass(frozen=True)
class Workshop:
    """What the cells of one process share."""

    engine: Engine
    data: Dataset
    model: Model
    ring: Ring
    training: Training
    seeds: Seeds

    def objective(self, loss: str) -> Objective:
        variational = float(self.model.kind == "vae")
        noise = float(self.model.noise or 0)
        return Objective.named(loss, kl=variational, latent_noise=variational, input_noise=noise)

    def error(self, member: Member, rows: Indices, loss: str = "l1") -> float:
        """The mean error of a value, without noise; infinite if the pair has diverged."""
        pair = [member.network("encoder")], [member.network("decoder")]
        total = self.engine.pair_losses(*pair, rows, Objective.named(loss), np.uint64(0))[0, 0]
        return float(total) / self.data.rows.shape[1] if np.isfinite(total) else np.inf


class Report(NamedTuple):
    """What a cell tells of one generation."""

    loss: float
    encoder_parent: int  # the cell that the new encoder came from
    decoder_parent: int
    diverged: float  # the share of this generation's offspring that did


class Cell(abc.ABC):
    chosen_by = "l1"  # the validation error that picks the ring's best pair

    def __init__(self, number: int, workshop: Workshop, learning_rate: float) -> None:
        self.number, self.workshop = number, workshop
        self.neighbourhood = workshop.ring.neighbourhood(number)
        rng = workshop.seeds.stream("initial", number)
        self.member = Member.of(
            *(workshop.engine.initial(role, rng) for role in ROLES),
            learning_rate=learning_rate,
            score=np.inf,
            encoder_founder=number,
            decoder_founder=number,
        )
        train = workshop.data.train
        share = max(1, round(workshop.ring.data_share * len(train)))
        self.rows = np.sort(workshop.seeds.stream("share", number).permutation(train)[:share])
        self.monitored = (
            workshop.seeds.stream("monitor").permutation(train)[:_MONITORED_ROWS].copy()
        )

    def stream(self) -> np.random.Generator:
        return self.workshop.seeds.stream("generation", self.number, self.member.generation)

    def epoch(self, objective: Objective, optimiser: Optimiser, rng: np.random.Generator) -> Epoch:
        size = min(self.workshop.training.batch_size, len(self.rows))
        return Epoch(rng.permutation(self.rows), size, objective, optimiser, draw_key(rng))

    @abc.abstractmethod
    def advance(self, members: Sequence[Member], elapsed: float) -> Report:
        """Replace `member` by the next generation's, given the neighbourhood's, its own first."""

    def state(self) -> State:
        return {"member": self.member.buffer}

    def restore(self, state: State) -> None:
        self.member = Member(state["member"], self.member.encoder_size)
