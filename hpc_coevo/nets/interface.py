"""What an engine is asked to do. A network is always one flat float32 buffer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from hpc_coevo.arrays import Doubles, Floats, Indices, ceil_div

Role = Literal["encoder", "decoder"]
ROLES: tuple[Role, Role] = ("encoder", "decoder")
NO_KEY = np.uint64(0)  # for calls that draw no noise


class Objective(NamedTuple):
    """A row's loss: weighted sums over its columns, plus a weighted KL term."""

    cross_entropy: float = 0.0
    l1: float = 0.0
    mse: float = 0.0
    kl: float = 0.0
    input_noise: float = 0.0  # deviation of the Gaussian noise that corrupts the input
    latent_noise: float = 0.0  # 1 samples a variational code; 0 takes its mean

    @classmethod
    def named(cls, loss: str, **rest: float) -> "Objective":
        """The objective with weight 1 on a loss as the settings name it."""
        return cls(**{loss.replace("-", "_"): 1.0}, **rest)


class UpdateRule(NamedTuple):
    """Adam, or plain SGD."""

    rate: float
    adam: bool = True
    beta1: float = 0.5
    beta2: float = 0.999
    epsilon: float = 1e-8


@dataclass
class Moments:
    """Adam's state for one network, without the factors (1 - beta)."""

    values: Floats  # the first and the second moment, each shaped like the network
    steps: int = 0

    @classmethod
    def zeros(cls, size: int) -> "Moments":
        """The state before the first step, for a network of `size` weights."""
        return cls(np.zeros((2, size), np.float32))


@dataclass(frozen=True)
class Learner:
    """A network that is trained in place. Without moments, Adam starts afresh."""

    weights: Floats
    moments: Moments | None = None


@dataclass(frozen=True)
class Partners:
    """Frozen networks, and which of them serves in each batch."""

    networks: Sequence[Floats]
    choice: Indices  # for each batch, a place in `networks`

    def shares(self, epoch: "Epoch") -> list[tuple[Floats, Indices]]:
        """Each partner that serves, and the places in the epoch of its rows."""
        by_row = self.choice[np.arange(len(epoch.rows)) // epoch.batch_size]
        return [(self.networks[p], np.flatnonzero(by_row == p)) for p in np.unique(self.choice)]


@dataclass(frozen=True)
class Epoch:
    """One pass over some rows of the data. The key and a row's number fix the row's noise."""

    rows: Indices
    batch_size: int
    objective: Objective
    update_rule: UpdateRule
    key: np.uint64
    # A learning dense encoder steps as if this had been taken off its inputs and added to its
    # first bias. That is the same function, but easier to descend. Autograd ignores it.
    centre: Floats | None = None

    @property
    def batches(self) -> int:
        """Their number; the last may be short."""
        return ceil_div(len(self.rows), self.batch_size)


class Engine(Protocol):
    """Trains and scores one architecture on one table of data. `rows` are row numbers in it."""

    name: str
    latent: int  # the number of values in a code
    sigmoid_output: bool  # whether the decoder ends in a sigmoid, as cross-entropy needs

    def size(self, role: Role) -> int:
        """The length of that role's flat buffer."""

    def initial(self, role: Role, rng: np.random.Generator) -> Floats:
        """A new network with random weights."""

    def train(self, encoder: Learner | Partners, decoder: Learner | Partners, epoch: Epoch) -> None:
        """Take one step per batch with each side that is a `Learner`."""

    def pair_losses(
        self,
        encoders: Sequence[Floats],
        decoders: Sequence[Floats],
        rows: Indices,
        objective: Objective,
        key: np.uint64,
    ) -> Doubles:
        """The mean loss of a row for every pair, shaped (encoders, decoders)."""

    def encode(self, encoder: Floats, rows: Indices) -> Floats:
        """The rows' codes (their means, if variational), shaped (rows, *code shape)."""

    def decode(self, decoder: Floats, codes: Floats) -> Floats:
        """The codes' reconstructions, shaped (rows, columns)."""
