"""Which runs are trials of one thing, and which things are compared with each other."""

import difflib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from hpc_coevo_analysis.loading import AnalysisError, Study

Settings = dict[str, Any]


@dataclass(frozen=True)
class Group:
    """The trials of one set of settings."""

    label: str
    settings: Settings
    runs: pd.DataFrame
    unfinished: int


@dataclass(frozen=True)
class Panel:
    """Groups that are set side by side."""

    label: str
    groups: list[Group]
    baseline: Group | None

    @property
    def trains(self) -> bool:
        return "data.source" in self.groups[0].settings

    def first(self, column: str) -> Any:
        return self.groups[0].runs[column].iloc[0]


def is_task(key: str) -> bool:
    """Whether a setting says what is solved, rather than how."""
    return key.startswith(("data.", "problem."))


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _mention(key: str, value: Any) -> str:
    if key.endswith(".sha256"):
        return f"#{value[:8]}"
    if key == "transfer.earlier":
        stages = (" ".join(map(shown, stage.values())) for stage in json.loads(value))
        return f"after {', '.join(stages)}"
    return f"{key.rpartition('.')[2]}={shown(value)}"


def _told_apart(labels: list[str], tables: Sequence[Settings], keys: Iterable[str]) -> list[str]:
    """Add settings to equal labels until they differ."""
    for key in keys:
        values = pd.Series([repr(table.get(key)) for table in tables])
        clashing: Iterable[bool] = (
            values.groupby(labels).transform("nunique") > 1 if values.nunique() > 1 else []
        )
        for at in (at for at, clash in enumerate(clashing) if clash and key in tables[at]):
            labels[at] += f" {_mention(key, tables[at][key])}"
    return labels


def _task_name(settings: Settings) -> str:
    if settings.get("data.source") == "binary-clustering":
        sizes = (("n", "data.dimensions"), ("k", "data.clusters"))
        counts = [f"{letter}={shown(settings[key])}" for letter, key in sizes if key in settings]
        return " ".join(["binary clustering", *counts])
    keys = "name", "fitness", "pattern", "size", "file"
    words = [settings.get("data.source"), *(settings.get(f"problem.{key}") for key in keys)]
    words += [settings.get("problem.instance") if "problem.file" in settings else None]
    words += [flag for flag in ("shifted", "shuffled") if settings.get(f"problem.{flag}")]
    return " ".join(shown(word) for word in words if word is not None) or "all"


def _order(group: Group) -> list[tuple[bool, float, str]]:
    values = [group.label, *group.settings.values()]
    return [(isinstance(v, str), 0 if isinstance(v, str) else v, str(v)) for v in values]


def groups_of(study: Study) -> list[Group]:
    groups = []
    for values, runs in study.runs.groupby(study.settings, dropna=False, sort=False):
        settings = {k: v for k, v in zip(study.settings, values, strict=True) if pd.notna(v)}
        settings = {k: v.item() if hasattr(v, "item") else v for k, v in settings.items()}
        absent = {study.unfinished_siblings.get(run, frozenset()) for run in runs.index}
        label = str(max(runs["name"]) or settings["algorithm"])
        trials = runs.sort_values(["seed", "trial"])
        groups.append(Group(label, settings, trials, len(frozenset().union(*absent))))
    return sorted(groups, key=_order)


def _setting(study: Study, name: str) -> str:
    matches = [key for key in study.settings if key == name or key.endswith(f".{name}")]
    if len(matches) != 1:
        near = matches or difflib.get_close_matches(name, study.settings, 3) or study.settings
        raise AnalysisError(f"{name} is not one setting of these runs; try {', '.join(near)}")
    return matches[0]


def _matches(study: Study, group: Group, against: str) -> bool:
    if against in (group.label, group.settings["algorithm"]):
        return True
    if "=" not in against or (study.runs["name"] == against).any():
        return False
    for name, _, text in (term.partition("=") for term in against.split(",")):
        value = group.settings.get(_setting(study, name.strip()))
        try:
            same = value == float(text)
        except ValueError:
            same = shown(value) == text.strip()
        if not same:
            return False
    return True


def _part(group: Group, keys: Iterable[str]) -> tuple[tuple[str, Any], ...]:
    return tuple((key, group.settings[key]) for key in keys if key in group.settings)


def _scale(group: Group) -> str:
    """Figures can be compared only if this is the same."""
    return str([group.runs[column].iloc[0] for column in ("goal", "units") if column in group.runs])


def panels_of(study: Study, by: Sequence[str] = (), against: str | None = None) -> list[Panel]:
    """One panel for each task or, with `by`, for each combination of all other settings."""
    if study.runs.empty:
        return []
    groups, along = groups_of(study), [_setting(study, name) for name in by]
    along += [f"{key}.sha256" for key in along]
    fixed = [key for key in study.settings if key not in along and (along or is_task(key))]
    if "algorithm" in along:  # each algorithm brings settings of its own
        fixed = [key for key in fixed if is_task(key)]
    baselines = [group for group in groups if against and _matches(study, group, against)]
    if against and not baselines:
        known = ", ".join(sorted({group.label for group in groups}))
        raise AnalysisError(f"no run matches {against}; give KEY=VALUE or one of: {known}")
    tasks = [key for key in fixed if is_task(key)]
    members: dict[Any, list[Group]] = {}
    for group in groups:
        members.setdefault((_part(group, fixed), _scale(group)), []).append(group)
    tables = [dict(key[0]) for key in members]
    labels = _told_apart([_task_name(table) for table in tables], tables, fixed)
    panels = []
    for label, inside in zip(labels, members.values(), strict=True):
        # A baseline that lacks the compared setting still belongs beside the runs on its task.
        own = [group for group in inside if any(group is other for other in baselines)]
        guests = [] if own else [b for b in baselines if _part(b, tasks) == _part(inside[0], tasks)]
        guests = [guest for guest in guests if _scale(guest) == _scale(inside[0])]
        inside = [*guests, *inside]
        settings = [group.settings for group in inside]
        names = _told_apart([group.label for group in inside], settings, along + study.settings)
        named = [replace(group, label=name) for group, name in zip(inside, names, strict=True)]
        chosen = [
            n for n, g in zip(named, inside, strict=True) if any(g is b for b in own + guests)
        ]
        if len(chosen) > 1:
            listed = "; ".join(group.label for group in chosen[:5])
            raise AnalysisError(f"{against} matches several baselines ({listed}); add ,KEY=VALUE")
        panels.append(Panel(label, named, chosen[0] if chosen else None))
    return sorted(panels, key=lambda panel: _natural(panel.label))


def _natural(label: str) -> list[tuple[int, str]]:
    words = label.replace("=", " ").split()
    return [(len(word) if word.isdigit() else 99, word) for word in words]
