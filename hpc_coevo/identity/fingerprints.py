"""Identifying and shipping objects that were handed over from Python."""

import hashlib
import inspect
import io
import secrets
import sys
import types
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from hpc_coevo.identity.snapshots import read_sources

_INCIDENTAL = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl"}


def _users_module(value: Any) -> Any:
    """The module that defines `value`, if it is the user's own and not the running script."""
    module = inspect.getmodule(value if isinstance(value, type) else getattr(value, "func", value))
    file = getattr(module, "__file__", None) or ""
    installed = file.startswith(sys.base_prefix) or "-packages" in file
    is_file = file.endswith(".py") and not installed
    return module if module is not None and is_file and module.__name__ != "__main__" else None


def _is_users_class(value: Any) -> bool:
    return isinstance(value, type) and (
        value.__module__ == "__main__" or bool(_users_module(value))
    )


class _Describer(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles only to be hashed, leaving out what differs from one process to the next."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._classes: set[type] = set()

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return sorted(map(_described, value))
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_consts, value.co_names
        if _is_users_class(value):
            if value in self._classes:
                return value.__qualname__
            self._classes.add(value)
            members = {k: v for k, v in vars(value).items() if k not in _INCIDENTAL}
            return value.__qualname__, value.__bases__, members
        if type(value).__module__.startswith("torch") and hasattr(value, "requires_grad"):
            return [value.detach().cpu().numpy(), value.requires_grad]
        return None


def _described(value: Any) -> bytes:
    file = io.BytesIO()
    _Describer(file).dump(value)
    return file.getvalue()


def _layer(name: str, layer: Any) -> Any:
    """Weights that each cell draws again do not identify a torch module; all others do."""
    redrawn = hasattr(layer, "reset_parameters")
    kept = [p for p in layer.parameters(recurse=False) if not (redrawn and p.requires_grad)]
    options = {
        key: value for key, value in vars(layer).items() if key[0] != "_" and key != "training"
    }
    return name, type(layer), layer.extra_repr(), options, kept, list(layer.buffers(recurse=False))


def _description(value: Any) -> Any:
    if hasattr(value, "meta_data") and hasattr(value, "bounds"):  # a problem of the ioh package
        return type(value).__name__, repr(value.meta_data)
    if hasattr(value, "named_modules") and not isinstance(value, type):
        return [_layer(*named) for named in value.named_modules()]
    return value


def fingerprint(value: Any) -> str:
    """A digest that changes whenever the array, or the callable's code or captured values, do."""
    if not callable(value):
        array = np.ascontiguousarray(value)
        digest = hashlib.sha256(
            f"{array.dtype}{array.shape}{getattr(value, 'columns', '')}".encode()
        )
        digest.update(repr(array.tolist()).encode() if array.dtype.hasobject else array.data)
        return digest.hexdigest()
    digest = hashlib.sha256()
    if module := _users_module(value):
        digest.update(read_sources(Path(module.__file__)).digest.encode())
        cloudpickle.register_pickle_by_value(module)  # queued runs must not see later edits
    try:
        digest.update(_described(_description(value)))
    except Exception:
        return secrets.token_hex(32)  # nothing shows that it is unchanged, so no result is reused
    return digest.hexdigest()
