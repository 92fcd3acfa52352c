"""The settings of DAGA, its baselines and their problems."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hpc_coevo.config.inputs import Code, File
from hpc_coevo.config.section import Count, Positive, Probability, Section, Share, Whole, Width

Tournament = Annotated[int, Field(ge=1, le=1000)]


class ProblemSettings(Section):
    target: float | None = None

    @property
    def real(self) -> bool:
        return False


class BitFunction(ProblemSettings):
    name: Literal["max-ones", "hiff", "royal-road", "trap"]
    size: Width = 128
    shuffled: bool = False

    @model_validator(mode="after")
    def _size_fits(self) -> Self:
        if self.name == "hiff" and self.size.bit_count() != 1:
            raise ValueError(f"problem.size of hiff must be a power of two, not {self.size}")
        block = {"royal-road": 8, "trap": 5}.get(self.name, 1)
        if self.size % block:
            raise ValueError(f"problem.size of {self.name} must be a multiple of {block}")
        return self


class RealFunction(ProblemSettings):
    name: Literal["sphere", "rosenbrock", "rastrigin"]
    size: Annotated[Width, Field(ge=2)] = 10
    shifted: bool = False

    @property
    def real(self) -> bool:
        return True


class Pattern(ProblemSettings):
    name: Literal["pattern"]
    pattern: Annotated[str, Field(pattern="^(box|cross|[BX]{4})$")] = "cross"


class NearestString(ProblemSettings):
    name: Literal["nearest-string"]
    strings: Annotated[list[Annotated[str, Field(pattern="^[01]+$")]], Field(min_length=1)]

    @model_validator(mode="after")
    def _equally_long(self) -> Self:
        if len(set(map(len, self.strings))) > 1:
            raise ValueError("problem.strings must all have one length")
        return self


class InstanceFile(ProblemSettings):
    name: Literal["maxsat", "knapsack"]
    file: File
    instance: str | int | None = None


class RandomSat(ProblemSettings):
    name: Literal["maxsat"]
    size: Annotated[Width, Field(ge=3)] = 100
    clauses: Width | None = None
    instance: Whole = 1


class RandomKnapsack(ProblemSettings):
    name: Literal["knapsack"]
    size: Width = 100
    constraints: Width = 1
    instance: Whole = 1


class UserFitness(ProblemSettings):
    fitness: Code
    size: Width | None = None
    goal: Literal["min", "max"] | None = None
    bounds: list[float] | list[list[float]] | None = None
    batch: bool = False
    noisy: bool = False
    timeout_seconds: Positive | None = None

    @property
    def real(self) -> bool:
        if self.bounds is not None or not hasattr(self.fitness.value, "meta_data"):
            return self.bounds is not None
        return bool(self.fitness.value.bounds.lb.dtype.kind == "f")  # an ioh problem


class Search(Section):
    budget: Count = 100_000
    stop_at_target: bool = True


class Daga(Search):
    population: Annotated[Width, Field(ge=2)] = 1000
    top_fraction: Share = 0.1
    epochs: Count = 25
    learning_rate: Positive = 0.1
    corruption: Probability = 0.1
    hidden: Width = 100
    window: Whole = 0
    tournament: Tournament = 2
    batch_size: Count = 20
    weight_decay: Annotated[float, Field(ge=0)] = 1e-4


class RealDaga(Daga):
    noise: Literal["gaussian", "mask"] = "gaussian"
    sigma: Positive | None = None


class Ga(Search):
    population: Annotated[Width, Field(ge=2)] = 400
    crossover: Probability = 0.9
    mutation: Probability | None = None
    tournament: Tournament = 3


class RealGa(Ga):
    sigma: Positive | None = None


class Es(Search):
    sigma: Positive | None = None


class AutoSearch(Search):
    width: Annotated[int, Field(ge=1, le=4096)] = 1


class Transfer(Section):
    denoiser: File | None = None
