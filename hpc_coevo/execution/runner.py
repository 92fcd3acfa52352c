"""One run from its claim to its result file, whatever happens on the way."""

import contextlib
import shutil
import time
from typing import TYPE_CHECKING

from hpc_coevo.algorithm import Algorithm, Progress, Summary
from hpc_coevo.config.settings import Run
from hpc_coevo.errors import UserError
from hpc_coevo.execution.building import Surroundings, build
from hpc_coevo.execution.claims import RunState
from hpc_coevo.execution.events import Event, EventKind, EventSink
from hpc_coevo.execution.inputs import require_dependencies_unchanged
from hpc_coevo.execution.loop import drive
from hpc_coevo.execution.reporting import abort_all, cautions, describe, headline, peak_memory
from hpc_coevo.execution.reuse import change_finder, changed_since_saving, usage_log
from hpc_coevo.identity.environment import Environment, running
from hpc_coevo.parallel.signals import StopRequest
from hpc_coevo.parallel.threads import limited_threads
from hpc_coevo.parallel.world import USUAL_PATIENCE, SharedError, World
from hpc_coevo.store import hdf5
from hpc_coevo.store.atomic import publish
from hpc_coevo.store.checkpoints import Checkpoints
from hpc_coevo.store.folder import Folder
from hpc_coevo.store.results import write_result

if TYPE_CHECKING:
    from hpc_coevo.evaluation.pools import WorkerPool

_LOOK_FOR_EDITS_SECONDS = 60  # so that a run whose input was edited does not go on for hours


