"""One run's settings: which tables its algorithm uses, resolved from dotted keys."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args

from hpc_coevo.config import autoencoders as ae
from hpc_coevo.config import optimisers as opt
from hpc_coevo.config.inputs import Input, Locator
from hpc_coevo.config.instances import FOLDER_VARIABLE, find_instance
from hpc_coevo.config.section import Count, Positive, Section, Whole, Width, validated
from hpc_coevo.errors import UserError, suggestion

Kind = TypeVar("Kind", bound=Section)
RingAlgorithm = Literal["lipi-ae", "lipi-auto", "canonical-ae"]
SearchAlgorithm = Literal["daga", "daga-auto", "ga", "one-plus-one-es", "cma-es"]


class Header(Section):
    algorithm: Literal[RingAlgorithm, SearchAlgorithm]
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


@dataclass(frozen=True)
class Settings:
    header: Header
    job: Job
    tables: dict[str, Section]
    earlier: tuple[opt.ProblemSettings, ...] = ()  # solved first, with the same denoiser

    @property
    def algorithm(self) -> str:
        return self.header.algorithm

    @property
    def cells(self) -> int:
        ring = self.tables.get("ring")
        return ring.cells if isinstance(ring, ae.Ring) else 1

    @property
    def users_fitness(self) -> opt.UserFitness | None:
        problem = self.tables.get("problem")
        return problem if isinstance(problem, opt.UserFitness) else None

    def table(self, name: str, kind: type[Kind]) -> Kind:
        section = self.tables[name]
        assert isinstance(section, kind)
        return section

    def resolved(self, context: str | None = None) -> dict[str, Any]:
        """Everything that decides the result. In the context "identity", files by content."""

        def dump(section: Section) -> dict[str, Any]:
            return section.model_dump(mode="json", exclude_none=True, context=context)

        tables = {name: dump(section) for name, section in self.tables.items()}
        if self.earlier:
            tables["transfer"]["earlier"] = [dump(problem) for problem in self.earlier]
        filled = {name: table for name, table in tables.items() if table}
        return {"algorithm": self.algorithm, "seed": self.header.seed, **filled}

    def inputs(self) -> dict[str, str]:
        """The digest of each file or object, by setting."""
        earlier = {f"transfer.earlier.{at}": section for at, section in enumerate(self.earlier)}
        return {
            f"{name}.{key}": value.identity
            for name, section in {**self.tables, **earlier}.items()
            for key, value in section
            if isinstance(value, Input)
        }


_NAMED_PROBLEMS = (
    opt.BitFunction,
    opt.RealFunction,
    opt.Pattern,
    opt.NearestString,
    opt.RandomSat,
    opt.RandomKnapsack,
)
_PROBLEMS = {
    name: kind
    for kind in _NAMED_PROBLEMS
    for name in get_args(kind.model_fields["name"].annotation)
}
_KINDS: dict[str, tuple[type[Section], ...]] = {
    "job": (Job,),
    "data": (ae.Clustering, ae.UserData),
    "model": (ae.BuiltInModel, ae.UserModel),
    "ring": (ae.LipiRing,),
    "training": (ae.LipiTraining, ae.AutoTraining),
    "problem": (*_NAMED_PROBLEMS, opt.InstanceFile, opt.UserFitness),
    "search": (opt.RealDaga, opt.RealGa, opt.AutoSearch),
    "transfer": (opt.Transfer,),
}


@functools.cache
def known_keys() -> frozenset[str]:
    fields = (f"{t}.{key}" for t, kinds in _KINDS.items() for k in kinds for key in k.model_fields)
    return frozenset({*Header.model_fields, *fields, "problem.folder", "transfer.earlier"})


class Resolver:
    """Builds settings from dotted keys, and remembers which keys any run has used."""

    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        self.used: set[str] = set()
        self._given: dict[str, dict[str, Any]] = {}

    def resolve(self, values: Mapping[str, Any]) -> Settings:
        self._given = {table: {} for table in ("", *_KINDS)}
        for dotted, value in values.items():
            table, _, key = dotted.rpartition(".")
            self._given[table][key] = value
        header, job = self._section("", Header), self._section("job", Job)
        if header.algorithm in get_args(RingAlgorithm):
            return Settings(header, job, self._autoencoder_tables(header.algorithm))
        tables = self._search_tables(header.algorithm, job.workers)
        return Settings(header, job, tables, self._earlier() if "transfer" in tables else ())

    def _section(self, table: str, kind: type[Kind], /, **defaults: Any) -> Kind:
        """The table as a `kind`, leaving out the keys that this kind has no use for."""
        values = {k: v for k, v in self._given[table].items() if k in kind.model_fields}
        self.used.update(f"{table}.{key}".lstrip(".") for key in values)
        return validated(kind, table, defaults | values, self._locator)

    def _autoencoder_tables(self, algorithm: str) -> dict[str, Section]:
        source, given = self._given["data"].get("source"), self._given["model"]
        generated = source is None or (isinstance(source, str) and source == "binary-clustering")
        own = "encoder" in given or "decoder" in given
        kind = given.get("kind", "ae" if own or algorithm == "lipi-auto" else "vae")
        defaults: dict[str, Any] = {"kind": kind}
        if kind == "dae":
            defaults["noise"] = 0.4
        else:
            given.pop("noise", None)
        if given.get("architecture") == "convolutional":
            defaults["hidden"] = [16, 32]
        tables = {
            "data": self._section("data", ae.Clustering if generated else ae.UserData),
            "model": self._section("model", ae.UserModel if own else ae.BuiltInModel, **defaults),
        }
        if algorithm == "lipi-auto":
            tables["ring"] = self._section("ring", ae.Ring)
            return tables | {"training": self._section("training", ae.AutoTraining)}
        if algorithm == "lipi-ae":
            tables["ring"] = self._section("ring", ae.LipiRing)
        training = ae.LipiTraining if algorithm == "lipi-ae" else ae.CanonicalTraining
        loss = "cross-entropy" if kind == "vae" else "l1"
        return tables | {"training": self._section("training", training, loss=loss)}

    def _problem(self) -> opt.ProblemSettings:
        given = self._given["problem"]
        if "fitness" in given:
            if "name" in given:
                raise UserError("give either problem.name or problem.fitness, not both")
            return self._section("problem", opt.UserFitness)
        if (name := given.get("name")) is None:
            raise UserError("problem.name or problem.fitness must be given")
        if str(name) not in _PROBLEMS:
            raise UserError(f"unknown problem {name!r}; {suggestion(str(name), _PROBLEMS)}")
        if "file" not in given or name not in ("maxsat", "knapsack"):
            return self._section("problem", _PROBLEMS[name])
        self.used.add("problem.folder")
        folder = given.get("folder") or os.environ.get(FOLDER_VARIABLE)
        given["file"] = find_instance(given["file"], folder, self._locator)
        return self._section("problem", opt.InstanceFile)

    def _search_tables(self, algorithm: str, workers: int) -> dict[str, Section]:
        problem = self._problem()
        kinds: dict[str, type[Section]] = {
            "daga": opt.RealDaga if problem.real else opt.Daga,
            "ga": opt.RealGa if problem.real else opt.Ga,
            "daga-auto": opt.AutoSearch,
        }
        defaults = {"width": workers} if algorithm == "daga-auto" else {}
        search = self._section("search", kinds.get(algorithm, opt.Es), **defaults)
        tables = {"problem": problem, "search": search}
        if algorithm == "daga":
            tables["transfer"] = self._section("transfer", opt.Transfer)
        return tables

    def _earlier(self) -> tuple[opt.ProblemSettings, ...]:
        listed = self._given["transfer"].get("earlier", [])
        self.used.add("transfer.earlier")
        if not isinstance(listed, list) or not all(isinstance(table, dict) for table in listed):
            raise UserError('transfer.earlier must be a list of problems, like [{name = "hiff"}]')
        folder = {key: value for key, value in self._given["problem"].items() if key == "folder"}
        problems = []
        for table in listed:
            inner = Resolver(self._locator)
            inner._given = {"problem": folder | table}
            problems.append(inner._problem())
            for key in table:
                if f"problem.{key}" not in inner.used:
                    raise UserError(f"a problem in transfer.earlier has no use for {key}")
        return tuple(problems)
