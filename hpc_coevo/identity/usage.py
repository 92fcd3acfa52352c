"""Deciding which of the files that the user's code touches are its inputs.

A file is not an input if the code, or a program that the code has started, wrote it.
"""

import fnmatch
import os
import time
from collections.abc import Iterator

from hpc_coevo.errors import UserError
from hpc_coevo.identity.locations import is_installed
from hpc_coevo.identity.usage_log import UsageLog
from hpc_coevo.identity.used_files import UsedFile, observe, stamp_or_nothing

_FILE_CLOCK = 5  # Linux's CLOCK_REALTIME_COARSE, from which files get their times


def _and_parents(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition(os.sep)[0]


class Usage:
    """What some code has done with files in this process.

    It outlives a run, as the code's modules do: a file that they read for one trial and then keep
    in memory is an input of all later trials too.
    """

    def __init__(self) -> None:
        self.started_programs = False
        self._inputs: dict[str, UsedFile] = {}
        self._outputs: set[str] = set()  # files and folders
        self._unsettled: set[str] = set()  # inputs that may yet turn out to be outputs
        self._first_seen: set[str] = set()  # since the code was last called
        self._outdated: set[str] = set()  # inputs that have changed since an earlier run read them
        self._unlogged: set[str] = set()  # on the command line of a program that may still run
        self._other_names: dict[str, str] = {}  # of files and folders, through links
        self._working_folder, self._process = os.getcwd(), os.getpid()
        self._first_program_ns: int | None = None
        self._log: UsageLog | None = None
        self._log_error: OSError | None = None

    @property
    def has_outdated_inputs(self) -> bool:
        """Whether a file has changed between an earlier run's reading it and this run."""
        return bool(self._outdated)

    def has_changed_inputs(self) -> bool:
        return any(map(self._has_changed, self._inputs.values()))

    def begin_run(self, log: UsageLog | None) -> None:
        self._log, self._log_error, self._first_program_ns = log, None, None
        self._working_folder = os.getcwd()
        self._outdated = {path for path, file in self._inputs.items() if self._has_changed(file)}
        for path, file in self._inputs.items():
            if path not in self._outdated:
                self._write_down(file)

    def frozen(self, path: str, digest: str) -> None:
        """Note a source file that the run takes from a snapshot."""
        self._write_down(UsedFile(digest, path))

    def named_to_a_program(self, name: str, is_script: bool) -> None:
        path = os.path.abspath(name)
        is_new = path not in self._inputs
        # If a stop ends the program while it rewrites the file, the log must not call it an input.
        # A forked process is never settled, so it cannot wait.
        if is_new and not is_script and os.getpid() == self._process:
            self._unlogged.add(path)
        self.read(name)
        if is_new and is_script:
            self._first_seen.discard(path)  # a script that changes has been edited by the user

    def same_place(self, name: str, other_name: str) -> None:
        """From now on, reading a file at or below `name` also counts under the other name."""
        path, other_path = os.path.abspath(name), os.path.abspath(other_name)
        if path != other_path:
            self._other_names[path] = other_path

    def read(self, name: str, may_write: bool = False, is_pattern: bool = False) -> None:
        self._read(name, may_write, is_pattern)
        if self._other_names and (path := os.path.abspath(name)) not in self._outputs:
            for place in filter(self._other_names.__contains__, _and_parents(path)):
                other_name = self._other_names[place] + path.removeprefix(place)
                self._read(other_name, may_write, is_pattern)

    def _read(self, name: str, may_write: bool, is_pattern: bool) -> None:
        path = os.path.abspath(name)
        if is_installed(path) or not self._outputs.isdisjoint(_and_parents(path)):
            return
        known = self._inputs.get(path)
        if may_write:
            self._unsettled.add(path)
        if known and not self._has_changed(known):
            return
        if known and path not in self._outdated and self._may_have_written(path, is_pattern):
            self.wrote(path)
        elif known or not self._made_by_a_program(path):
            self._add_input(name, path, is_pattern)
        else:
            self._outputs.add(path)

    def wrote(self, name: str) -> None:
        path = os.path.abspath(name)
        self._outputs.add(path)
        self._outdated.discard(path)
        if file := self._inputs.pop(path, None):
            self._write_down(file, written=True)

    def started_program(self) -> None:
        self.started_programs = True
        if self._first_program_ns is None:
            self._first_program_ns = time.clock_gettime_ns(_FILE_CLOCK)

    def settle(self) -> None:
        """Call this when the code has returned: what it has just changed is its output."""
        if self._first_seen:
            if self.started_programs:  # one may have written a file after the code had read it
                self._unsettled |= self._first_seen
            self._first_seen.clear()
        while self._unsettled:
            file = self._inputs.get(self._unsettled.pop())
            if file and self._was_touched(file):
                self.wrote(file.path)
        while self._unlogged:
            if file := self._inputs.get(self._unlogged.pop()):
                self._write_down(file)
        if self._log and self._log_error:
            raise UserError(f"cannot write to {self._log.folder}: {self._log_error.strerror}")

    def end_run(self) -> None:
        """By now, the code has had every chance to read its changed files again."""
        self.settle()
        read_by_workers = self._log.paths() if self._log and self._outdated else set()
        if unread := self._outdated - read_by_workers:
            raise UserError(
                f"{min(unread)} has changed, and your code has not read it again; restart "
                "Python, so that the result cannot rest on what it has kept of the old one"
            )

    def _add_input(self, name: str, path: str, is_pattern: bool) -> None:
        if not is_pattern and os.path.exists(path) and not os.path.isfile(path):
            return  # a folder, a pipe or a device
        if path not in self._inputs:
            self._first_seen.add(path)
        relative = "" if os.path.isabs(name) else os.path.relpath(path, self._working_folder)
        self._inputs[path] = observe(path, relative, is_pattern)
        self._outdated.discard(path)
        if is_pattern:
            self._forget_missing_files(path)
        if path not in self._unlogged:
            self._write_down(self._inputs[path])

    def _forget_missing_files(self, pattern: str) -> None:
        """The code has listed them again, so it knows that they are gone."""
        for path in fnmatch.filter(self._outdated, pattern):
            if not os.path.exists(path):
                self._outdated.remove(path)
                del self._inputs[path]

    def _may_have_written(self, path: str, is_pattern: bool) -> bool:
        """Whether the code itself, rather than the user, can be behind a change during the run."""
        by_a_program = self.started_programs and path in self._first_seen
        return is_pattern or by_a_program or path in self._unsettled

    def _made_by_a_program(self, path: str) -> bool:
        if self._first_program_ns is None or not (stamp := stamp_or_nothing(path)):
            return False
        return stamp[-1] >= self._first_program_ns

    def _was_touched(self, file: UsedFile) -> bool:
        """A program may write the same content again, whereas HDF5 touches what it only reads."""
        if self.started_programs and not file.is_pattern:
            return not self._has_its_stamp(file)
        return self._has_changed(file)

    @staticmethod
    def _has_its_stamp(file: UsedFile) -> bool:
        return not file.is_pattern and stamp_or_nothing(file.path) == file.stamp

    def _has_changed(self, file: UsedFile) -> bool:
        if self._has_its_stamp(file):
            return False
        now = observe(file.path, file.relative, file.is_pattern)
        if now.digest == file.digest:
            self._inputs[file.path] = now  # its new stamp saves reading it next time
        return now.digest != file.digest

    def _write_down(self, file: UsedFile, written: bool = False) -> None:
        try:
            if self._log:
                self._log.add(file, written)
        except OSError as error:  # raised here, it would seem to come from the user's own `open`
            self._log_error = error
