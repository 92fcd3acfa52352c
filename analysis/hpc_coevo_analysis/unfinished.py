"""The runs that have no readable result, and what their folder says of them."""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hpc_coevo_analysis.wording import encodable


class Unfinished(NamedTuple):
    """A row of `Study.unfinished`."""

    label: str
    trial: int | None
    state: str
    detail: str


class Plan(NamedTuple):
    """The trials of one set of settings that were asked for in one folder."""

    folder: Path
    label: str
    trials: dict[str, int]  # by id


def plans_in(places: Iterable[Path]) -> Iterator[Plan]:
    """The plans of all results folders in or below these places."""
    for place in places:
        for path in sorted(place.rglob("plans/*.json")):
            by_label: dict[str, dict[str, int]] = defaultdict(dict)
            for run, (label, trial) in (_read_json(path) or {}).items():
                by_label[label][run] = trial
            for label, trials in by_label.items():
                yield Plan(path.parents[1].resolve(), encodable(label), trials)


def state_of(folder: Path, run: str) -> tuple[str, str]:
    """The state of a run that has no result file, and a few words about it."""
    if failure := _read_json(folder / "state" / f"{run}.failure"):
        return "failed", encodable(str(failure))
    claim = _read_json(folder / "state" / f"{run}.claim")
    if not claim:
        return "missing", "not finished"
    if claim["stopped"]:
        return "stopped", f"at {claim['progress']}"
    # The folder may be an old copy from another machine, so the claim's age proves nothing.
    when = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(claim["updated"]))
    return "running or killed", f"last seen at {claim['progress']}, on {claim['host']}, {when}"


def _read_json(path: Path) -> Any:
    """The content, or None if the file is absent or cut."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
