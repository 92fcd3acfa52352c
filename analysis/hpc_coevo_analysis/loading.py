"""From results folders to a `Study`."""

import functools
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from hpc_coevo_analysis.reading import UNREADABLE, Run, read_run
from hpc_coevo_analysis.study import AnalysisError, Place, Study
from hpc_coevo_analysis.unfinished import Unfinished, plans_in, state_of
from hpc_coevo_analysis.versions import (
    FILE_KEYS,
    FOLDER_KEYS,
    folder_version,
    mark_versions,
    results_differ,
)
from hpc_coevo_analysis.wording import encodable

Errors = dict[tuple[Path, str], str]  # why a result cannot be read, by its folder and id


def load(*places: Place) -> Study:
    """Read all results in or below some folders.

    A run that is found twice with the same numbers counts once. If runs share an id and differ,
    their folders are kept apart.

    Args:
        *places: Results folders, folders above them, or single result files.

    Returns:
        The finished runs and the unfinished ones, as a `Study`.

    Raises:
        AnalysisError: If a place does not exist, or no run is found.

    Example:
        >>> study = load("runs/a", "runs/b")
        >>> study.runs.groupby(["family", "algorithm"]).size().to_dict()
        {('ring', 'lipi-ae'): 4, ('search', 'ga'): 2}
    """
    paths = [Path(place) for place in places]
    found, errors = _read_all(paths)
    _unify_spellings(found)
    mark_versions(found)
    keys = _index_keys(found)
    unfinished, siblings = _unfinished(paths, keys, errors)
    if not found and not unfinished:
        raise AnalysisError(f"there are no results in {', '.join(map(str, places))}")

    runs: dict[str, Run] = {}
    for run, key in keys.items():
        runs.setdefault(key, run)
    rows = [{**run.settings, "id": key, **run.facts} for key, run in runs.items()]
    lacking = sorted(unfinished)
    return Study(
        runs=pd.DataFrame(rows or {"id": []}).set_index("id"),
        settings=_setting_names(list(runs.values())),
        unfinished=pd.DataFrame(
            [unfinished[key] for key in lacking], pd.Index(lacking, name="id"), Unfinished._fields
        ),
        curves={key: run.curve for key, run in runs.items()},
        unfinished_siblings=siblings,
    )


def _result_files(place: Path) -> Iterator[Path]:
    if not place.exists():
        raise AnalysisError(f"there is no {place}")
    for path in [place] if place.is_file() else sorted(place.rglob("[!.]*.h5")):
        parent = path.parent
        if parent.name == "runs" or parent.parent.name not in ("checkpoints", "populations"):
            yield path


def _read_all(places: Sequence[Path]) -> tuple[list[Run], Errors]:
    @functools.cache
    def results_folder(directory: Path) -> Path:
        directory = directory.absolute()
        return (directory.parent if directory.name == "runs" else directory).resolve()

    runs: dict[tuple[Path, str], Run] = {}
    errors = {}
    for place in places:
        for path in _result_files(place):
            folder = results_folder(path.parent)
            try:
                run = read_run(path, folder)
            except UNREADABLE as error:
                errors[folder, path.stem] = encodable(f"{path}: {error}")
                continue
            earlier = runs.get((folder, run.id))
            if earlier and not earlier.path.samefile(path):
                run.folder = folder / path.name  # gathered by hand; only its name sets it apart
            runs.setdefault((run.folder, run.id), run)
    return list(runs.values()), errors


def _unify_spellings(runs: Sequence[Run]) -> None:
    """Give a file one name in all runs, however its path was spelt in each."""
    first_spellings: dict[tuple[str, str, str], str] = {}
    for run in runs:
        for digest_key in [key for key in run.settings if key.endswith(".sha256")]:
            key = digest_key.removesuffix(".sha256")
            if key in run.settings:
                spelling = run.settings[key]
                # One file can hold several algorithms.
                class_name = spelling.rpartition(":")[2] if key == "algorithm" else ""
                content = key, run.settings[digest_key], class_name
                run.settings[key] = first_spellings.setdefault(content, spelling)


def _index_key(run_id: str, version: str) -> str:
    return f"{run_id}@{version}" if version else run_id


def _index_keys(runs: Sequence[Run]) -> dict[Run, str]:
    """Each run's entry in the index of the table. Copies of one run get the same."""
    keys = {}
    first_by_key: dict[str, Run] = {}
    for run in runs:
        key = _index_key(run.id, folder_version(run))
        first = first_by_key.setdefault(key, run)
        # Releases may record other settings for one id. Those keep the runs apart, if they differ.
        if first.settings != run.settings:
            other_revision = first.settings["revision"] != run.settings["revision"]
            if other_revision or results_differ(first.path, run.path):
                key = _index_key(key, f"{zlib.crc32(repr(run.settings).encode()):08x}")
        keys[run] = key
    return keys


def _setting_names(runs: Sequence[Run]) -> list[str]:
    """In the order in which labels use them: what the user has chosen comes first."""
    names = dict.fromkeys(name for run in runs for name in run.settings)
    last = [name for name in ("revision", *FOLDER_KEYS, *FILE_KEYS) if name in names]
    return [name for name in names if name not in last] + last


def _unfinished(
    places: Sequence[Path], keys: dict[Run, str], errors: Errors
) -> tuple[dict[str, Unfinished], dict[str, frozenset[str]]]:
    """The runs without a readable result, and which of them belong with each finished run."""
    by_place = {(run.folder, run.id): run for run in keys}
    finished_ids, finished_keys = {run.id for run in keys}, set(keys.values())
    unfinished: dict[str, Unfinished] = {}
    siblings: dict[str, frozenset[str]] = {}
    unplanned = dict(errors)
    for folder, label, trials in plans_in(places):
        done = [by_place[folder, run_id] for run_id in trials if (folder, run_id) in by_place]
        version = folder_version(done[0]) if done else ""
        absent = set()
        for run_id, trial in trials.items():
            unplanned.pop((folder, run_id), None)
            key = _index_key(run_id, version)
            # A result from another folder will do, unless this folder is kept apart from it.
            done_elsewhere = key in finished_keys if version else run_id in finished_ids
            if done_elsewhere or (folder, run_id) in by_place:
                continue
            absent.add(key)
            error = errors.get((folder, run_id))
            state, detail = ("unreadable", error) if error else state_of(folder, run_id)
            if key not in unfinished or unfinished[key].state == "missing":
                unfinished[key] = Unfinished(label, trial, state, detail)
        if absent:
            shared = frozenset(absent)
            for key in {keys[run] for run in done}:
                siblings[key] = siblings[key] | shared if key in siblings else shared
    for (_, run_id), error in unplanned.items():
        if run_id not in finished_ids:
            unfinished.setdefault(run_id, Unfinished(run_id, None, "unreadable", error))
    return unfinished, siblings