class Runner:
    """Carries out one run. Only the first rank tells of it and holds its claim.

    Args:
        world: The ranks that share the run's cells.
        ranks: Other ranks, which evaluate the user's fitness.
    """

    def __init__(
        self,
        run: Run,
        folder: Folder,
        world: World,
        stop: StopRequest,
        emit: EventSink,
        ranks: "WorkerPool | None" = None,
    ) -> None:
        self._run, self._folder, self._world = run, folder, world
        self._stop, self._emit = stop, emit
        self._state, self._log = RunState(folder, run.id), usage_log(run.id, run.settings, folder)
        self._surroundings = Surroundings(folder, self._log, stop, ranks)
        self._next_look = time.monotonic() + _LOOK_FOR_EDITS_SECONDS

    def carry_out(self, algorithm: Algorithm | None = None) -> Event:
        """Say how the run ended. `algorithm` is the run's own, if it has been built already."""
        run, world = self._run, self._world
        try:
            if obstacle := world.from_root(self._take_claim):
                return self._say("skipped", obstacle)
            with self._state.held() if world.rank == 0 else contextlib.nullcontext():
                world.from_root(self._require_same_inputs)
                with running(run.settings.users_code(), self._log) as environment:
                    algorithm = algorithm or build(run, world, self._surroundings)
                    finished = self._work(algorithm)
                    summary = self._publish(algorithm, environment) if finished else None
        except (Exception, SystemExit) as error:
            return self._fail(error)
        if summary is None:
            return self._say("stopped", f"saved at {self._state.progress}")
        if world.rank == 0:
            self._state.clear()
        for caution in cautions(summary):
            self._say("note", caution)
        line = headline(run.settings.method.family, summary)
        return self._say("done", f"{line}; {self._folder.result(run.id)}")

    def _say(self, kind: EventKind, text: str, amount: float = 0) -> Event:
        event = Event(kind, text, self._run.id, self._run.title, amount)
        if self._world.rank == 0:
            self._emit(event)
        return event

    def _show(self, progress: Progress) -> None:
        self._state.progress = progress.note
        self._say("progress", progress.note, progress.done / progress.total)
        if self._world.rank == 0 and time.monotonic() > self._next_look:
            self._refuse_edits()
            self._next_look = time.monotonic() + _LOOK_FOR_EDITS_SECONDS

    def _take_claim(self) -> str | None:
        """Why this process is not to do the run, if it is not."""
        if holder := self._state.acquire():
            return holder
        if self._folder.is_finished(self._run.id):
            self._state.clear()
            return "finished by another process"
        self._folder.result(self._run.id).unlink(missing_ok=True)  # one that is cut short
        return None

    def _require_same_inputs(self) -> None:
        """A queued or requeued job can begin long after its id was chosen."""
        settings = self._run.settings
        require_dependencies_unchanged(settings)
        if self._log is None:
            return
        if not self._folder.has_saved_work(self._run.id):
            shutil.rmtree(self._log.folder, ignore_errors=True)  # nothing rests on what it says
            self._log.folder.mkdir(parents=True, exist_ok=True)  # release 0.1 left none
        elif changed := changed_since_saving(self._log, change_finder(settings.users_code())):
            raise UserError(
                f"{changed} has changed since this run was saved; put it back to resume, "
                "or repeat the command to start again"
            )

    def _refuse_edits(self) -> None:
        require_dependencies_unchanged(self._run.settings)
        if self._log:
            self._log.refuse_edits()

    def _checkpoints(self, algorithm: Algorithm) -> Checkpoints:
        folder = self._folder.checkpoints(self._run.id)
        return Checkpoints(folder, self._world, algorithm, self._run.settings.cells)

    def _work(self, algorithm: Algorithm) -> bool:
        """Step from the last checkpoint until the run has finished (True) or is stopped."""
        world, job, checkpoints = self._world, self._run.settings.job, self._checkpoints(algorithm)
        saved = checkpoints.load(lambda text: self._say("note", text))
        with limited_threads(job.threads):
            try:
                algorithm.start(saved)
                if saved:
                    self._say("resumed", f"resuming at {algorithm.progress().note}")
                self._show(algorithm.progress())
                with world.waiting_up_to(job.stall_seconds):
                    finished = drive(algorithm, checkpoints, world, job, self._stop, self._show)
            except BaseException:
                if world.size == 1:  # otherwise closing would wait for ranks that go on
                    algorithm.close()
                    self._rewind(algorithm, checkpoints)
                raise
        if self._stop and self._rewind(algorithm, checkpoints):
            return False
        if not finished:
            world.gather_all(None)  # a launcher may kill all ranks when the first one exits
        return finished

    @staticmethod
    def _rewind(algorithm: Algorithm, checkpoints: Checkpoints) -> bool:
        """Drop the saved work that a stop or an error may have spoilt. False if there is none."""
        if (position := algorithm.withdraw_doubtful()) is not None:
            checkpoints.discard_after(position)
        return position is not None

    def _publish(self, algorithm: Algorithm, environment: Environment) -> Summary:
        run, world, job = self._run, self._world, self._run.settings.job
        with world.waiting_up_to(max(USUAL_PATIENCE, job.stall_seconds)):
            with limited_threads(job.threads):
                outcome = world.on_all_ranks(algorithm.outcome)
            world.on_all_ranks(environment.usage.end_run)
            launch = {"ranks": world.size, "mpi_library": world.library, "hosts": world.hosts()}
            launch["peak_memory_bytes"] = max(world.gather_all(peak_memory()))

            def write_population() -> None:
                image = hdf5.to_bytes({}, algorithm.population())
                publish(self._folder.population(run.id, algorithm.parts[0]), image)

            def write() -> Summary:
                assert outcome is not None
                self._refuse_edits()
                used_files = self._log.record() if self._log else "{}"
                write_result(self._folder, run, outcome, launch | {"used_files": used_files})
                shutil.rmtree(self._folder.checkpoints(run.id), ignore_errors=True)
                return outcome.summary

            if job.save_population:
                world.on_all_ranks(write_population)
            return world.from_root(write)

    def _fail(self, error: BaseException) -> Event:
        """An error that only this rank knows of ends all ranks."""
        world, (line, details) = self._world, describe(error)
        if world.size > 1 and not isinstance(error, SharedError):
            self._state.fail(f"rank {world.rank}: {line}", details)
            abort_all(world, error)
        if world.rank == 0:
            self._state.fail(line, details)
        traced = not isinstance(error, UserError) and self._state.log.exists()
        return self._say("failed", f"{line} (see {self._state.log})" if traced else line)
