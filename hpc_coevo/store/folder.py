"""Where things are in an output folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from hpc_coevo.store.atomic import publish_json, read_json


def stems(folder: Path, suffix: str) -> set[str]:
    names = os.listdir(folder) if folder.is_dir() else []
    return {name.removesuffix(suffix) for name in names if name.endswith(suffix) and name[0] != "."}


@dataclass(frozen=True)
class Folder:
    root: Path

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "Folder":
        return cls(Path(path).absolute())

    def result(self, run: str) -> Path:
        return self.root / "runs" / f"{run}.h5"

    def checkpoints(self, run: str) -> Path:
        return self.root / "checkpoints" / run

    def population(self, run: str, first_cell: int) -> Path:
        return self.root / "populations" / run / f"{first_cell}.h5"

    def state(self, name: str = "") -> Path:
        return self.root / "state" / name

    @property
    def slurm(self) -> Path:
        return self.root / "slurm"

    def finished(self) -> set[str]:
        return stems(self.root / "runs", ".h5")

    def record_plan(self, key: str, runs: dict[str, tuple[str, int]]) -> None:
        """Note which runs are wanted. An edited experiment replaces its own earlier plan."""
        path = self.root / "plans" / f"{key}.json"
        planned = {run: list(entry) for run, entry in runs.items()}
        if planned != read_json(path):
            publish_json(path, planned, durable=True)

    def planned(self) -> dict[str, tuple[str, int]]:
        """The label and trial of every run that has been asked for."""
        plans = (read_json(path) or {} for path in sorted((self.root / "plans").glob("*.json")))
        return {run: (label, trial) for plan in plans for run, (label, trial) in plan.items()}
