"""Result folders as tidy tables."""

import functools
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]
Place = str | os.PathLike[str]

_NEWEST_FORMAT = 1
_CURVE_POINTS = 200


class AnalysisError(Exception):
    """Something that the user can put right; the message says what."""


class Curve(NamedTuple):
    """The best value by generation (autoencoders) or at each improvement (optimisers)."""

    steps: Array
    values: Array
    cpu_seconds: Array | None = None


@dataclass(frozen=True)
class Study:
    runs: pd.DataFrame  # a row for each finished run, by id: its settings and its summary
    settings: list[str]  # the columns that are settings; runs that agree in them are trials
    unfinished: pd.DataFrame  # planned runs without a readable result, and why
    curves: dict[str, Curve]
    unfinished_siblings: dict[str, frozenset[str]]  # by finished run: its unfinished fellow trials

    def read(self, run: str, name: str) -> Array | None:
        """One array of one run, such as `diversity/encoder`, if it has it."""
        with h5py.File(self.runs.at[run, "path"], "r", locking=False) as file:
            return np.asarray(file[name]) if name in file else None

    def history(self, runs: pd.DataFrame | None = None) -> pd.DataFrame:
        """A row for each generation of each cell, or each improvement, of some or all runs."""
        tables = []
        for run, path in (self.runs if runs is None else runs)["path"].items():
            with h5py.File(path, "r", locking=False) as file:
                fields = {name: np.asarray(values) for name, values in file["history"].items()}
            if "l1" in fields:
                places = np.indices(fields["l1"].shape)
                lived = fields["encoder_parent"] >= 0
                fields = {"generation": places[0, ...] + 1, "cell": places[1, ...], **fields}
                fields = {name: values[lived] for name, values in fields.items()}
            tables.append(pd.DataFrame({"id": run, **fields}))
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame({"id": []})


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value) if isinstance(value, list) else value


def _attribute(group: h5py.Group, name: str) -> Any:
    """A scalar. h5py's own `attrs` takes several times as long, and a sweep has very many."""
    attribute = h5py.h5a.open(group.id, name.encode())
    value: Any = np.empty((), attribute.dtype)
    attribute.read(value)
    return value[()].decode() if value.dtype.hasobject else value[()]


def _array(group: h5py.Group, name: str) -> Array:
    dataset = h5py.h5d.open(group.id, name.encode())
    values = np.empty(dataset.shape, dataset.dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
    return values


def _curve(file: h5py.File, trains: bool) -> Curve:
    if not trains:
        return Curve(_array(file, "history/evaluations"), _array(file, "history/best_fitness"))
    best = np.fmin.reduce(_array(file, "history/l1"), axis=1)
    cost = np.nansum(_array(file, "history/cpu_seconds"), axis=1, dtype=np.float64).cumsum()
    kept = _kept_generations(len(best))
    return Curve(kept, best[kept - 1], cost[kept - 1])


@functools.cache
def _kept_generations(count: int) -> Array:
    early = np.geomspace(1, count, _CURVE_POINTS // 4)
    return np.unique(np.append(early, np.linspace(1, count, _CURVE_POINTS)).round().astype(int))


def _read_run(path: Path) -> tuple[dict[str, Any], dict[str, Any], Curve]:
    """A run's settings, the rest of its row, and its curve."""
    with h5py.File(path, "r", locking=False) as file:
        root, summary = file["/"], file["summary"]
        if _attribute(root, "format_version") > _NEWEST_FORMAT:
            raise ValueError("it was written by a newer hpc-coevo")
        config, inputs = (json.loads(_attribute(root, name)) for name in ("config", "inputs"))
        settings = dict(_dotted(config)) | {f"{key}.sha256": sha for key, sha in inputs.items()}
        row = {name: _attribute(root, name) for name in ("id", "name", "trial", "ranks")}
        row |= {"seed": settings.pop("seed"), "path": str(path)}
        row |= {name: _attribute(summary, name) for name in summary.attrs}
        return settings, row, _curve(file, "test_l1" in row)


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


def _result_files(place: Path) -> list[Path]:
    if not place.exists():
        raise AnalysisError(f"there is no {place}")
    return [place] if place.is_file() else sorted(place.rglob("[!.]*.h5"))


def _is_result(path: Path) -> bool:
    return path.parent.name == "runs" or path.parent.parent.name not in (
        "checkpoints",
        "populations",
    )


def _planned(place: Path) -> Iterator[tuple[Path, str, dict[str, int]]]:
    """For each set of settings that was asked for: its folder, label, and trials by id."""
    for path in sorted(place.rglob("plans/*.json")):
        by_label: dict[str, dict[str, int]] = {}
        for run, (label, trial) in (_json(path) or {}).items():
            by_label.setdefault(label, {})[run] = trial
        yield from ((path.parents[1], label, trials) for label, trials in by_label.items())


def load(*places: Place) -> Study:
    """All results in or below these folders. A run that is found twice counts once."""
    rows, curves, unfinished, siblings = {}, {}, {}, dict[str, frozenset[str]]()
    settings: dict[str, None] = {}
    for path in (p for place in places for p in _result_files(Path(place)) if _is_result(p)):
        try:
            chosen, row, curve = _read_run(path)
        except (OSError, KeyError, ValueError, RuntimeError) as error:
            unfinished[path.stem] = path.stem, None, "unreadable", f"{path}: {error}"
        else:
            settings |= dict.fromkeys(chosen)
            rows[row["id"]], curves[row["id"]] = chosen | row, curve
    for folder, label, trials in (plan for place in places for plan in _planned(Path(place))):
        absent = frozenset(trials.keys() - rows.keys())
        for run in absent:
            failure = _json(folder / "state" / f"{run}.failure")
            why = ("failed", failure) if failure else ("missing", "not finished")
            unfinished[run] = (label, trials[run], *unfinished.get(run, ("", 0, *why))[2:])  # type: ignore[assignment]
        for run in trials.keys() - absent if absent else ():
            siblings[run] = siblings[run] | absent if run in siblings else absent
    if not rows and not unfinished:
        raise AnalysisError(f"there are no results in {', '.join(map(str, places))}")
    runs = pd.DataFrame(list(rows.values()) or {"id": []}).set_index("id")
    for key in (key.removesuffix(".sha256") for key in settings if key.endswith(".sha256")):
        if key in runs:  # one file, however its path was spelt
            runs[key] = runs.groupby(f"{key}.sha256")[key].transform("first").fillna(runs[key])
    columns = ["label", "trial", "state", "detail"]
    lacking = {run: entry for run, entry in sorted(unfinished.items()) if run not in rows}
    table = pd.DataFrame(list(lacking.values()), pd.Index(list(lacking), name="id"), columns)
    return Study(runs, list(settings), table, curves, siblings)
