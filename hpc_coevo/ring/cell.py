"""What every kind of cell has. A cell does not know how its neighbours' members arrive."""

import abc
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np

from hpc_coevo.arrays import Floats, Indices, State
from hpc_coevo.config.autoencoders import (
    DAE_NOISE,
    BuiltInModel,
    CanonicalTraining,
    Clustering,
    Loss,
    Model,
    Ring,
    Training,
)
from hpc_coevo.config.settings import RingSettings
from hpc_coevo.data.dataset import Dataset
from hpc_coevo.jit.pace import KERNEL_OPERATIONS_A_SECOND
from hpc_coevo.nets.interface import NO_KEY, ROLES, Engine, Epoch, Learner, Objective, UpdateRule
from hpc_coevo.nets.pca import PCA, fit_pca
from hpc_coevo.randomness import Seeds, draw_key
from hpc_coevo.ring.member import Member

_MONITORED_ROWS = 96  # for the history's errors: four chunks, which cost little
_CENTRED_ROWS = 1000  # their mean is near enough to that of all rows


@dataclass(frozen=True)
class CellContext:
    """What the cells of one process share.

    Attributes:
        engine: It trains and scores networks, each of which is one flat float32 array.
        data: Its `train`, `validation` and `test` are arrays of row numbers.
        model, ring, training: The tables of the experiment.
        seeds: The source of all the trial's randomness.
    """

    engine: Engine
    data: Dataset
    model: Model
    ring: Ring
    training: Training
    seeds: Seeds
    _pcas: dict[int, PCA] = field(default_factory=dict, init=False)

    def objective(self, loss: str) -> Objective:
        """This loss, with the noise and the KL term that the kind of model adds."""
        variational = float(self.model.kind == "vae")
        noise = float(self.model.noise or 0)
        kl = variational * (self.model.kl_weight or 1)
        return Objective.named(loss, kl=kl, latent_noise=variational, input_noise=noise)

    def epoch(
        self, rows: Indices, objective: Objective, update_rule: UpdateRule, rng: np.random.Generator
    ) -> Epoch:
        """One pass over those rows in a random order, for `engine.train`."""
        size = min(self.training.batch_size, len(rows))
        return Epoch(rng.permutation(rows), size, objective, update_rule, draw_key(rng))

    def loss(
        self, member: Member, rows: Indices, objective: Objective, key: np.uint64 = NO_KEY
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

    def validation_sample(self, count: int) -> Indices:
        """At most so many validation rows, which are the same for every cell."""
        return self.seeds.stream("scored").permutation(self.data.validation)[:count].copy()

    @functools.cached_property
    def monitored_validation(self) -> Indices:
        """The rows on which the history's validation error is measured."""
        return self.validation_sample(_MONITORED_ROWS)

    def pca(self, count: int | None = None) -> PCA:
        """Of the training rows, with so many components: by default as many as a code has."""
        count = count or self.engine.latent
        if count not in self._pcas:
            rng = self.seeds.stream("pca")
            self._pcas[count] = fit_pca(self.data.rows, self.data.train, count, rng)
        return self._pcas[count]


class Report(NamedTuple):
    """What a cell tells of one generation, for the history.

    Attributes:
        loss: The loss that its selection saw.
        encoder_parent, decoder_parent: The cells that its new networks came from.
        diverged: The share of this generation's offspring that did.
        final_loss_share: In the blend of losses that lipi-auto trains on.

    >>> Report(0.25, encoder_parent=3, decoder_parent=3).diverged
    0
    """

    loss: float
    encoder_parent: int
    decoder_parent: int
    diverged: float = 0
    final_loss_share: float = 1


class Cell(abc.ABC):
    """One place on the ring. It holds a member, and makes the next one in each generation.

    Subclass it, or `CoevolvingCell`, and write `advance`. Keyword arguments of the constructor
    come from [training]. Whatever attributes you add are saved and restored for you.

    Args:
        number: The cell's place on the ring, from 0.
        context: The engine, the data and the settings.
        learning_rate: Of the first member; by default `training.learning_rate`.
        founder: Cells with the same one start from the same weights; by default `number`.

    Attributes:
        member: The pair of networks that its neighbours see.
        neighbourhood: Its own number, and then those of the cells that it sees.
        rows: The numbers of its training rows.
        monitored: The training rows on which the history's error is measured.

    >>> import tempfile, hpc_coevo
    >>> class Copier(hpc_coevo.Cell):
    ...     def advance(self, members, elapsed):
    ...         errors = [self.context.error(member, self.monitored) for member in members]
    ...         best = errors.index(min(errors))
    ...         self.member = members[best].changed(generation=self.member.generation + 1)
    ...         parent = self.neighbourhood[best]
    ...         return hpc_coevo.Report(errors[best], parent, parent)
    >>> settings = {"algorithm": Copier, "data.dimensions": 20, "training.generations": 3}
    >>> with tempfile.TemporaryDirectory() as out:
    ...     (result,) = hpc_coevo.run(settings, out)
    ...     float(result.arrays("diversity")["encoder"].max())
    0.0
    """

    ring_settings: ClassVar[type[Ring] | None] = Ring  # None for a method with a single cell
    training_settings: ClassVar[type[Training]] = CanonicalTraining
    model_settings: ClassVar[type[Model]] = BuiltInModel
    default_noise: ClassVar[float | None] = DAE_NOISE
    default_kind: ClassVar[str] = "vae"  # of the built-in model, as in the Lipi-AE paper
    chosen_by = "l1"  # the validation error that picks the ring's best pair

    # A built-in cell annotates all its attributes. Any others are taken to be the user's.
    number: int
    context: CellContext
    member: Member
    neighbourhood: list[int]
    rows: Indices
    monitored: Indices

    @staticmethod
    def default_loss(kind: str) -> Loss:
        return "cross-entropy" if kind == "vae" else "l1"

    @staticmethod
    def completed_settings(run: RingSettings, data: Dataset) -> tuple[Model, Training]:
        """The model and the training, with whatever the method takes from the data filled in."""
        return run.model, run.training

    @staticmethod
    def warm_up(context: CellContext) -> None:
        """Compile the training kernels now, so that no generation's time includes it."""
        engine, rows = context.engine, context.data.train[:2]
        encoder, decoder = (engine.initial(role, np.random.default_rng(0)) for role in ROLES)
        epoch = Epoch(rows, 2, context.objective("l1"), UpdateRule(0.0), NO_KEY)
        engine.train(Learner(encoder), Learner(decoder), epoch)

    @staticmethod
    def rough_seconds(run: RingSettings) -> float:
        """Known only for the compiled engine on generated data, or with a deadline."""
        data, model, training = run.data, run.model, run.training
        deadline = training.deadline_seconds or math.inf
        if not isinstance(data, Clustering) or not isinstance(model, BuiltInModel):
            return deadline
        if model.architecture != "dense" or training.engine == "autograd":
            return deadline
        widths = data.dimensions, *model.hidden, model.latent
        weights = 2 * sum(inputs * outputs for inputs, outputs in pairwise(widths))
        rows = training.generations * data.clusters * data.rows_per_cluster
        # A weight takes 6 operations for each row, and about 16 for each step of Adam.
        operations = rows * weights * (6 + 16 / training.batch_size)
        return min(deadline, operations / KERNEL_OPERATIONS_A_SECOND)

    def __init__(
        self,
        number: int,
        context: CellContext,
        learning_rate: float | None = None,
        founder: int | None = None,
    ) -> None:
        self.number, self.context = number, context
        self.neighbourhood = context.ring.neighbourhood(number)
        rng = context.seeds.stream("initial", number if founder is None else founder)
        self.member = Member.of(
            *(context.engine.initial(role, rng) for role in ROLES),
            learning_rate=learning_rate or getattr(context.training, "learning_rate", 0),
            score=np.inf,
            encoder_founder=number,
            decoder_founder=number,
        )
        train = context.data.train
        share = max(1, round(context.ring.data_share * len(train)))
        self.rows = np.sort(context.seeds.stream("share", number).permutation(train)[:share])
        self.monitored = context.seeds.stream("monitor").permutation(train)[:_MONITORED_ROWS].copy()

    def stream(self, purpose: str = "generation") -> np.random.Generator:
        """A generator for this cell, generation and purpose. Each call starts it anew."""
        return self.context.seeds.stream(purpose, self.number, self.member.generation)

    def epoch(
        self, objective: Objective, update_rule: UpdateRule, rng: np.random.Generator
    ) -> Epoch:
        """One pass over the cell's rows in a random order, for `engine.train`."""
        return self.context.epoch(self.rows, objective, update_rule, rng)

    @abc.abstractmethod
    def advance(self, members: Sequence[Member], elapsed: float) -> Report:
        """Replace `member` by one of the next generation.

        Args:
            members: Those of `neighbourhood`, in its order. They must not be changed.
            elapsed: The seconds that the run has trained so far.
        """

    def final_member(self) -> Member:
        """What the cell offers as the run's result, once the run has ended."""
        return self.member

    def state(self) -> State:
        """The arrays from which `restore` goes on. Their names are part of the file format."""
        return {"member": self.member.buffer}

    def restore(self, state: State) -> None:
        self.member = Member(state["member"], self.member.encoder_size)
