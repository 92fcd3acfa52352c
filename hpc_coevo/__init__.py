"""Coevolved autoencoders and autoencoder-guided search, on a laptop or an MPI cluster."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpc_coevo.api import (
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
    from hpc_coevo.errors import UserError
    from hpc_coevo.execution.exits import RunsFailed, Stopped
    from hpc_coevo.results.result import Result
    from hpc_coevo.ring.cell import Cell, Report
    from hpc_coevo.ring.coevolution import CoevolvingCell

__all__ = [
    "Cell",
    "CoevolvingCell",
    "Report",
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

_MODULES_OF_CLASSES = {
    "Cell": "ring.cell",
    "CoevolvingCell": "ring.coevolution",
    "Report": "ring.cell",
    "Result": "results.result",
    "RunsFailed": "execution.exits",
    "Stopped": "execution.exits",
    "UserError": "errors",
}


def __getattr__(name: str) -> Any:
    """The interface loads on first use, so that `--help` and `status` start quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_MODULES_OF_CLASSES.get(name, 'api')}")
    return getattr(module, name)
