"""What runs read and build: which of them share their inputs, and whether those have changed."""

import itertools
import json
from collections.abc import Iterable

from hpc_coevo.config.optimisers import UserFitness
from hpc_coevo.config.settings import Run, Settings


def require_dependencies_unchanged(settings: Settings) -> None:
    """Raise if a file of `problem.depends_on` has changed since the run was planned.

    Child programs read those files whenever they like, so we cannot check as they are opened.
    """
    for table in settings.sections().values():
        if isinstance(table, UserFitness):
            for pattern in table.depends_on or ():
                pattern.require_unchanged()


def inputs_key(settings: Settings) -> str:
    """The settings that can turn out wrong only when files are read or networks are built."""
    tables = settings.id_tables()
    training, search = tables.get("training", {}), tables.get("search", {})
    inputs = [tables.get(name) for name in ("algorithm", "data", "model", "problem", "transfer")]
    inputs += [training.get(key) for key in ("loss", "engine", "device")]
    inputs += [str(code.folder) for code in settings.users_code()]
    return json.dumps([inputs, search.get("hidden") if "transfer" in tables else None])


def representatives(runs: Iterable[Run]) -> list[Run]:
    """The first run with each set of inputs."""
    by_inputs: dict[str, Run] = {}
    for _, trials in itertools.groupby(runs, lambda run: id(run.settings)):
        run = next(trials)
        by_inputs.setdefault(inputs_key(run.settings), run)
    return list(by_inputs.values())
