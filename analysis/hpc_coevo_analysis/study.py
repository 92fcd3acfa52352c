"""What `load` gives: the runs of some results folders as tidy tables."""

import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import h5py
import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]
Place = str | os.PathLike[str]
Settings = dict[str, Any]  # by dotted key, such as "ring.cells"


def is_task(key: str) -> bool:
    """Whether a setting says what is solved (the task), rather than how (the method)."""
    return key.startswith(("data.", "problem."))


class AnalysisError(Exception):
    """Something that the user can put right. Its one argument is a message that says what.

    Example:
        >>> try:
        ...     load("nowhere")
        ... except AnalysisError as error:
        ...     print(error)
        there is no nowhere
    """


class Curve(NamedTuple):
    """A run's best value by generation (autoencoders) or at each improvement (optimisers).

    Attributes:
        steps: Generations or evaluations, counted from 1, of shape (points,).
        values: The best training L1 or fitness at each of them.
        cpu_seconds: For autoencoders, the CPU time of all cells up to each of them.
    """

    steps: Array
    values: Array
    cpu_seconds: Array | None = None


@dataclass(frozen=True)
class Study:
    """The runs that `load` has found.

    Attributes:
        runs: A row for each finished run, by id, with a column for each setting and for each
            entry of its summary. Where folders are kept apart, the index is `id@folder`.
        settings: The columns of `runs` that are settings. Runs that agree in all of them are
            trials of one method on one task.
        unfinished: A row for each run without a readable result: `label`, `trial`, `state`
            and `detail`.
        curves: The progress of each finished run.
        unfinished_siblings: For a finished run, the unfinished trials of its settings, if any.

    Example:
        >>> study = load("runs/a")  # two trials each of two and three cells, six generations long
        >>> study.runs.groupby("ring.cells")["test_l1"].count().to_dict()
        {2: 2, 3: 2}
        >>> small = study.runs[study.runs["ring.cells"] == 2]
        >>> len(study.history(small))  # 2 runs, 6 generations, 2 cells
        24
        >>> study.read(small.index[0], "diversity/encoder").shape
        (2, 2)
    """

    runs: pd.DataFrame
    settings: list[str]
    unfinished: pd.DataFrame
    curves: dict[str, Curve]
    unfinished_siblings: dict[str, frozenset[str]]

    def _open(self, run: str) -> h5py.File:
        return h5py.File(self.runs.at[run, "path"], "r", locking=False)

    def read(self, run: str, name: str) -> Array | None:
        """One array of one run, or None if the run has no such array.

        Args:
            run: An entry of the index of `runs`.
            name: The array's path in the result file, such as `diversity/encoder`.
        """
        with self._open(run) as file:
            return np.asarray(file[name]) if name in file else None

    def history(self, runs: pd.DataFrame | None = None) -> pd.DataFrame:
        """A row for each generation of each cell of a ring, and for each improvement of a search.

        Args:
            runs: Some rows of `runs`; by default, all.
        """
        chosen = self.runs if runs is None else runs
        tables = []
        for run in chosen.index:
            with self._open(run) as file:
                columns = {name: np.asarray(values) for name, values in file["history"].items()}
            if self.runs.at[run, "family"] == "ring":
                columns = _row_for_each_cell(columns)
            tables.append(pd.DataFrame({"id": run, **columns}))
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame({"id": []})


def _row_for_each_cell(history: dict[str, Array]) -> dict[str, Array]:
    """Flatten arrays of shape (generations, cells), without the generations after a cell's end."""
    took_place = history["encoder_parent"] >= 0
    generations, cells = np.nonzero(took_place)
    columns = {name: values[took_place] for name, values in history.items()}
    return {"generation": generations + 1, "cell": cells, **columns}
