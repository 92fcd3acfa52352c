"""Coevolved autoencoders and autoencoder-guided search, on a laptop or an MPI cluster."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpc_coevo.api import (
        Result,
        RunsFailed,
        Stopped,
        UserError,
        cancel,
        check,
        export,
        load_result,
        optimise,
        optimiser,
        run,
        status,
        submit,
    )

__all__ = [
    "Result",
    "RunsFailed",
    "Stopped",
    "UserError",
    "cancel",
    "check",
    "export",
    "load_result",
    "optimise",
    "optimiser",
    "run",
    "status",
    "submit",
]


def __getattr__(name: str) -> Any:
    """The interface loads on first use, so that `--help` and `status` start quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("hpc_coevo.api"), name)
