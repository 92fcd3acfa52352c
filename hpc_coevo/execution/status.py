"""Where each run stands, from the output folder and `squeue` alone."""

import functools
from pathlib import Path
from typing import Literal, NamedTuple

from hpc_coevo.errors import UserError
from hpc_coevo.execution.claims import RunState, is_alive
from hpc_coevo.parallel.slurm_queue import Queue
from hpc_coevo.store.folder import Folder, stems
from hpc_coevo.store.submissions import Submission, cause_in_log, job_log, submissions

StateName = Literal["done", "running", "queued", "failed", "stopped", "missing"]


class RunStatus(NamedTuple):
    """One line of `status`."""

    id: str
    label: str
    trial: int | None
    state: StateName
    detail: str
    log: str | None


class Standing(NamedTuple):
    """The state of one run, with its progress or its error."""

    state: StateName
    detail: str = ""
    log: Path | None = None


class Survey:
    """The folder and the queue, as they were when it was made."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._queue = folder, Queue()
        self._submissions = submissions(folder)
        self._cause = functools.cache(cause_in_log)
        if self._submissions and self._queue.available:
            self._queue.state("")  # ask before the files, or a run that ends in between looks lost
        self._touched = stems(folder.state(), ".claim") | stems(folder.state(), ".failure")
        with_files, self.finished = folder.with_result_files(), folder.finished()
        self._cut_short = with_files - self.finished

    def of(self, run: str) -> Standing:
        if run in self.finished:
            return Standing("done")
        submission = self._submissions.get(run)
        if run in self._cut_short and not (submission and self._queue.active(submission.job)):
            return Standing("failed", "its result file is empty or cut short; run it again")
        if run in self._touched:
            return self._after_starting(run, submission)
        return self._in_slurm(submission) if submission else Standing("missing", "not started")

    def _after_starting(self, run: str, submission: Submission | None) -> Standing:
        state = RunState(self._folder, run)
        claim, failure = state.claim(), state.failure()
        taken_elsewhere = claim and submission and claim["job"] != submission.job
        if submission and taken_elsewhere and not self._queue.active(submission.job):
            submission = None  # that job is over, and another process has had the run since
        log = job_log(self._folder, submission.job) if submission else None
        if claim and not failure and is_alive(claim, self._queue):
            return Standing("running", claim["progress"], log)
        if self._folder.is_finished(run):
            return Standing("done")
        if failure and not (submission and self._queue.state(submission.job) == "PENDING"):
            return Standing("failed", failure, log or (state.log if state.log.exists() else None))
        if submission:
            return self._in_slurm(submission, saved=bool(claim and claim["stopped"]))
        if claim is None:
            return Standing("missing", "not started")
        if claim["stopped"]:
            return Standing("stopped", f"at {claim['progress']}")
        where = f"process {claim['pid']} on {claim['host']}"
        return Standing("failed", f"{where} was killed at {claim['progress']}")

    def _in_slurm(self, submission: Submission, saved: bool = False) -> Standing:
        job, log = submission.job, job_log(self._folder, submission.job)
        if not self._queue.available:
            unknown = f"submitted as job {job}, but there is no squeue here to ask"
            return Standing("missing", unknown, log)
        if self._queue.active(job):
            return Standing("queued", f"job {job}: {self._queue.reason(job)}", log)
        state = self._queue.state(job)
        if submission.cancelled or state == "CANCELLED":
            return Standing("stopped", f"job {job} was cancelled", log)
        ending = f"job {job} ended" + (f" as {state}" if state else "")
        return Standing("stopped" if saved else "failed", f"{ending}: {self._cause(log)}", log)


def status(folder: Folder) -> list[RunStatus]:
    """The planned runs in their order, and then any other results."""
    planned, survey = folder.planned(), Survey(folder)
    unplanned = sorted(folder.with_result_files() - planned.keys())
    if not planned and not unplanned:
        raise UserError(f"{folder.root} holds no runs; give the folder that was given as --out")
    rows = []
    for run in [*planned, *unplanned]:
        state, detail, log = survey.of(run)
        label, trial = planned.get(run, ("from earlier settings", None))
        rows.append(RunStatus(run, label, trial, state, detail, str(log) if log else None))
    return rows
