"""Result files: one for each finished run."""

import datetime
import functools
import json
import os
import platform
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpc_coevo.algorithm import Outcome
from hpc_coevo.arrays import State
from hpc_coevo.config.settings import Run
from hpc_coevo.errors import UserError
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
        "algorithm": settings.method.name,
        "family": settings.method.family,
        "revision": settings.method.revision,
        "id": run.id,
        "name": settings.header.name,
        "trial": run.trial,
        "seed": settings.header.seed,
        "config": json.dumps(settings.recorded_tables()),
        "inputs": json.dumps(settings.inputs()),
        "versions": json.dumps(_versions()),
        "finished": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        **launch,
    }
    content = hdf5.to_bytes({"/": root, "summary": outcome.summary}, outcome.arrays, compress=True)
    publish(folder.result(run.id), content, overwrite=False, scratch=folder.checkpoints(run.id))


def root_text(path: Path, name: str) -> str | None:
    """One root attribute of a result, if it has it. Planning may ask this of thousands of files.

    h5py's `File` and `attrs` would take several times as long as its low-level calls.
    """
    try:
        file = h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, _without_locks())
        try:
            if not h5py.h5a.exists(file, name.encode()):
                return None
            attribute = h5py.h5a.open(file, name.encode())
            attribute.read(value := np.empty((), attribute.dtype))
            attribute.close()
        finally:
            file.close()
    except (OSError, RuntimeError) as error:
        raise UserError(f"{path} is damaged ({error}); delete it to run it again") from None
    return value.item().decode() if value.dtype.hasobject else str(value)


@functools.cache
def _without_locks() -> Any:
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_file_locking(False, ignore_when_disabled=False)
    return access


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
        """The run's numbers, such as `test_l1` or `best_fitness`."""
        return self._attributes[1]

    @property
    def config(self) -> dict[str, Any]:
        """Its settings, by table, with their defaults filled in."""
        return dict(json.loads(self._attributes[0]["config"]))

    @property
    def revision(self) -> int:
        """That of its method."""
        return int(self._attributes[0].get("revision", 1))

    @property
    def family(self) -> str:
        """Either "ring" or "search"."""
        in_format_1 = "ring" if "data" in self.config else "search"
        return str(self._attributes[0].get("family", in_format_1))

    @property
    def trial(self) -> int:
        """Its number among the trials of its settings, from 0."""
        return int(self._attributes[0]["trial"])

    def arrays(self, group: str) -> State:
        """Everything under `history`, `best`, `diversity`, `samples` or `data`."""
        with hdf5.opened(self.path) as file:
            return hdf5.read_arrays(file[group]) if group in file else {}
