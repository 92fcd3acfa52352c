"""Fingerprints of objects that were handed over from Python.

A callable is known by all that it can reach: its code, the values that it has captured, and the
members of the user's modules that any of that code names. Installed code is known by its name.
"""

import contextlib
import copy
import copyreg
import functools
import hashlib
import os
import secrets
import sys
import types
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from hpc_coevo import cf_attributes, ioh_adapter
from hpc_coevo.arrays import Array
from hpc_coevo.identity import memos, variables
from hpc_coevo.identity.library_objects import parts_of_library_object
from hpc_coevo.identity.locations import is_installed, is_users_module
from hpc_coevo.identity.shipping import gradient_hooks
from hpc_coevo.randomness import seeded_global_generators

_SCALARS = (type(None), bool, int, float, complex, bytes, type(...), type(NotImplemented))
_IMMUTABLE_TYPE = 1 << 8  # the flag of a class that is written in C
# Python adds these to a class by itself, some only when it is first pickled.
_INCIDENTAL = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl"}
_GENERATED_BY_PYDANTIC = "__pydantic_"  # from the annotations; they hold memory addresses
_MOST_ARGUMENTS_OF_A_LOADER = 2  # a longer tuple in a memo is taken for a solution


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def array_fingerprint(value: Any) -> str:
    """A digest of an array's or a data frame's values, and of what gives them their meaning."""
    array = np.ascontiguousarray(value)
    digest = hashlib.sha256(f"{array.dtype}{array.shape}{getattr(value, 'columns', '')}".encode())
    by_text = array.dtype.hasobject or array.dtype == np.longdouble  # which has unset padding
    digest.update(repr(array.tolist()).encode() if by_text else _bytes_of(array))
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        digest.update(np.ma.getmaskarray(value).tobytes())
    attributes = {**getattr(value, "attrs", {}), **getattr(value, "encoding", {})}
    for name in cf_attributes.ATTRIBUTES:
        if name in attributes:
            digest.update(f"{name}={attributes[name]!r}".encode())
    return digest.hexdigest()


