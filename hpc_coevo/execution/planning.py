"""What `run` and `submit` share: finding what is left to do, and noting the plan."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from hpc_coevo.config.experiment import Experiment, Source, load_experiment
from hpc_coevo.config.settings import Run
from hpc_coevo.errors import UserError
from hpc_coevo.execution.events import Event, EventSink
from hpc_coevo.execution.reuse import usable_ids
from hpc_coevo.execution.status import StateName, Survey
from hpc_coevo.messages import counted
from hpc_coevo.parallel.world import World
from hpc_coevo.store.folder import Folder
from hpc_coevo.store.results import root_text

_IN_HAND: tuple[StateName, ...] = ("done", "running", "queued")
_RESULTS_LOOKED_AT = 200  # of other experiments, to explain why none is reused; it takes 0.1 s


@dataclass(frozen=True)
class Plan:
    """Which of an experiment's runs are still to be done."""

    experiment: Experiment
    wanted: list[Run]  # those of its runs that were asked for
    missing: list[Run]  # those of them that are neither done, running nor queued
    standing: str  # a line about all that
    notes: list[str]

    def record(self, folder: Folder) -> None:
        runs = {run.id: (run.label, run.trial) for run in self.experiment.runs}
        folder.record_plan(self.experiment.key, runs)

    def announce(self, emit: EventSink) -> None:
        for note in self.notes:
            emit(Event("note", note))
        emit(Event("planned", self.standing, amount=len(self.missing)))


def unused_notes(experiment: Experiment) -> list[str]:
    """A note that names the settings which no run uses, if there are any."""
    return [f"no run has a use for {', '.join(experiment.unused)}"] if experiment.unused else []


def _left_behind_notes(ours: set[str], folder: Folder, survey: Survey) -> list[str]:
    """An edit gives runs new ids, and the user may believe that they are being resumed."""
    idle = [run for run in folder.with_saved_work() - ours if survey.of(run).state not in _IN_HAND]
    if not idle:
        return []
    return [
        f"not resumed: {counted(len(idle), 'unfinished run')} in {folder.root} with other "
        "settings, data or code, or an earlier revision of the method"
    ]


def _superseded_notes(missing: list[Run], others: set[str], folder: Folder) -> list[str]:
    """Why results that look like those of the missing runs do not count, after an upgrade."""
    all_settings = {id(run.settings): run.settings for run in missing}.values()
    revisions = {s.method.name: s.method.revision for s in all_settings if s.method.revision > 1}
    objects = {code.text for s in all_settings for code in s.users_code() if not code.snapshot}
    notes = set()
    if not revisions and not objects:
        return []
    for path in map(folder.result, sorted(others)[:_RESULTS_LOOKED_AT]):
        name, revision = root_text(path, "algorithm") or "", root_text(path, "revision")
        if (then := int(revision or 1)) < revisions.get(name, 0):
            notes.add(
                f"results of {name} in revision {then} stay, but do not count: "
                f"revision {revisions[name]} gives other numbers"
            )
        elif revision is None:
            config = root_text(path, "config") or ""
            notes.update(
                f"release 0.1 could miss changes to {text}, so its results stay but do not count"
                for text in objects
                if json.dumps(text) in config
            )
    return sorted(notes)


def _survey(
    experiment: Experiment, wanted: list[Run], folder: Folder
) -> tuple[set[str], str, list[str]]:
    """The ids that are missing, a line about all wanted runs, and notes."""
    survey, ours = Survey(folder), {run.id for run in experiment.runs}
    states = {run.id: survey.of(run.id).state for run in wanted}
    missing = [run for run in wanted if states[run.id] not in _IN_HAND]
    counts = Counter(states.values())
    standing = [f"{len(missing):,} of {counted(len(wanted), 'run')} to do"]
    standing += [f"{counts[state]:,} already {state}" for state in _IN_HAND if counts[state]]
    notes = _superseded_notes(missing, survey.finished - ours, folder)
    notes += _left_behind_notes(ours, folder, survey)
    return {run.id for run in missing}, ", ".join(standing), notes


def make_plan(
    source: Source,
    overrides: Mapping[str, Any] | None,
    folder: Folder,
    world: World,
    index: int | None = None,
) -> Plan:
    """Writes nothing. Only the first rank looks into the folder, so that all ranks agree."""
    loaded = load_experiment(source, overrides, world.from_root)
    if index is not None and not 0 <= index < len(loaded.runs):
        last = len(loaded.runs) - 1
        raise UserError(f"index {index} is not among the experiment's runs, 0 to {last}")
    ids, reuse_notes = world.from_root(lambda: usable_ids(loaded.runs, folder))
    pairs = zip(loaded.runs, ids, strict=True)
    runs = [run if run.id == usable else replace(run, id=usable) for run, usable in pairs]
    experiment, wanted = replace(loaded, runs=runs), runs if index is None else [runs[index]]
    missing_ids, standing, notes = world.from_root(lambda: _survey(experiment, wanted, folder))
    missing = [run for run in wanted if run.id in missing_ids]
    return Plan(experiment, wanted, missing, standing, unused_notes(loaded) + reuse_notes + notes)
