"""What `run` and `submit` share: noting the plan, and finding what is left to do."""

from collections import Counter
from collections.abc import Sequence

from hpc_coevo.config.experiment import Experiment, Run
from hpc_coevo.execution.events import Event, EventSink
from hpc_coevo.execution.status import Survey
from hpc_coevo.store.folder import Folder, stems


def outstanding(runs: Sequence[Run], folder: Folder) -> tuple[set[str], str]:
    """The ids of the runs that are neither done nor in hand, and a line about all of them."""
    survey = Survey(folder)
    states = {run.id: survey.of(run.id)[0] for run in runs}
    counts = Counter(states.values())
    left = {run for run, state in states.items() if state not in ("done", "running", "queued")}
    others = [f"{counts[s]} already {s}" for s in ("done", "running", "queued") if counts[s]]
    return left, ", ".join([f"{len(left)} of {len(runs)} runs to do", *others])


def record_plan(experiment: Experiment, folder: Folder) -> None:
    folder.record_plan(experiment.key, {run.id: (run.label, run.trial) for run in experiment.runs})


def note_left_behind(experiment: Experiment, folder: Folder, tell: EventSink) -> None:
    """An edit gives runs new ids, and the user may believe that they are being resumed."""
    others = stems(folder.checkpoints(""), "") - {run.id for run in experiment.runs}
    survey = Survey(folder) if others else None
    if idle := [
        run for run in others if survey and survey.of(run)[0] in ("stopped", "failed", "missing")
    ]:
        text = f"{len(idle)} unfinished runs in {folder.root} have other settings, data or code"
        tell(Event("note", f"{text}, so they are not resumed"))


def note_unused(experiment: Experiment, tell: EventSink) -> None:
    if experiment.unused:
        tell(Event("note", f"no run has a use for {', '.join(experiment.unused)}"))
