"""What every kind of cell has. A cell does not know how its neighbours arrive."""

import abc
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpc_coevo.arrays import Floats, Indices, State
from hpc_coevo.config.autoencoders import Model, Ring, Training
from hpc_coevo.data.dataset import Dataset
from hpc_coevo.nets.interface import ROLES, Engine, Epoch, Objective, UpdateRule
from hpc_coevo.randomness import Seeds, draw_key
from hpc_coevo.ring.member import Member

_MONITORED_ROWS, _CENTRED_ROWS = 96, 1000
_NO_KEY = np.uint64(0)


@dataclass(frozen=True)
class CellContext:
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

    def loss(
        self, member: Member, rows: Indices, objective: Objective, key: np.uint64 = _NO_KEY
    ) -> float:
        """The mean loss of a row; infinite if the pair has diverged."""
        pair = [member.network("encoder")], [member.network("decoder")]
        loss = float(self.engine.pair_losses(*pair, rows, objective, key)[0, 0])
        return loss if np.isfinite(loss) else np.inf

    def error(self, member: Member, rows: Indices, loss: str = "l1") -> float:
        """The mean error of a value, without noise."""
        return self.loss(member, rows, Objective.named(loss)) / len(self.data.rows[0])

    @functools.cached_property
    def centre(self) -> Floats:
        """Roughly the mean training row."""
        rows = self.seeds.stream("centre").permutation(self.data.train)[:_CENTRED_ROWS]
        return np.asarray(self.data.rows[rows].mean(axis=0))


class Report(NamedTuple):
    """What a cell tells of one generation."""

    loss: float
    encoder_parent: int  # the cell that the new encoder came from
    decoder_parent: int
    diverged: float  # the share of this generation's offspring that did
    final_loss_share: float = 1  # in the blend of losses that lipi-auto trains on


class Cell(abc.ABC):
    chosen_by = "l1"  # the validation error that picks the ring's best pair

    def __init__(
        self, number: int, context: CellContext, learning_rate: float, founder: int
    ) -> None:
        """Cells with the same `founder` start from the same weights."""
        self.number, self.context = number, context
        self.neighbourhood = context.ring.neighbourhood(number)
        rng = context.seeds.stream("initial", founder)
        self.member = Member.of(
            *(context.engine.initial(role, rng) for role in ROLES),
            learning_rate=learning_rate,
            score=np.inf,
            encoder_founder=number,
            decoder_founder=number,
        )
        train = context.data.train
        share = max(1, round(context.ring.data_share * len(train)))
        self.rows = np.sort(context.seeds.stream("share", number).permutation(train)[:share])
        self.monitored = context.seeds.stream("monitor").permutation(train)[:_MONITORED_ROWS].copy()

    def stream(self) -> np.random.Generator:
        return self.context.seeds.stream("generation", self.number, self.member.generation)

    def epoch(
        self, objective: Objective, update_rule: UpdateRule, rng: np.random.Generator
    ) -> Epoch:
        size = min(self.context.training.batch_size, len(self.rows))
        return Epoch(rng.permutation(self.rows), size, objective, update_rule, draw_key(rng))

    @abc.abstractmethod
    def advance(self, members: Sequence[Member], elapsed: float) -> Report:
        """Replace `member` by the next generation's, given the neighbourhood's, its own first."""

    def state(self) -> State:
        return {"member": self.member.buffer}

    def restore(self, state: State) -> None:
        self.member = Member(state["member"], self.member.encoder_size)
