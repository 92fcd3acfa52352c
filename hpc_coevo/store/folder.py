"""Where things are in an output folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from hpc_coevo.identity.containers import HDF5_SIGNATURE
from hpc_coevo.store.atomic import publish_json, read_json

# From the HDF5 specification: for each version of the superblock, the byte at which it gives the
# file's length.
_LENGTH_AT = {0: 40, 1: 44, 2: 28, 3: 28}
_HEAD_BYTES = 64  # enough to reach that length in every version


def stems(folder: Path, suffix: str) -> set[str]:
    """The names that end in `suffix`, without it. Hidden files are still being written."""
    names = os.listdir(folder) if folder.is_dir() else []
    return {name.removesuffix(suffix) for name in names if name.endswith(suffix) and name[0] != "."}


def _is_cut_short(path: str) -> bool:
    """As a copy to a full disk leaves a file. This needs no h5py, so that `status` stays quick."""
    try:
        with open(path, "rb", buffering=0) as file:
            head, length = file.read(_HEAD_BYTES), os.fstat(file.fileno()).st_size
    except OSError:
        return False  # it may be whole, and whoever reads it is told why that fails
    if len(head) < _HEAD_BYTES or not head.startswith(HDF5_SIGNATURE):
        return True
    start = _LENGTH_AT.get(head[len(HDF5_SIGNATURE)])
    return start is not None and length < int.from_bytes(head[start : start + 8], "little")


@dataclass(frozen=True)
class Folder:
    """An output folder. Its methods give paths in it by a run's id, or say what it holds."""

    root: Path

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "Folder":
        return cls(Path(path).absolute())

    def result(self, run: str) -> Path:
        """The file of a finished run."""
        return self.root / "runs" / f"{run}.h5"

    def checkpoints(self, run: str) -> Path:
        """The folder with all the saved work of an unfinished run."""
        return self.root / "checkpoints" / run

    def journal(self, run: str, stage: int) -> Path:
        """The slow evaluations of a search, for one of its problems."""
        return self.checkpoints(run) / f"evaluations-{stage}.log"

    def used_files(self, run: str) -> Path:
        """The log of the files that the user's code has used."""
        return self.checkpoints(run) / "used-files"

    def population(self, run: str, first_cell: int) -> Path:
        """The individuals of the rank whose block begins at this cell."""
        return self.root / "populations" / run / f"{first_cell}.h5"

    def state(self, name: str = "") -> Path:
        """A claim, a failure or a log; without a name, the folder of them all."""
        return self.root / "state" / name

    @property
    def slurm(self) -> Path:
        return self.root / "slurm"

    def with_result_files(self) -> set[str]:
        """The runs that have a result file, whole or not."""
        return stems(self.root / "runs", ".h5")

    def is_finished(self, run: str) -> bool:
        """Whether the run has a whole result."""
        return self.result(run).exists() and not _is_cut_short(str(self.result(run)))

    def finished(self) -> set[str]:
        """The runs that have a whole result."""
        runs = str(self.root / "runs")
        return {run for run in self.with_result_files() if not _is_cut_short(f"{runs}/{run}.h5")}

    def with_saved_work(self) -> set[str]:
        """The runs that have a checkpoint, or evaluations in a journal."""
        begun = stems(self.checkpoints(""), "")
        return {run for run in begun if self.has_saved_work(run)}

    def has_saved_work(self, run: str) -> bool:
        return bool(stems(self.checkpoints(run), ".h5") or stems(self.checkpoints(run), ".log"))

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
