"""Reading one result file."""

import functools
import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpc_coevo_analysis.study import Array, Curve, Settings

# What h5py and json raise for a file that is cut, damaged or not one of ours.
UNREADABLE = OSError, LookupError, TypeError, ValueError, RuntimeError

_NEWEST_FORMAT = 2
_CURVE_POINTS = 200  # evenly spaced generations that are kept; a figure cannot show more
_EARLY_CURVE_POINTS = 50  # further ones on a logarithmic scale, since errors fall fastest at first


@dataclass(eq=False)
class Run:
    """What the analysis keeps of one result file."""

    id: str
    path: Path
    folder: Path  # the results folder that it is in
    settings: Settings  # all but the seed; with the revision, and the inputs' digests
    facts: dict[str, Any]  # the rest of its row: name, trial, seed, family and summary
    curve: Curve
    used_files: dict[str, str]  # the digest of each file that the user's code loaded or opened


def read_run(path: Path, folder: Path) -> Run:
    """Read the result file at `path`, or raise one of `UNREADABLE`."""
    with h5py.File(path, "r", locking=False) as file:
        root = h5py.h5g.open(file.id, b"/")
        if _attribute(root, "format_version") > _NEWEST_FORMAT:
            raise ValueError("it was written by a newer hpc-coevo")
        config = json.loads(_attribute(root, "config"))
        settings = dict(_dotted(config))
        for key, digest in json.loads(_attribute(root, "inputs")).items():
            settings[f"{key}.sha256"] = digest

        # Files of format 1 have none of these three attributes.
        settings["revision"] = int(_optional(root, "revision", 1))
        family = _optional(root, "family", "search" if "problem" in config else "ring")
        listed = json.loads(_optional(root, "used_files", "{}"))
        used_files = {name: str(entry[0]) for name, entry in listed.items()}

        facts = {name: _attribute(root, name) for name in ("name", "trial", "ranks")}
        facts |= {"seed": settings.pop("seed"), "family": family, "path": str(path)}
        facts |= _all_attributes(h5py.h5g.open(root, b"summary"))
        curve = _ring_curve(file) if family == "ring" else _search_curve(file)
        return Run(_attribute(root, "id"), path, folder, settings, facts, curve, used_files)


def number_digests(path: Path) -> dict[str, str]:
    """A digest of each number and array of a result, apart from timings and counts of bytes."""
    with h5py.File(path, "r", locking=False) as file:
        names: list[str] = []
        file.visit(names.append)
        entries = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
        entries |= {f"summary/{name}": value for name, value in file["summary"].attrs.items()}
        digests = {}
        for name, entry in entries.items():
            if "seconds" in name or "bytes" in name:
                continue
            values = np.asarray(entry)
            if values.dtype.kind in "biuf":
                digests[name] = hashlib.sha256(values.astype(np.float64).tobytes()).hexdigest()
        return digests


def _dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The entries of nested tables by dotted key. A list becomes JSON, which pandas can group."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield prefix + key, json.dumps(value)
        else:
            yield prefix + key, value


def _attribute(group: h5py.h5g.GroupID, name: str) -> Any:
    """A scalar. h5py's own `attrs` takes several times as long, and a sweep has very many."""
    attribute = h5py.h5a.open(group, name.encode())
    value: Any = np.empty((), attribute.dtype)
    attribute.read(value, _memory_type(value.dtype))
    return value[()].decode() if value.dtype.hasobject else value[()]


@functools.cache
def _memory_type(dtype: np.dtype[Any]) -> h5py.h5t.TypeID:
    """h5py would otherwise build this again for every value that it reads."""
    return h5py.h5t.py_create(dtype)


def _all_attributes(group: h5py.h5g.GroupID) -> dict[str, Any]:
    names: list[bytes] = []
    h5py.h5a.iterate(group, names.append)
    return {name: _attribute(group, name) for name in map(bytes.decode, names)}


def _optional(group: h5py.h5g.GroupID, name: str, default: Any) -> Any:
    return _attribute(group, name) if h5py.h5a.exists(group, name.encode()) else default


def _array(file: h5py.File, name: str) -> Array:
    """A whole dataset, through h5py's low-level calls, which are quicker here too."""
    dataset = h5py.h5d.open(file.id, name.encode())
    values = np.empty(dataset.shape, dataset.dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
    return values


def _search_curve(file: h5py.File) -> Curve:
    return Curve(_array(file, "history/evaluations"), _array(file, "history/best_fitness"))


def _ring_curve(file: h5py.File) -> Curve:
    best_l1 = np.fmin.reduce(_array(file, "history/l1"), axis=1)
    seconds = np.nansum(_array(file, "history/cpu_seconds"), axis=1, dtype=np.float64).cumsum()
    generations = _kept_generations(len(best_l1))
    return Curve(generations, best_l1[generations - 1], seconds[generations - 1])


@functools.cache
def _kept_generations(count: int) -> Array:
    early = np.geomspace(1, count, _EARLY_CURVE_POINTS)
    even = np.linspace(1, count, _CURVE_POINTS)
    return np.unique(np.append(early, even).round().astype(int))
