"""From the dotted keys of one point of an experiment to its typed settings."""

import contextlib
import functools
import inspect
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, get_args

from hpc_coevo import methods
from hpc_coevo.config import autoencoders, optimisers
from hpc_coevo.config.inputs import Locator
from hpc_coevo.config.instances import FOLDER_VARIABLE, find_instance
from hpc_coevo.config.keywords import (
    checked_keywords,
    keyword_defaults,
    plain_defaults,
    takes_any_keyword,
)
from hpc_coevo.config.section import Section, refuse_unknown, validated
from hpc_coevo.config.settings import Header, Job, RingSettings, SearchSettings, Settings
from hpc_coevo.errors import UserError
from hpc_coevo.messages import suggestion
from hpc_coevo.methods import Method

Kind = TypeVar("Kind", bound=Section)

_CHANNELS = [16, 32]  # of the convolutional model, where `hidden` cannot mean 30 units

_GENERATED_PROBLEMS = (
    optimisers.BitFunction,
    optimisers.RealFunction,
    optimisers.Pattern,
    optimisers.NearestString,
    optimisers.RandomSat,
    optimisers.RandomKnapsack,
)
_PROBLEMS_BY_NAME = {
    name: kind
    for kind in _GENERATED_PROBLEMS
    for name in get_args(kind.model_fields["name"].annotation)
}
_COMMON_TABLES: dict[str, tuple[type[Section], ...]] = {
    "job": (Job,),
    "data": (autoencoders.Clustering, autoencoders.UserData),
    "model": (autoencoders.BuiltInModel, autoencoders.UserModel),
    "problem": (*_GENERATED_PROBLEMS, optimisers.InstanceFile, optimisers.UserFitness),
    "transfer": (optimisers.Transfer,),
}
_METHODS_TABLES = ("ring", "training", "search")  # each method says which keys these have


def _keys(table: str, kinds: Iterable[type[Section] | None]) -> set[str]:
    return {f"{table}.{key}" for kind in kinds if kind for key in kind.model_fields}


@functools.cache
def _common_keys() -> frozenset[str]:
    keys = {"algorithm", *Header.model_fields, "problem.folder", "transfer.earlier"}
    return frozenset(keys.union(*(_keys(*table) for table in _COMMON_TABLES.items())))


def _search_table(kind: Any, real: bool) -> type[optimisers.Search]:
    declared = getattr(kind, "search_settings", None)
    return declared(real) if declared else optimisers.Search


def _keys_of(method: Method) -> set[str]:
    kind = method.load()
    if method.family == "ring":
        keywords = {f"training.{key}" for key in keyword_defaults(kind)}
        training = _keys("training", [kind.training_settings])
        return keywords | training | _keys("ring", [kind.ring_settings])
    keywords = {f"search.{key}" for key in keyword_defaults(kind) if key != "settings"}
    return keywords | _keys("search", [_search_table(kind, real) for real in (False, True)])


def known_keys(others: Iterable[Method] = ()) -> set[str]:
    """Every key that some method takes. This imports them all, so it is for messages only."""
    every_method = [*map(methods.named_method, methods.BUILT_IN), *others]
    return set(_common_keys()).union(*map(_keys_of, every_method))


