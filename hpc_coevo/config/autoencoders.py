"""The settings of lipi-ae, lipi-auto and canonical-ae."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hpc_coevo.config.inputs import File, Network
from hpc_coevo.config.section import Count, Positive, Probability, Section, Share, Whole, Width

MAX_CELLS = 4096  # the diversity matrices grow with its square
DAE_NOISE = 0.4  # the deviation in the Lipi-AE paper
Loss = Literal["l1", "mse", "cross-entropy"]
Activation = Literal["relu", "leaky-relu", "elu", "sigmoid", "tanh", "silu"]
Fraction = Annotated[float, Field(gt=0, lt=1)]


class Clustering(Section):
    source: Literal["binary-clustering"] = "binary-clustering"
    dimensions: Width = 1000
    clusters: Width = 10
    rows_per_cluster: Width = 100
    flip: Probability = 0.05


class UserData(Section):
    data_fields = ("source", "validation", "test")

    source: File
    validation: File | None = None
    test: File | None = None
    validation_fraction: Fraction = 0.1
    test_fraction: Fraction = 0.1
    split_seed: Whole = 0
    scaling: Literal["auto", "columns", "global"] = "auto"
    keep_wild_rows: bool = False
    ignore: list[str | int] = Field(default_factory=list)
    shape: list[Width] | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    separator: Literal[",", ";", "|", "\t", " "] | None = None
    keep: list[str | int] = Field(default_factory=list)  # columns that only look like row counters
    totals: bool | None = None  # whether a text table's last row is the total of the others


class Model(Section):
    """What built-in networks and the user's own have in common."""

    kind: Literal["ae", "dae", "vae"] = "vae"
    noise: Positive | None = None  # of a dae: a standard deviation, in the scaled units
    kl_weight: Positive | None = None  # of a vae, beside a row's summed loss


class BuiltInModel(Model):
    architecture: Literal["dense", "convolutional"] = "dense"
    hidden: list[Width] = Field(default_factory=lambda: [30])
    latent: Width = 10
    activation: Activation = "relu"
    output: Literal["linear", "sigmoid"] | None = None


class OpenModel(Model):
    """lipi-auto's built-in model. What is None follows from the data."""

    architecture: Literal["dense", "convolutional"] = "dense"
    hidden: list[Width] | None = None
    latent: Width = 10
    activation: Activation | None = None
    output: Literal["linear", "sigmoid"] | None = None


class LinearPathModel(BuiltInModel):
    """What lipi-auto makes of a dense model for real values. It is no table of an experiment."""

    rectified: bool  # whether the output is kept from going below zero


class UserModel(Model):
    encoder: Network
    decoder: Network


class Ring(Section):
    """The [ring] table: how many cells there are, and which of them see each other."""

    cells: Annotated[int, Field(ge=1, le=MAX_CELLS)] = 5
    radius: Whole = 1
    exchange: Literal["sync", "async"] = "sync"
    topology: Literal["ring", "torus"] = "ring"
    data_share: Share = 1.0

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns; a torus is as square as the number of cells allows."""
        most = math.isqrt(self.cells) if self.topology == "torus" else 1
        rows = max(rows for rows in range(1, most + 1) if self.cells % rows == 0)
        return rows, self.cells // rows

    def neighbourhood(self, cell: int) -> list[int]:
        """The cell, then those within the radius, nearest first and each once."""
        rows, columns = self.grid
        row, column = divmod(cell, columns)
        up, across = min(self.radius, rows // 2), min(self.radius, columns // 2)
        moves = [(r, c) for r in range(-up, up + 1) for c in range(-across, across + 1)]
        moves.sort(key=lambda move: abs(move[0]) + abs(move[1]))
        near = (move for move in moves if abs(move[0]) + abs(move[1]) <= self.radius)
        cells = ((row + r) % rows * columns + (column + c) % columns for r, c in near)
        return list(dict.fromkeys(cells))

    @model_validator(mode="after")
    def _torus_has_rows(self) -> Self:
        if self.topology == "torus" and self.grid[0] == 1:
            raise ValueError(f"ring.cells = {self.cells} cannot fill a torus of two or more rows")
        return self


class LipiRing(Ring):
    solution_concept: Literal["best", "worst", "mean"] = "best"
    tournament: Count = 2
    offspring: Count = 1

    @model_validator(mode="after")
    def _offspring_fit(self) -> Self:
        if self.offspring > (size := len(self.neighbourhood(0))):
            raise ValueError(f"ring.offspring cannot exceed a neighbourhood's {size} cells")
        return self


class Training(Section):
    """What the [training] tables of all methods have in common."""

    generations: Count = 400
    deadline_seconds: Positive | None = None
    batch_size: Count = 2
    loss: Loss = "l1"
    engine: Literal["auto", "compiled", "autograd"] = "auto"
    device: Literal["cpu", "cuda"] = "cpu"


class CanonicalTraining(Training):
    learning_rate: Positive = 1e-5
    optimiser: Literal["adam", "sgd"] = "adam"


class LipiTraining(CanonicalTraining):
    mutation_probability: Probability = 1.0
    mutation_deviation: Annotated[float, Field(ge=0)] = 1e-5


class AutoTraining(Training):
    generations: Count = 100
    batch_size: Count | None = None  # type: ignore[assignment]  # None follows from the data
    learning_rate: Positive | None = None  # fixes every cell's rate, for comparisons
