"""Identifying and shipping objects that were handed over from Python."""

import hashlib
import inspect
import secrets
import sys
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from hpc_coevo.config.user_code import read_sources


def _users_module(value: Any) -> Any:
    """The module that defines `value`, if it is the user's own and not the running script."""
    module = inspect.getmodule(getattr(value, "func", value))
    file = getattr(module, "__file__", None) or ""
    installed = file.startswith(sys.base_prefix) or "-packages" in file
    is_file = file.endswith(".py") and not installed
    return module if module is not None and is_file and module.__name__ != "__main__" else None


def _description(value: Any) -> Any:
    if hasattr(value, "meta_data") and hasattr(value, "bounds"):  # a problem of the ioh package
        return type(value).__name__, repr(value.meta_data)
    if not hasattr(value, "named_modules") or isinstance(value, type):
        return value
    # A torch module's weights are drawn again for each cell, so they do not identify it.
    return [
        (name, type(part), repr(part), {k: v for k, v in vars(part).items() if k[0] != "_"})
        for name, part in value.named_modules()
    ]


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
        digest.update(cloudpickle.dumps(_description(value)))
    except Exception:
        return secrets.token_hex(32)  # nothing shows that it is unchanged, so no result is reused
    return digest.hexdigest()
