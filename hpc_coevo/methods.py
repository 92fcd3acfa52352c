"""The registry: from what the user writes as `algorithm` to the class that does the work.

A method is a class. With `ask` and `tell` it is an optimiser, and a subclass of `Cell` is a cell
of a ring. Its settings are its constructor's keyword arguments, or else a table that it declares.
Any class may also declare these:

    revision       An integer, 1 by default. Raise it whenever the class would give other results.
    rough_seconds  A static method that estimates a run's time from its settings, for Slurm.

Only a built-in optimiser declares its `state`; a user's is resumed without that. All declarations
are listed under "Adding a method" in docs/architecture.md.
"""

import functools
import inspect
import math
import pkgutil
from dataclasses import dataclass
from typing import Any, Literal

from hpc_coevo.errors import UserError
from hpc_coevo.identity.user_code import PythonObject, UserCode
from hpc_coevo.messages import suggestion

BUILT_IN = {
    "lipi-ae": "hpc_coevo.ring.coevolution:CoevolvingCell",
    "lipi-auto": "hpc_coevo.ring.auto.cell:AutoCell",
    "canonical-ae": "hpc_coevo.ring.joint:CanonicalCell",
    "daga": "hpc_coevo.search.daga:Daga",
    "daga-auto": "hpc_coevo.search.auto.portfolio:DagaAuto",
    "ga": "hpc_coevo.search.ga:Ga",
    "one-plus-one-es": "hpc_coevo.search.one_plus_one_es:OnePlusOneEs",
    "cma-es": "hpc_coevo.search.cma_es:CmaEs",
    "annealing": "hpc_coevo.search.annealing:Annealing",
    "tabu": "hpc_coevo.search.tabu:Tabu",
    "one-plus-one-ea": "hpc_coevo.search.one_plus_one_ea:OnePlusOneEa",
    "umda": "hpc_coevo.search.umda:Umda",
    "random": "hpc_coevo.search.random_search:RandomSearch",
}
ENTRY_POINT_GROUP = "hpc_coevo.methods"

Family = Literal["ring", "search"]


@dataclass(frozen=True)
class Method:
    """A method's name and what is known of it. It travels to workers without its class."""

    name: str
    family: Family
    revision: int
    code: UserCode | None = None  # if it is not built in

    def load(self) -> Any:
        """The class."""
        return self.code.load_object() if self.code else pkgutil.resolve_name(BUILT_IN[self.name])

    def rough_seconds(self, settings: Any) -> float:
        estimate = getattr(self.load(), "rough_seconds", None)
        return float(estimate(settings)) if estimate else math.inf


def _require_arguments(name: str, kind: type, first: str, second: str) -> None:
    """These two are passed by position, so a setting in the place of one would silently get it."""
    signature = inspect.signature(kind)
    wanted = f"{name} must have a constructor __init__(self, {first}, {second}, ...)"
    try:
        given = signature.bind_partial(first, second).arguments
    except TypeError:
        raise UserError(wanted) from None
    for key, argument in given.items():
        parameter = signature.parameters[key]
        is_setting = parameter.default is not None and parameter.default is not parameter.empty
        is_misplaced = key in (first, second) and key != argument
        if is_setting or is_misplaced:
            raise UserError(f"{wanted}, but {key} stands in the place of {argument}")


def _family(name: str, kind: Any) -> Family:
    if not issubclass(type(kind), type):
        raise UserError(f"algorithm {name} must be a class, and it is a {type(kind).__name__}")
    if hasattr(kind, "training_settings"):
        _require_arguments(name, kind, "number", "context")
        return "ring"
    if not (hasattr(kind, "ask") and hasattr(kind, "tell")):
        raise UserError(
            f"{name} is neither an optimiser, which has ask and tell, "
            "nor a cell, which is a subclass of hpc_coevo.Cell"
        )
    try:
        inspect.signature(kind.tell).bind("self", "solutions", "fitness")
    except TypeError:
        raise UserError(f"{name} must have a method tell(self, solutions, fitness)") from None
    _require_arguments(name, kind, "space", "rng")
    return "search"


def _described(name: str, kind: Any, code: UserCode | None) -> Method:
    revision = getattr(kind, "revision", 1)
    if type(revision) is not int or revision < 1:
        raise UserError(f"the revision of {name} must be a whole number from 1, not {revision!r}")
    return Method(name, _family(name, kind), revision, code)


def users_method(code: UserCode) -> Method:
    """The method for `file.py:Class`, or for a class from Python."""
    return _described(code.text.strip("<>"), code.load_object(), code)


@functools.cache
def _built_in_method(name: str) -> Method:
    return _described(name, pkgutil.resolve_name(BUILT_IN[name]), None)


def named_method(name: str) -> Method:
    """A built-in method, or one that an installed package offers as an entry point."""
    if name in BUILT_IN:
        return _built_in_method(name)
    from importlib import metadata

    offered = metadata.entry_points(group=ENTRY_POINT_GROUP)
    if name not in offered.names:
        hint = suggestion(name, [*BUILT_IN, *offered.names])
        module, _, attribute = name.rpartition(".")
        if module and attribute.isidentifier():
            hint = f'name your own class as "{module.replace(".", "/")}.py:{attribute}"'
        raise UserError(f"unknown algorithm {name!r}; {hint}")
    entry = offered[name]
    try:
        kind = entry.load()
    except Exception as error:
        raise UserError(f"loading {name} from {entry.value} raised {error!r}") from None
    code = PythonObject(kind)
    # Installed code is known only by its name, so a new version must stand for an edit.
    code.identity += f":{entry.dist.version if entry.dist else ''}"
    return _described(name, kind, code)
