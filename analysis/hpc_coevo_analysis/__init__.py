"""Offline analysis of hpc-coevo's result files."""

from hpc_coevo_analysis.loading import load
from hpc_coevo_analysis.reporting import report
from hpc_coevo_analysis.study import AnalysisError, Study

__all__ = ["AnalysisError", "Study", "load", "report"]
