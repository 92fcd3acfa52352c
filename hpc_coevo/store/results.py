"""Result files: one for each finished run."""

import datetime
import functools
import json
import platform
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from hpc_coevo.algorithm import Outcome
from hpc_coevo.arrays import State
from hpc_coevo.config.experiment import Run
from hpc_coevo.store import hdf5
from hpc_coevo.store.atomic import publish
from hpc_coevo.store.folder import Folder


@functools.cache
def _own_version() -> str:
    return metadata.version("hpc-coevo")


def _versions() -> dict[str, str]:
    loaded = [name for name in ("numpy", "numba", "torch", "mpi4py", "cma") if name in sys.modules]
    libraries = {str(name): str(sys.modules[name].__version__) for name in loaded}
    return {"hpc-coevo": _own_version(), "python": platform.python_version(), **libraries}


def write_result(folder: Folder, run: Run, outcome: Outcome, launch: dict[str, Any]) -> None:
    """Publish the result, unless the run already has one."""
    settings = run.settings
    root = {
        "algorithm": settings.algorithm,
        "id": run.id,
        "name": settings.header.name,
        "trial": run.trial,
        "seed": settings.header.seed,
        "config": json.dumps(settings.resolved()),
        "inputs": json.dumps(settings.inputs()),
        "versions": json.dumps(_versions()),
        "finished": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        **launch,
    }
    content = hdf5.to_bytes({"/": root, "summary": outcome.summary}, outcome.arrays, compress=True)
    publish(folder.result(run.id), content, overwrite=False, scratch=folder.checkpoints(run.id))


@dataclass(frozen=True)
class ResultFile:
    """A finished run. The file is read when something is first asked of it."""

    path: Path

    @functools.cached_property
    def _attributes(self) -> tuple[dict[str, Any], ...]:
        with hdf5.opened(self.path) as file:
            return tuple(
                {k: v.item() if isinstance(v, np.generic) else v for k, v in group.attrs.items()}
                for group in (file, file["summary"])
            )

    @property
    def summary(self) -> dict[str, Any]:
        return self._attributes[1]

    @property
    def config(self) -> dict[str, Any]:
        return dict(json.loads(self._attributes[0]["config"]))

    @property
    def trial(self) -> int:
        return int(self._attributes[0]["trial"])

    def arrays(self, group: str) -> State:
        """Everything under `history`, `best`, `diversity`, `samples` or `data`."""
        with hdf5.opened(self.path) as file:
            return hdf5.read_arrays(file[group]) if group in file else {}
