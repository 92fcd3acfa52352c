"""Which runs are trials of one thing, and which things are compared with each other.

A *task* is what is solved: the `data` or `problem` settings. A *method* is how: all other settings.
"""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from hpc_coevo_analysis import labels
from hpc_coevo_analysis.study import AnalysisError, Array, Settings, Study, is_task
from hpc_coevo_analysis.wording import shown

_LISTED_BASELINES = 5  # in a message; more would not help


@dataclass(frozen=True, eq=False)
class Group:
    """The trials of one method on one task."""

    label: str
    settings: Settings
    runs: pd.DataFrame
    unfinished: int

    def values(self, column: str) -> Array:
        """One entry of the summary, as floats of shape (trials,)."""
        return self.runs[column].to_numpy(float)


@dataclass(frozen=True, eq=False)
class Panel:
    """Groups that are set side by side, in one section of the report."""

    label: str
    groups: list[Group]
    baseline: Group | None

    @property
    def trains(self) -> bool:
        """Whether its methods train autoencoders, rather than search."""
        return bool(self.shared("family") == "ring")

    @property
    def has_target(self) -> bool:
        return bool(pd.notna(self.shared("target")))

    def shared(self, column: str) -> Any:
        """The value of a column that is the same in all runs, such as `goal`."""
        return self.groups[0].runs[column].iloc[0]


def panels_of(study: Study, by: Sequence[str] = (), against: str | None = None) -> list[Panel]:
    """One panel for each task or, with `by`, for each combination of all other settings.

    `by` and `against` are as in `report`.
    """
    if study.runs.empty:
        return []
    groups = _groups_of(study)
    varied = [_full_key(study, name) for name in by]
    varied += [f"{key}.sha256" for key in varied]
    fixed = [key for key in study.settings if key not in varied]
    if not varied or "algorithm" in varied:  # each algorithm brings settings of its own
        fixed = [key for key in fixed if is_task(key)]
    task_keys = [key for key in fixed if is_task(key)]
    baselines = _baselines(study, groups, against) if against else []

    members_by_key = defaultdict(list)
    for group in groups:
        members_by_key[_comparison_key(group, fixed)].append(group)
    titles = labels.of_panels([dict(settings) for settings, _ in members_by_key], fixed)

    panels = []
    for title, members in zip(titles, members_by_key.values(), strict=True):
        candidates = [group for group in members if group in baselines]
        if not candidates:
            # A baseline that lacks the compared setting still belongs beside the runs on its task.
            task = _comparison_key(members[0], task_keys)
            candidates = [group for group in baselines if _comparison_key(group, task_keys) == task]
            members = candidates + members
        named = _relabelled(members, varied + study.settings)
        if len(candidates) > 1:
            listed = "; ".join(named[group].label for group in candidates[:_LISTED_BASELINES])
            raise AnalysisError(f"{against} matches several baselines ({listed}); add ,KEY=VALUE")
        baseline = named[candidates[0]] if candidates else None
        panels.append(Panel(title, list(named.values()), baseline))
    return sorted(panels, key=lambda panel: labels.natural_order(panel.label))


def _groups_of(study: Study) -> list[Group]:
    groups = []
    for values, runs in study.runs.groupby(study.settings, dropna=False, sort=False):
        settings = {}
        for key, value in zip(study.settings, values, strict=True):
            if pd.notna(value):
                settings[key] = value.item() if hasattr(value, "item") else value
        siblings = {study.unfinished_siblings.get(run, frozenset()) for run in runs.index}
        unfinished = frozenset().union(*siblings)
        label = str(max(runs["name"]) or settings["algorithm"])
        groups.append(Group(label, settings, runs.sort_values(["seed", "trial"]), len(unfinished)))
    return sorted(groups, key=_order)


def _order(group: Group) -> list[tuple[bool, Any]]:
    """By label and then by settings, with numbers before text."""
    return [(isinstance(value, str), value) for value in (group.label, *group.settings.values())]


def _comparison_key(group: Group, keys: Iterable[str]) -> tuple[tuple[tuple[str, Any], ...], str]:
    """Equal for groups that agree in these settings, and whose results are on one scale."""
    settings = tuple((key, group.settings[key]) for key in keys if key in group.settings)
    columns = [column for column in ("family", "goal", "units") if column in group.runs]
    return settings, str([group.runs[column].iloc[0] for column in columns])


def _relabelled(groups: Sequence[Group], keys: Sequence[str]) -> dict[Group, Group]:
    """For each group, a copy with a label that none of the others has."""
    names = labels.of_methods([g.label for g in groups], [g.settings for g in groups], keys)
    return {group: replace(group, label=name) for group, name in zip(groups, names, strict=True)}


def _full_key(study: Study, name: str) -> str:
    """The setting that `name` stands for: "cells" is short for "ring.cells"."""
    if name in study.settings:
        return name
    matches = [key for key in study.settings if key.endswith(f".{name}")]
    if len(matches) != 1:
        near = matches or difflib.get_close_matches(name, study.settings) or study.settings
        raise AnalysisError(f"{name} is not one setting of these runs; try {', '.join(near)}")
    return matches[0]


def _baselines(study: Study, groups: Sequence[Group], against: str) -> list[Group]:
    """The groups that `against` names. A whole name goes first, as it may hold "," or "="."""
    found = [group for group in groups if against in _names(group)]
    if not found:
        terms = [term.strip() for term in against.split(",")]
        found = [group for group in groups if all(_fits(study, group, term) for term in terms)]
    if not found:
        known = ", ".join(sorted({group.label for group in groups}))
        raise AnalysisError(f"no run matches {against}; give KEY=VALUE or one of: {known}")
    return found


def _names(group: Group) -> tuple[str, ...]:
    """What a user may call it: its name, "mine.py:Climber", or just "Climber"."""
    algorithm = group.settings["algorithm"]
    return group.label, algorithm, algorithm.rpartition(":")[2]


def _fits(study: Study, group: Group, term: str) -> bool:
    """Whether a group has this name, or this KEY=VALUE."""
    if "=" not in term:
        return term in _names(group)
    name, _, text = term.partition("=")
    value = group.settings.get(_full_key(study, name.strip()))
    if shown(value) == text.strip():
        return True
    try:
        return bool(value == float(text))
    except ValueError:
        return False
