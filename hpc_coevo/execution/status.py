"""Where each run stands, from the output folder and `squeue` alone."""

import functools
from pathlib import Path
from typing import Literal, NamedTuple

from hpc_coevo.errors import UserError
from hpc_coevo.execution.claims import RunState, is_alive
from hpc_coevo.parallel.slurm_queue import Queue
from hpc_coevo.store.folder import Folder, stems
from hpc_coevo.store.submissions import Submission, cause_in_log, job_log, submissions

Standing = Literal["done", "running", "queued", "failed", "stopped", "missing"]


class RunStatus(NamedTuple):
    id: str
    label: str
    trial: int | None
    state: Standing
    detail: str
    log: str | None


class Survey:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._queue = folder, Queue()
        self._submissions = submissions(folder)
        self._cause = functools.cache(cause_in_log)
        if self._submissions and self._queue.available:
            self._queue.state("")  # before the files, or a run that ends in between looks lost
        self._touched = stems(folder.state(), ".claim") | stems(folder.state(), ".failure")
        self.finished = folder.finished()

    def of(self, run: str) -> tuple[Standing, str, Path | None]:
        if run in self.finished:
            return "done", "", None
        submission = self._submissions.get(run)
        if run not in self._touched:
            return self._in_slurm(submission) if submission else ("missing", "not started", None)
        state = RunState(self._folder, run)
        claim, failure = state.claim(), state.failure()
        if claim and not (submission and claim["job"] == submission.job):
            submission = submission if submission and self._queue.active(submission.job) else None
        log = job_log(self._folder, submission.job) if submission else None
        if claim and not failure and is_alive(claim, self._queue):
            return "running", claim["progress"], log
        if self._folder.result(run).exists():
            return "done", "", None
        if failure and not (submission and self._queue.state(submission.job) == "PENDING"):
            return "failed", failure, log or state.log
        if submission:
            return self._in_slurm(submission, saved=bool(claim and claim["stopped"]))
        if claim is None:
            return "missing", "not started", None
        if claim["stopped"]:
            return "stopped", f"at {claim['progress']}", None
        where = f"process {claim['pid']} on {claim['host']}"
        return "failed", f"{where} was killed at {claim['progress']}", None

    def _in_slurm(self, submission: Submission, saved: bool = False) -> tuple[Standing, str, Path]:
        job, log = submission.job, job_log(self._folder, submission.job)
        if not self._queue.available:
            return "missing", f"submitted as job {job}, but there is no squeue here to ask", log
        state = self._queue.state(job)
        if self._queue.active(job):
            return "queued", f"job {job}: {self._queue.reason(job)}", log
        if submission.cancelled or state == "CANCELLED":
            return "stopped", f"job {job} was cancelled", log
        ending = f"job {job} ended" + (f" as {state}" if state else "")
        return "stopped" if saved else "failed", f"{ending}: {self._cause(log)}", log


def status(folder: Folder) -> list[RunStatus]:
    planned, survey = folder.planned(), Survey(folder)
    if not planned and not survey.finished:
        raise UserError(f"{folder.root} holds no runs; give the folder that was given as --out")
    rows = []
    for run in [*planned, *sorted(survey.finished - planned.keys())]:
        state, detail, log = survey.of(run)
        label, trial = planned.get(run, ("from earlier settings", None))
        rows.append(RunStatus(run, label, trial, state, detail, str(log) if log else None))
    return rows
