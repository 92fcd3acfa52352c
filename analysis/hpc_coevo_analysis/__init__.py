"""Offline analysis of hpc-coevo's result files."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpc_coevo_analysis.loading import load
    from hpc_coevo_analysis.reporting import report
    from hpc_coevo_analysis.study import AnalysisError, Study

__all__ = ["AnalysisError", "Study", "load", "report"]

_MODULES = {"AnalysisError": "study", "Study": "study", "load": "loading", "report": "reporting"}


def __getattr__(name: str) -> Any:
    """These load pandas, so they wait until they are used: planning runs needs only `wording`."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