def _hashed(kind: str, parts: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256(kind.encode())
    for part in parts:
        digest.update(hashlib.sha256(part).digest())
    return digest.digest()


def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    if module is None:  # it was made by `exec`, or in a module that has been put away
        return not kind.__flags__ & _IMMUTABLE_TYPE
    return kind.__module__ == "__main__" or is_users_module(module)


def _names_in(code: types.CodeType) -> list[str]:
    """The global and attribute names that some code and the functions inside it use."""
    return [name for nested in memos.nested_code(code) for name in nested.co_names]


@functools.lru_cache(maxsize=64)
def _memos_of_class(kind: Any) -> tuple[set[str], frozenset[types.CodeType]]:
    """The names of its memos, and the code that was examined to find them."""
    members = (member for base in kind.__mro__ for member in vars(base).values())
    codes = (member.__code__ for member in members if isinstance(member, types.FunctionType))
    methods = [code for code in codes if not is_installed(code.co_filename)]
    examined = frozenset(nested for method in methods for nested in memos.nested_code(method))
    return memos.memo_attributes(methods), examined


class _Memo(NamedTuple):
    name: str
    content: dict[Any, Any] | list[Any]
    owners: frozenset[types.CodeType]  # the code that is known to use it only as a memo


def _captured(function: types.FunctionType) -> dict[str, Any]:
    """A function's default arguments and the variables of enclosing functions, by name."""
    code, defaults = function.__code__, function.__defaults__ or ()
    optional = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
    values = dict(zip(optional, defaults, strict=False)) | (function.__kwdefaults__ or {})
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable has no value yet
            values[name] = cell.cell_contents
    return values


def _redrawn_parameters(network: Any) -> set[int]:
    """The ids of the parameters that `reset_parameters` draws anew, as tried on a copy."""
    trial = copy.deepcopy(network)
    with seeded_global_generators(0):
        for parameter in trial.parameters():
            parameter.data.fill_(np.nan if parameter.is_floating_point() else 0)
        for layer in trial.modules():
            getattr(layer, "reset_parameters", lambda: None)()
    pairs = zip(network.parameters(), trial.parameters(), strict=True)
    return {id(given) for given, new in pairs if given.requires_grad and not new.data.isnan().any()}


class Fingerprint:
    """The digest of a callable, and what was met on the way.

    Args:
        value: The callable.
        is_network: Whether a torch module is an example of which each cell draws its own weights.

    Attributes:
        digest: It is random if something could not be looked into, so that no result is reused.
        obstacle: What could not be looked into, if anything.
        caches: The functions under `functools.cache` or `lru_cache` that the callable reaches.
        modules: The user's modules that the callable reaches, by name.
        texts: The strings that it reaches, some of which may name files.
        repeatable: Whether taking the fingerprint again is free of side effects.
    """

    def __init__(self, value: Any, is_network: bool = False) -> None:
        self.modules: dict[str, types.ModuleType] = {}
        self.texts: set[str] = set()
        self.repeatable = True
        self.obstacle: str | None = None
        self.caches: list[Any] = []
        self._integers: set[int] = set()
        self._readers: dict[str, set[types.CodeType]] = {}  # by the attribute that they read
        self._names: set[str] = set()
        self._namespaces: list[dict[str, Any]] = []  # of the modules that are used as objects
        self._memos: dict[int, _Memo] = {}  # by the id of their content
        self._digests: dict[int, tuple[Any, bytes]] = {}  # it keeps each object, and so its id
        self._is_network, self._redrawn = is_network, set[int]()
        try:
            if is_network and hasattr(value, "named_modules") and not isinstance(value, type):
                self._redrawn = _redrawn_parameters(value)
            parts = [self._digest(value), *self._module_members()]
            if inputs := self._inputs_in_memos():
                parts += [*inputs, *self._module_members()]
            reads_variables = not self._names.isdisjoint(variables.READERS)
            if reads_variables and (named := variables.named_variables(self.texts)):
                parts.append(self._digest(named))
            self.digest = _hashed("callable", parts).hex()
        except Exception as error:
            self.digest, self.repeatable = secrets.token_hex(32), False
            self.obstacle = str(error)

    def _digest(self, value: Any) -> bytes:
        if type(value) is int:
            self._integers.add(value)
        if type(value) in _SCALARS:
            return repr(value).encode()
        if type(value) is str:
            self.texts.add(value)
            return repr(value).encode()
        if id(value) not in self._digests:
            self._digests[id(value)] = value, b"a cycle"
            kind, parts = type(value).__qualname__, self._parts(value)
            self._digests[id(value)] = value, _hashed(kind, list(map(self._digest, parts)))
        return self._digests[id(value)][1]

    def _parts(self, value: Any) -> Iterable[Any]:
        """What makes a value what it is."""
        if type(value) in (list, tuple):
            return list(value)
        if type(value) in (dict, types.MappingProxyType):
            return [part for item in value.items() for part in item]
        if type(value) in (set, frozenset):
            return sorted(map(self._digest, value))
        if type(value) is np.ndarray:
            return [value.tolist() if value.dtype.hasobject else array_fingerprint(value)]
        if isinstance(value, os.PathLike):
            return [os.fspath(value)]
        if (parts := self._parts_of_code(value)) is not None:
            return parts
        if (parts := self._parts_of_library_object(value)) is not None:
            return parts
        return self._parts_of_instance(value)

    def _parts_of_code(self, value: Any) -> list[Any] | None:
        match value:
            case types.CodeType():
                self._names.update(value.co_names)
                for name in memos.attributes_read_by(value):
                    self._readers.setdefault(name, set()).add(value)
                signature = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
                body = value.co_code, value.co_exceptiontable, value.co_consts
                return [" ".join(signature), " ".join(value.co_names), *body]
            case types.FunctionType():
                return self._parts_of_function(value)
            case types.MethodType():
                return [value.__func__, value.__self__]
            case types.ModuleType():
                if self._meet(value) or value.__name__ == "__main__":
                    self._namespaces.append(vars(value))
                return [value.__name__]
            case type() if _is_users_class(value):
                self._meet(sys.modules.get(value.__module__))
                members = {
                    name: member
                    for name, member in vars(value).items()
                    if name not in _INCIDENTAL and not name.startswith(_GENERATED_BY_PYDANTIC)
                }
                members = self._without_memos(members, *_memos_of_class(value))
                return [value.__qualname__, value.__bases__, members]
            case type():
                return [value.__module__, value.__qualname__]
            case property():
                return [value.fget, value.fset]
            case functools.cached_property():
                return [value.func]
        return None

    def _parts_of_function(self, function: types.FunctionType) -> list[Any]:
        code, values = function.__code__, _captured(function)
        if is_installed(code.co_filename):  # a library's decorator captures the user's function
            inner = values if "<locals>" in code.co_qualname else {}
            return [function.__globals__.get("__name__"), code.co_qualname, inner]
        self._meet(sys.modules.get(function.__globals__.get("__name__", "")))
        names = _names_in(code)
        if "globals" in names or "eval" in names:
            self._namespaces.append(function.__globals__)
        used = (name for name in names if name in function.__globals__ and name != "__file__")
        values = {name: function.__globals__[name] for name in used} | values
        values = self._without_memos(values, memos.memo_names(code), frozenset())
        return [code, values, vars(function)]

    def _parts_of_library_object(self, value: Any) -> list[Any] | None:
        if (parts := parts_of_library_object(value)) is not None:
            return parts
        if type(value).__module__.startswith("torch") and hasattr(value, "requires_grad"):
            return self._parts_of_tensor(value)
        if ioh_adapter.is_problem(value):
            self.repeatable &= not ioh_adapter.wraps_a_function(value)
            return [*ioh_adapter.definition(value), type(value), getattr(value, "__dict__", {})]
        if not _is_users_class(type(value)) and hasattr(value, "__wrapped__"):
            if hasattr(value, "cache_info"):
                self.caches.append(value)
            return [value.__wrapped__]  # such as `functools.cache` and numba's `njit`
        return None

    def _parts_of_tensor(self, tensor: Any) -> list[Any]:
        about = [str(tensor.dtype), tensor.requires_grad, gradient_hooks(tensor)]
        if id(tensor) in self._redrawn:
            return [*about, str(getattr(tensor.data, "shape", ""))]
        values = tensor.detach().cpu().to_dense()
        return [*about, (values.double() if values.is_floating_point() else values).numpy()]

    def _parts_of_instance(self, value: Any) -> list[Any]:
        """What pickle would save of it."""
        reducer = copyreg.dispatch_table.get(type(value))
        recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(recipe, str):
            return [getattr(value, "__module__", None), recipe]
        maker, arguments, state, items, pairs = (*recipe, None, None, None)[:5]
        if self._is_network and hasattr(value, "named_modules"):
            state = vars(value) | {"training": None}  # the engines set that themselves
        elif _is_users_class(type(value)) and hasattr(value, "__dict__"):
            # The user's `__getstate__` may leave out something that the result depends on.
            slots = state[1:] if isinstance(state, tuple) else ()
            state = self._without_memos(vars(value), *_memos_of_class(value.__class__)), slots
        return [maker, arguments, state, list(items or ()), list(pairs or ())]

    def _without_memos(
        self, values: dict[str, Any], names: set[str], owners: frozenset[types.CodeType]
    ) -> dict[str, Any]:
        dropped = [name for name in sorted(names) if isinstance(values.get(name), dict | list)]
        for name in dropped:
            self._memos[id(values[name])] = _Memo(name, values[name], owners)
        return {name: value for name, value in values.items() if name not in dropped}

    def _inputs_in_memos(self) -> list[bytes]:
        """A memo counts after all if other code reads it, and so does what it has loaded."""
        inputs: list[Any] = []
        for name, content, owners in self._memos.values():
            if self._readers.get(name, set()) - owners:
                inputs.append(content)
            elif isinstance(content, dict):
                inputs += [item for item in content.items() if self._is_a_name(item[0])]
        return list(map(self._digest, inputs))

    def _is_a_name(self, key: Any) -> bool:
        """Whether a memo's key, as in `load("mesh")` or `load(3)`, is not made from a solution."""
        if type(key) is tuple:
            return len(key) <= _MOST_ARGUMENTS_OF_A_LOADER and all(map(self._is_a_name, key))
        if type(key) is str:
            return key in self.texts or os.path.isfile(key)
        return isinstance(key, os.PathLike) or (type(key) is int and key in self._integers)

    def _meet(self, module: types.ModuleType | None) -> bool:
        """Note a module if it is the user's. The running script is edited too often to count."""
        if module is None or module.__name__ == "__main__" or not is_users_module(module):
            return False
        self.modules[module.__name__] = module
        return True

    def _module_members(self) -> list[bytes]:
        """The members that any code names. Each may name more, so this goes on until none does."""
        digests: dict[tuple[int, str], bytes] = {}
        while True:
            names = self._names | self.texts
            for name in sorted(names & sys.modules.keys()):  # imports inside functions
                if name != "__main__" and is_users_module(sys.modules[name]):
                    self._digest(sys.modules[name])
            new = [
                (number, name)
                for number, namespace in enumerate(self._namespaces)
                for name in sorted(names & namespace.keys())
                if (number, name) not in digests and not name.startswith("__")
            ]
            if not new:
                return [digest for digest in digests.values() if digest]
            for number, name in new:
                member = self._namespaces[number][name]
                is_memo = id(member) in self._memos
                digests[number, name] = b"" if is_memo else name.encode() + self._digest(member)
