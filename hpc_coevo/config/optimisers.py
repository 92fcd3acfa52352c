"""The settings of problems, and those that all optimisers share."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from hpc_coevo import ioh_adapter
from hpc_coevo.config.inputs import Code, File, Files
from hpc_coevo.config.section import Count, Positive, Section, Whole, Width

PopulationSize = Annotated[Width, Field(ge=2)]
TournamentSize = Annotated[int, Field(ge=1, le=1000)]

_USUAL_SIZE = 100  # for a rough cost, where the settings give none


class ProblemSettings(Section):
    target: float | None = None

    @property
    def real(self) -> bool:
        """Whether a solution has real values rather than bits."""
        return False

    @property
    def rough_size(self) -> float:
        """About how many values a solution has, without reading or building the problem."""
        return getattr(self, "size", None) or _USUAL_SIZE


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

    @property
    def rough_size(self) -> float:
        # An item takes some 10 bytes. A larger file is a formula or a collection, which take more.
        length = self.file.unchanged_path().stat().st_size
        return min(length / 10, max(500, length / 200))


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
    depends_on: list[Files] | None = None

    @property
    def may_be_ioh(self) -> bool:
        """Whether only loading the fitness can tell what its space is."""
        snapshot = self.fitness.snapshot
        described = self.goal is not None and (self.size is not None or self.bounds is not None)
        return snapshot is None or "ioh" in snapshot.imported or not described

    @property
    def real(self) -> bool:
        if self.bounds is not None or not self.may_be_ioh:
            return self.bounds is not None
        fitness = self.fitness.load_object()
        return ioh_adapter.is_problem(fitness) and ioh_adapter.is_real(fitness)


class Search(Section):
    """The part of [search] that is not the optimiser's own business."""

    budget: Count = 100_000
    stop_at_target: bool = True

    @classmethod
    def defaults_for(cls, workers: int) -> dict[str, Any]:
        """The defaults that depend on the number of workers."""
        return {}


class Transfer(Section):
    denoiser: File | None = None
