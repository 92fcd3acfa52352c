"""Offline analysis of hpc-coevo's result files."""

from hpc_coevo_analysis.loading import AnalysisError, Study, load
from hpc_coevo_analysis.reporting import report

__all__ = ["AnalysisError", "Study", "load", "report"]
