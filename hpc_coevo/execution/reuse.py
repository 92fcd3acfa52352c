"""Giving each run an id under which nothing outdated is kept.

An id holds what is known before a run. Which files the user's code reads shows only as it runs,
so that is recorded with the result and the checkpoints. If such a file has changed since, the
run moves on to its next id. The earlier result stays, and is found again if the file is put back.
"""

import functools
from collections import Counter
from collections.abc import Sequence

from hpc_coevo.config.settings import Run, Settings
from hpc_coevo.execution.format_1 import Format1Results, may_be_affected_by_fixes
from hpc_coevo.identity.run_ids import next_run_id
from hpc_coevo.identity.usage_log import UsageLog
from hpc_coevo.identity.used_files import ChangeFinder
from hpc_coevo.identity.user_code import UserCode
from hpc_coevo.messages import counted
from hpc_coevo.store.folder import Folder
from hpc_coevo.store.results import root_text


def usage_log(run_id: str, settings: Settings, folder: Folder) -> UsageLog | None:
    """Where an unfinished run keeps the files that the user's code has used, if it has any."""
    if not settings.users_code():
        return None
    return UsageLog(folder.used_files(run_id), settings.code_folder())


def change_finder(codes: Sequence[UserCode]) -> ChangeFinder:
    frozen = {path: digest for code in codes for path, digest in code.frozen_files().items()}
    return ChangeFinder(codes[0].folder, frozen)


def changed_since_saving(log: UsageLog, finder: ChangeFinder) -> str | None:
    """A file that is not as it was for the run's checkpoints."""
    return log.edited_file() or finder.first_change(log.record())


class _Inspector:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._format_1 = folder, Format1Results(folder)
        self._finished, self._saved = folder.finished(), folder.with_saved_work()
        self._finder = functools.cache(change_finder)
        self.unverified = 0  # runs that were saved before used files were recorded

    def why_outdated(self, run_id: str, run: Run) -> str | None:
        if run_id in self._finished:
            return self._why_result_is_outdated(run_id, run)
        if run_id in self._saved:
            return self._why_checkpoint_is_outdated(run_id, run)
        return None

    def _why_result_is_outdated(self, run_id: str, run: Run) -> str | None:
        codes = tuple(run.settings.users_code())
        if not codes and not may_be_affected_by_fixes(run.settings):
            return None
        if (record := root_text(self._folder.result(run_id), "used_files")) is None:
            cause = self._format_1.why_outdated(run_id, run)
            self.unverified += bool(codes and not cause)
            return cause
        changed = self._finder(codes).first_change(record) if codes else None
        return changed and f"{changed} has changed"

    def _why_checkpoint_is_outdated(self, run_id: str, run: Run) -> str | None:
        if (log := usage_log(run_id, run.settings, self._folder)) is None:
            return None
        self.unverified += not log.folder.exists()
        changed = changed_since_saving(log, self._finder(tuple(run.settings.users_code())))
        return changed and f"{changed} has changed"


def usable_ids(runs: Sequence[Run], folder: Folder) -> tuple[list[str], list[str]]:
    """The id of each run in this folder, and notes about any work that is not reused."""
    inspector, ids, causes = _Inspector(folder), [], Counter[str]()
    finished = folder.with_result_files()
    for run in runs:
        run_id, last_cause = run.id, None
        while cause := inspector.why_outdated(run_id, run):
            run_id, last_cause = next_run_id(run_id), cause
        ids.append(run_id)
        if last_cause and run_id not in finished and not folder.has_saved_work(run_id):
            causes[last_cause] += 1
    notes = [f"{cause}, so {counted(n, 'run')} must start again" for cause, n in causes.items()]
    if inspector.unverified:
        notes.append(
            f"reusing {counted(inspector.unverified, 'run')} of release 0.1, which did not record "
            "the files that your code read; if one has changed, use a new folder"
        )
    opaque = {code for run in runs for code in run.settings.users_code() if code.obstacle}
    notes += sorted(
        {
            f"{code.text} holds something that cannot be looked into ({code.obstacle}), so its "
            "runs are never reused or resumed; name it as file.py:name if they should be"
            for code in opaque
        }
    )
    return ids, notes
