"""Keeping apart runs whose settings are the same, but which are not trials of one thing.

Two things show that they are not. The user's code may have read files with other content. Or two
folders may hold runs that share an id and still differ, for a reason that no result records.
Either finding becomes one more setting of the runs concerned, so that nothing pools them.
"""

import filecmp
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import combinations
from pathlib import Path, PurePath
from typing import TypeVar

from hpc_coevo_analysis.reading import UNREADABLE, Run, number_digests
from hpc_coevo_analysis.study import is_task
from hpc_coevo_analysis.wording import encodable, told_apart

# The settings that this module adds, for a method and for a task.
FOLDER_KEYS = "results_folder", "problem.results_folder"
FILE_KEYS = "used_files", "problem.used_files"

Key = TypeVar("Key", bound=Hashable)
Digests = dict[str, str]  # by name


def mark_versions(runs: Sequence[Run]) -> None:
    """Add the settings that keep different versions of a task or method apart, where needed."""
    repeated_ids = len({run.id for run in runs}) < len(runs)
    if not repeated_ids and not any(run.used_files for run in runs):
        return
    for alike in _grouped(runs, _scope).values():
        # Behind a user's fitness, unseen differences change what is solved; elsewhere, only how.
        which = 1 if _has_own_fitness(alike[0]) else 0
        file_versions = _file_versions(alike)
        folder_versions = _folder_versions(alike, file_versions)
        for run in alike:
            if folder_versions:
                run.settings[FOLDER_KEYS[which]] = folder_versions[run]
            if file_versions[run]:
                run.settings[FILE_KEYS[which]] = file_versions[run]


def folder_version(run: Run) -> str:
    """The name of the run's folder if that keeps it apart from others, and otherwise ""."""
    return next((run.settings[key] for key in FOLDER_KEYS if key in run.settings), "")


def _grouped(runs: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups


def _has_own_fitness(run: Run) -> bool:
    return "problem.fitness" in run.settings


def _scope(run: Run) -> Hashable:
    """Equal for runs that must agree: all on one fitness of the user's, or a method's trials."""
    if _has_own_fitness(run):
        return frozenset(item for item in run.settings.items() if is_task(item[0]))
    return frozenset(run.settings.items())


def _disagree(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    """Whether some name that both have has two digests."""
    return any(other.get(name, digest) != digest for name, digest in one.items())


# Files with other content


def _file_versions(runs: Sequence[Run]) -> dict[Run, str]:
    """For each run, words such as "data.txt #digest" that are equal only among runs that agree."""
    evidence = {run: _files_to_compare(run) for run in runs}
    disputed = _disputed_names(evidence.values())
    if not disputed:
        return dict.fromkeys(runs, "")
    for run, files in evidence.items():
        evidence[run] = {name: files[name] for name in sorted(files.keys() & disputed)}
    # A folder whose runs all agree holds one version, whichever files each of them happened to use.
    for neighbours in _grouped(runs, lambda run: run.folder).values():
        if not _disputed_names(evidence[run] for run in neighbours):
            shared = {name: digest for run in neighbours for name, digest in evidence[run].items()}
            evidence |= dict.fromkeys(neighbours, shared)

    by_evidence = _grouped(runs, lambda run: frozenset(evidence[run].items()))
    versions = _merged([dict(items) for items in by_evidence])
    labels = told_apart(
        [""] * len(versions), versions, sorted(disputed), lambda name, digest: f"{name} #{digest}"
    )
    return {
        run: encodable(label)
        for label, members in zip(labels, by_evidence.values(), strict=True)
        for run in members
    }


def _files_to_compare(run: Run) -> Digests:
    """The used files without that of the user's own algorithm, whose digest is a setting already.

    Editing an optimiser makes another method, which belongs beside the others on the same task.
    """
    if "algorithm.sha256" not in run.settings:
        return run.used_files
    own_file = PurePath(run.settings["algorithm"].rpartition(":")[0]).name
    return {name: digest for name, digest in run.used_files.items() if name != own_file}


def _disputed_names(tables: Iterable[Digests]) -> set[str]:
    first_digests: Digests = {}
    disputed = set()
    for table in tables:
        for name, digest in table.items():
            if first_digests.setdefault(name, digest) != digest:
                disputed.add(name)
    return disputed


def _merged(tables: Sequence[Digests]) -> list[Digests]:
    """For each table, the version that it is part of. One that fits several stays on its own."""
    versions: list[Digests] = []
    for table in sorted(tables, key=len, reverse=True):
        if all(_disagree(table, version) for version in versions):
            versions.append(dict(table))
    chosen = []
    for table in tables:
        fitting = [version for version in versions if not _disagree(table, version)]
        if len(fitting) == 1:
            fitting[0].update(table)
            chosen.append(fitting[0])
        else:
            chosen.append(table)
    return chosen


# Runs that share an id and differ


def _folder_versions(runs: Sequence[Run], file_versions: Mapping[Run, str]) -> dict[Run, str]:
    """For each run, the names of its folders; nothing if all runs that share an id are the same.

    One differing pair sets the whole of both folders apart, trials that happen to agree included.
    Taking those from either folder would bias what is left of it.
    """
    differing: set[frozenset[Path]] = set()
    overlapping: set[frozenset[Path]] = set()
    for twins in _grouped(runs, lambda run: (run.id, run.settings["revision"])).values():
        for one, other in combinations(twins, 2):
            pair = frozenset([one.folder, other.folder])
            overlapping.add(pair)
            if pair not in differing and (
                file_versions[one] != file_versions[other] or results_differ(one.path, other.path)
            ):
                differing.add(pair)
    if not differing:
        return {}

    names = _short_names({run.folder for run in runs})
    labels: dict[Run, str] = {}
    for agreeing in _grouped(runs, file_versions.__getitem__).values():
        by_folder = _grouped(agreeing, lambda run: run.folder)
        for folders in _poolable(list(by_folder), differing, overlapping):
            label = "+".join(names[folder] for folder in folders)
            labels |= {run: label for folder in folders for run in by_folder[folder]}
    return labels


def results_differ(one: Path, other: Path) -> bool:
    """Whether two result files hold other numbers. A newer format may hold more of them."""
    try:
        if filecmp.cmp(one, other, shallow=False):
            return False
        return _disagree(number_digests(one), number_digests(other))
    except UNREADABLE:
        return True


def _poolable(
    folders: list[Path], differing: set[frozenset[Path]], overlapping: set[frozenset[Path]]
) -> list[list[Path]]:
    """Sets of folders that belong together: all if none differ, and otherwise only copies."""
    if not any(pair <= set(folders) for pair in differing):
        return [folders]
    pools: list[list[Path]] = []
    for folder in folders:
        for pool in pools:
            pairs = {frozenset([folder, member]) for member in pool}
            if pairs & overlapping and not pairs & differing:
                pool.append(folder)
                break
        else:
            pools.append([folder])
    return pools


def _short_names(folders: set[Path]) -> dict[Path, str]:
    """Each folder's path without the beginning that all share."""
    shared = os.path.commonpath([folder.parent for folder in folders])
    return {folder: encodable(str(folder.relative_to(shared))) for folder in folders}