class Resolver:
    """Builds settings from dotted keys, and remembers which keys any run has used."""

    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        self._used: set[str] = set()
        self._offered: set[str] = set()
        self._methods: dict[Any, Method] = {}
        self._given: dict[str, dict[str, Any]] = {}

    def resolve(self, values: Mapping[str, Any]) -> Settings:
        self._offered.update(values)
        self._given = {table: {} for table in ("", *_COMMON_TABLES, *_METHODS_TABLES)}
        for dotted, value in values.items():
            table, _, key = dotted.rpartition(".")
            if table not in _METHODS_TABLES and dotted not in _common_keys():
                refuse_unknown([dotted], known_keys())
            self._given[table][key] = value
        method = self._method()
        header, job = self._section("", Header), self._section("job", Job)
        if method.family == "ring":
            return self._ring_settings(header, job, method)
        return self._search_settings(header, job, method)

    def unused_keys(self, replaced_algorithms: Iterable[Any] = ()) -> list[str]:
        """The keys that no run has had a use for. One that no method takes is an error.

        Args:
            replaced_algorithms: Those of the file, if an override has taken their place.
        """
        unused = sorted(self._offered - self._used)
        if not unused:
            return []
        known = known_keys(self._methods.values())
        for written in replaced_algorithms:
            with contextlib.suppress(UserError):  # it may have been replaced for being wrong
                method = self.find_method(written)
                known |= _keys_of(method)
                if takes_any_keyword(method.load()):
                    table = "training." if method.family == "ring" else "search."
                    known.update(key for key in unused if key.startswith(table))
        refuse_unknown(unused, known)
        return unused

    def _method(self) -> Method:
        if (written := self._given[""].get("algorithm")) is None:
            raise UserError("algorithm must be given")
        self._used.add("algorithm")
        key = written if isinstance(written, str) else id(written)
        if key not in self._methods:
            self._methods[key] = self.find_method(written)
        return self._methods[key]

    def find_method(self, written: Any) -> Method:
        """The method for a value of `algorithm`."""
        if isinstance(written, str) and ":" not in written and not written.endswith(".py"):
            return methods.named_method(written)
        try:
            return methods.users_method(self._locator.code(written))
        except ValueError as error:
            raise UserError(f"algorithm cannot be {written!r}: {error}") from None

    def _section(self, table: str, kind: type[Kind], /, **defaults: Any) -> Kind:
        """The table as a `kind`, leaving out the keys that this kind has no use for."""
        values = {k: v for k, v in self._given[table].items() if k in kind.model_fields}
        self._used.update(f"{table}.{key}".lstrip(".") for key in values)
        return validated(kind, table, defaults | values, self._locator)

    def _keywords(self, table: str, method: Method, section: Section) -> dict[str, Any]:
        """What the table holds for the method's constructor, apart from the section's own keys."""
        kind = method.load()
        defaults, ours = keyword_defaults(kind), {*type(section).model_fields, "settings"}
        given = {
            key: value
            for key, value in self._given[table].items()
            if key not in ours and (key in defaults or takes_any_keyword(kind))
        }
        for key, default in defaults.items():
            if default is inspect.Parameter.empty and key not in ours | given.keys():
                raise UserError(f"{table}.{key} must be given")
        self._used.update(f"{table}.{key}" for key in given)
        # A default of ours stays out of ids and reports. The user's are part of their code anyway.
        recorded = plain_defaults(kind) if method.code else {}
        recorded = {key: value for key, value in recorded.items() if key not in ours}
        return recorded | checked_keywords(kind, table, given)

    def _ring_settings(self, header: Header, job: Job, method: Method) -> RingSettings:
        cell, source = method.load(), self._given["data"].get("source")
        data: autoencoders.Clustering | autoencoders.UserData
        if source is None or (isinstance(source, str) and source == "binary-clustering"):
            data = self._section("data", autoencoders.Clustering)
        else:
            data = self._section("data", autoencoders.UserData)
        model = self._model(cell)
        ring = self._section("ring", cell.ring_settings) if cell.ring_settings else None
        loss = cell.default_loss(model.kind)
        training = self._section("training", cell.training_settings, loss=loss)
        keywords = self._keywords("training", method, training)
        return RingSettings(header, job, method, keywords, data, model, ring, training)

    def _model(self, cell: Any) -> autoencoders.Model:
        given = self._given["model"]
        own = "encoder" in given or "decoder" in given
        defaults: dict[str, Any] = {"kind": given.get("kind", "ae" if own else cell.default_kind)}
        if defaults["kind"] == "dae":
            defaults["noise"] = cell.default_noise
        else:
            given.pop("noise", None)
        if defaults["kind"] != "vae":
            given.pop("kl_weight", None)
        if own:
            return self._section("model", autoencoders.UserModel, **defaults)
        if given.get("architecture") == "convolutional":
            defaults["hidden"] = _CHANNELS
        built_in: type[autoencoders.Model] = cell.model_settings
        return self._section("model", built_in, **defaults)

    def _search_settings(self, header: Header, job: Job, method: Method) -> SearchSettings:
        optimiser, problem = method.load(), self._problem()
        table = _search_table(optimiser, problem.real)
        search = self._section("search", table, **table.defaults_for(job.workers))
        common = header, job, method, self._keywords("search", method, search), problem, search
        if method.code or not getattr(optimiser, "has_denoiser", False):
            return SearchSettings(*common)
        transfer = self._section("transfer", optimisers.Transfer)
        return SearchSettings(*common, transfer, self._earlier_problems())

    def _problem(self) -> optimisers.ProblemSettings:
        given = self._given["problem"]
        if "fitness" in given:
            if "name" in given:
                raise UserError("give either problem.name or problem.fitness, not both")
            return self._section("problem", optimisers.UserFitness)
        if (name := given.get("name")) is None:
            raise UserError("problem.name or problem.fitness must be given")
        if str(name) not in _PROBLEMS_BY_NAME:
            raise UserError(f"unknown problem {name!r}; {suggestion(str(name), _PROBLEMS_BY_NAME)}")
        if "file" not in given or name not in ("maxsat", "knapsack"):
            return self._section("problem", _PROBLEMS_BY_NAME[name])
        self._used.add("problem.folder")
        folder = given.get("folder") or os.environ.get(FOLDER_VARIABLE)
        given["file"] = find_instance(given["file"], folder, self._locator)
        return self._section("problem", optimisers.InstanceFile)

    def _earlier_problems(self) -> tuple[optimisers.ProblemSettings, ...]:
        listed = self._given["transfer"].get("earlier", [])
        self._used.add("transfer.earlier")
        if not isinstance(listed, list) or not all(isinstance(table, dict) for table in listed):
            raise UserError('transfer.earlier must be a list of problems, like [{name = "hiff"}]')
        folder = {key: value for key, value in self._given["problem"].items() if key == "folder"}
        problems = []
        for table in listed:
            inner = Resolver(self._locator)
            inner._given = {"problem": folder | table}
            problems.append(inner._problem())
            for key in table:
                if f"problem.{key}" not in inner._used:
                    raise UserError(f"a problem in transfer.earlier has no use for {key}")
        return tuple(problems)
