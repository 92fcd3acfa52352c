"""The rough time of a search whose cost is that of Python's calls, whatever the problem's size."""

from hpc_coevo.config.settings import SearchSettings

_SECONDS_AN_EVALUATION = 4e-5  # measured with daga-auto on the built-in problems


def interpreted_seconds(run: SearchSettings) -> float:
    """The seconds that the whole budget takes, for a method's `rough_seconds`."""
    return run.search.budget * _SECONDS_AN_EVALUATION
