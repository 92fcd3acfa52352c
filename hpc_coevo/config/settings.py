"""The resolved settings of a ring or a search, and a run as one trial of them."""

import abc
import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpc_coevo.config.autoencoders import Clustering, Model, Ring, Training, UserData
from hpc_coevo.config.inputs import Located
from hpc_coevo.config.optimisers import ProblemSettings, Search, Transfer, UserFitness
from hpc_coevo.config.section import Count, Positive, Section, Whole, Width
from hpc_coevo.identity.digests import short_digest
from hpc_coevo.identity.run_ids import counts_in_id
from hpc_coevo.identity.user_code import UserCode
from hpc_coevo.methods import Method

_START_SECONDS = 0.05  # that even the shortest run takes, with its files

_PLAIN_VALUES = (str, int, float, type(None))


class Header(Section):
    """The keys at the top of an experiment file, but for `algorithm`."""

    name: str = ""
    trials: Count = 1
    seed: Whole = 1


class Job(Section):
    """How a run is carried out. None of this is part of its id."""

    checkpoint_seconds: Positive = 300
    stall_seconds: Positive = 600
    threads: Width = 1
    workers: Width = 1
    isolate: bool | None = None
    save_population: bool = False


def _dumped(table: str, section: Section, context: str | None) -> dict[str, Any]:
    """In the context "identity", files and code are given by their content."""
    values = section.model_dump(mode="json", exclude_none=True, context=context)
    defaults = section.defaults()
    return {k: v for k, v in values.items() if counts_in_id(table, k, v == defaults.get(k))}


@dataclass(frozen=True)
class Settings(abc.ABC):
    """What all trials of one point of an experiment share.

    Attributes:
        keywords: The arguments for the method's constructor, apart from built-in defaults.
    """

    header: Header
    job: Job
    method: Method
    keywords: dict[str, Any]

    @abc.abstractmethod
    def tables(self) -> dict[str, Section]:
        """The tables that the method has a use for, by their names in an experiment file."""

    @property
    @abc.abstractmethod
    def keyword_table(self) -> str:
        """The table that the keywords were written in."""

    @property
    def cells(self) -> int:
        return 1

    @property
    def uses_gpu(self) -> bool:
        return False

    @property
    def users_fitness(self) -> UserFitness | None:
        return None

    @functools.cached_property
    def rough_seconds(self) -> float:
        """One run's time with a rank for each cell, good enough for packing short ones together.

        It is infinite if only a trial could tell.
        """
        if self.users_fitness:
            return math.inf
        return _START_SECONDS + self.method.rough_seconds(self)

    def _dump(self, algorithm: str, context: str | None) -> dict[str, Any]:
        tables = {name: _dumped(name, table, context) for name, table in self.tables().items()}
        tables[self.keyword_table] |= self.keywords
        filled = {name: table for name, table in tables.items() if table}
        return {"algorithm": algorithm, "seed": self.header.seed, **filled}

    def recorded_tables(self) -> dict[str, Any]:
        """The settings as a result records them: defaults filled in, files by their names."""
        return self._dump(self.method.name, None)

    def id_tables(self) -> dict[str, Any]:
        """The same settings as they go into a run's id: files and code by their content."""
        code = self.method.code
        return self._dump(code.identity if code else self.method.name, "identity")

    def sections(self) -> dict[str, Section]:
        """The tables, and any tables inside them."""
        return self.tables()

    @functools.cached_property
    def _inputs(self) -> dict[str, Any]:
        """The settings that may hold a file or code. A large sweep asks for them many times."""
        sections = self.sections().items()
        values = {
            f"{name}.{key}": value
            for name, section in sections
            for key, value in vars(section).items()
            if not isinstance(value, _PLAIN_VALUES)
        }
        return values | {"algorithm": self.method.code}

    def inputs(self) -> dict[str, str]:
        """The digest of each file or object, by setting."""
        digests = {}
        for key, value in self._inputs.items():
            if isinstance(value, Located):
                digests[key] = value.identity
            elif isinstance(value, list) and value and isinstance(value[0], Located):
                digests[key] = short_digest([entry.identity for entry in value])
        return digests

    def users_code(self) -> list[UserCode]:
        """The user's fitness functions, networks and method."""
        return [value for value in self._inputs.values() if isinstance(value, UserCode)]

    def code_folder(self) -> Path:
        """The folder from which the files that the user's code has used are named."""
        return self.users_code()[0].folder


@dataclass(frozen=True)
class RingSettings(Settings):
    data: Clustering | UserData
    model: Model
    ring: Ring | None  # None for a method that trains a single pair
    training: Training

    keyword_table = "training"

    def tables(self) -> dict[str, Section]:
        ring = {"ring": self.ring} if self.ring else {}
        return {"data": self.data, "model": self.model, **ring, "training": self.training}

    @property
    def cells(self) -> int:
        return self.ring.cells if self.ring else 1

    @property
    def uses_gpu(self) -> bool:
        return self.training.device == "cuda"


@dataclass(frozen=True)
class SearchSettings(Settings):
    problem: ProblemSettings
    search: Search
    transfer: Transfer | None = None  # None for a method that has nothing to carry over
    earlier: tuple[ProblemSettings, ...] = ()  # solved first, with the same denoiser

    keyword_table = "search"

    def tables(self) -> dict[str, Section]:
        transfer = {"transfer": self.transfer} if self.transfer else {}
        return {"problem": self.problem, "search": self.search, **transfer}

    @property
    def users_fitness(self) -> UserFitness | None:
        return self.problem if isinstance(self.problem, UserFitness) else None

    def _dump(self, algorithm: str, context: str | None) -> dict[str, Any]:
        tables = super()._dump(algorithm, context)
        if earlier := [_dumped("problem", problem, context) for problem in self.earlier]:
            tables.setdefault("transfer", {})["earlier"] = earlier
        return tables

    def sections(self) -> dict[str, Section]:
        earlier = {f"transfer.earlier.{at}": problem for at, problem in enumerate(self.earlier)}
        return self.tables() | earlier


@dataclass(frozen=True)
class Run:
    """One trial of some settings."""

    id: str
    settings: Settings
    trial: int
    label: str  # what sets its settings apart from the rest of the experiment

    @property
    def title(self) -> str:
        return f"{self.label}, trial {self.trial}"
