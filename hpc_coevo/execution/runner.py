"""One run from its claim to its result file, whatever happens on the way."""

import contextlib
import resource
import sys
import traceback
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hpc_coevo.algorithm import Algorithm, Progress, Summary
from hpc_coevo.config.experiment import Run
from hpc_coevo.errors import UserError
from hpc_coevo.execution.building import build, limited_threads
from hpc_coevo.execution.claims import RunState
from hpc_coevo.execution.events import Event, EventSink
from hpc_coevo.execution.loop import drive
from hpc_coevo.parallel.signals import StopRequest
from hpc_coevo.parallel.world import SharedError, World
from hpc_coevo.store import hdf5
from hpc_coevo.store.atomic import publish
from hpc_coevo.store.checkpoints import Checkpoints
from hpc_coevo.store.folder import Folder
from hpc_coevo.store.results import write_result

if TYPE_CHECKING:
    from hpc_coevo.evaluation.backend import WorkerPool


def headline(summary: Summary) -> str:
    if "test_l1" in summary:
        units = "" if summary["units"] == "original" else f" (in {summary['units']})"
        return f"hold-out L1 {summary['test_l1']:.4f}{units} in {summary['train_seconds']:.1f} s"
    how = "solved in" if summary["solved"] else "after"
    text = (
        f"best fitness {summary['best_fitness']:.10g}, {how} {summary['evaluations']:,} evaluations"
    )
    failed = summary["failed_evaluations"]
    return text + (f" ({failed:,} failed)" if failed else "")


def describe(error: BaseException) -> tuple[str, str]:
    """An error in a line, and in full."""
    if isinstance(error, UserError):
        return str(error), f"{error}\n"
    return f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error))


def peak_memory() -> int:
    """Of this process so far, in bytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def abort_all(world: World, error: BaseException) -> None:
    print(f"error in rank {world.rank}: {describe(error)[1]}", file=sys.stderr, end="")
    world.abort()


@dataclass
class Runner:
    """Carries out one run. Only the first rank tells of it and holds its claim."""

    run: Run
    folder: Folder
    world: World
    stop: StopRequest
    tell: EventSink
    ranks: "WorkerPool | None" = None  # that evaluate the user's fitness
    _state: RunState = field(init=False)

    def __post_init__(self) -> None:
        self._state = RunState(self.folder, self.run.id)

    def _say(self, kind: Any, text: str, amount: float = 0) -> Event:
        event = Event(kind, text, self.run.id, self.run.title, amount)
        if self.world.rank == 0:
            self.tell(event)
        return event

    def _show(self, progress: Progress) -> None:
        self._state.progress = progress.note
        self._say("progress", progress.note, progress.done / progress.total)

    def _obstacle(self) -> str | None:
        holder = self._state.acquire()
        if not holder and self.folder.result(self.run.id).exists():
            self._state.clear()
            return "finished by another process"
        return holder

    def carry_out(self, algorithm: Algorithm | None = None) -> Event:
        """How the run ended. An error that only this rank knows of ends all ranks."""
        world = self.world
        try:
            if obstacle := world.from_root(self._obstacle):
                return self._say("skipped", obstacle)
            with self._state.held() if world.rank == 0 else contextlib.nullcontext():
                journals = self.folder.checkpoints(self.run.id)
                algorithm = algorithm or build(self.run, world, journals, self.stop, self.ranks)
                summary = self._work(algorithm)
        except (Exception, SystemExit) as error:
            line, details = describe(error)
            if world.size > 1 and not isinstance(error, SharedError):
                self._state.fail(f"rank {world.rank}: {line}", details)
                abort_all(world, error)
            if algorithm and world.size == 1:
                algorithm.close()
            if world.rank == 0:
                self._state.fail(line, details)
            traced = not isinstance(error, UserError) and self._state.log.exists()
            return self._say("failed", f"{line} (see {self._state.log})" if traced else line)
        if summary is None:
            return self._say("stopped", f"saved at {self._state.progress}")
        if world.rank == 0:
            self._state.clear()
        return self._say("done", f"{headline(summary)}; {self.folder.result(self.run.id)}")

    def _work(self, algorithm: Algorithm) -> Summary | None:
        run, world, job = self.run, self.world, self.run.settings.job
        folder = self.folder.checkpoints(run.id)
        checkpoints = Checkpoints(folder, world, algorithm, run.settings.cells)
        saved = checkpoints.load(lambda text: self._say("note", text))
        with limited_threads(job.threads):
            algorithm.start(saved)
            world.patience = job.stall_seconds
            if saved:
                self._say("note", f"resuming at {algorithm.progress().note}")
            self._show(algorithm.progress())
            if not drive(algorithm, checkpoints, world, job, self.stop, self._show):
                world.gather_all(None)  # a launcher may kill all ranks when the first one exits
                return None
            world.patience = max(World.patience, world.patience)
            outcome = world.on_all_ranks(algorithm.outcome)
        launch = {"ranks": world.size, "mpi_library": world.library, "hosts": world.hosts()}
        launch["peak_memory_bytes"] = max(world.gather_all(peak_memory()))

        def write_population() -> None:
            image = hdf5.to_bytes({}, algorithm.population())
            publish(self.folder.population(run.id, algorithm.parts[0]), image)

        def write() -> Summary:
            assert outcome is not None
            write_result(self.folder, run, outcome, launch)
            checkpoints.discard()
            return outcome.summary

        if job.save_population:
            world.on_all_ranks(write_population)
        return world.from_root(write)
