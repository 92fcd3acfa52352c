"""Telling a fitness that fails for some solutions from one that has stopped working."""

import errno
import os
from collections.abc import Callable

from hpc_coevo.arrays import Array
from hpc_coevo.errors import UserError
from hpc_coevo.evaluation.calling import Attempt, Failures, Task

_LONG_STREAK = 50  # failures in a row; rare by chance even if four solutions in five fail
_SUSPICIOUS_STREAK = 10  # at a run's end or at a stop, where it cannot be left to grow
# No solution is to blame for these, even if a function that remembers its answers still gives one.
_FAULTS_OF_THE_MACHINE = tuple(
    os.strerror(code)
    for code in (
        *(errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.EIO, errno.ESTALE, errno.EROFS),
        *(errno.ECONNREFUSED, errno.ENETUNREACH, errno.EHOSTUNREACH),
    )
)


class FailureWatch:
    """After a long streak of failures, it tries a solution again that has worked before.

    If that still works, the search has only strayed among bad solutions. If not, the cause lies
    elsewhere, such as in a full disk, and the run must stop before it spends its budget.
    """

    def __init__(self, attempt_now: Callable[[Task], Attempt | None]) -> None:
        self._attempt_now = attempt_now
        self._known_good: tuple[Array, int] | None = None  # a solution, and its evaluation
        self._streak, self._first_reason = range(0), ""
        self._next_check = _LONG_STREAK

    def succeeded(self, solution: Array, number: int) -> None:
        self._known_good = solution, number
        self._streak, self._next_check = range(0), _LONG_STREAK

    def see(self, solutions: Array, first: int, rows: range, failures: Failures) -> None:
        """Take in these rows of a batch. All evaluations must come in their order."""
        if not failures:
            self.succeeded(solutions[rows[-1]], first + rows[-1])
            return
        for row in rows:
            number = first + row
            if row not in failures:
                self.succeeded(solutions[row], number)
                continue
            if not self._streak:
                self._streak, self._first_reason = range(number, number), failures[row]
            self._streak = range(self._streak.start, number + 1)
            if len(self._streak) >= self._next_check:
                self._next_check *= 2
                self._require_working()

    def conclude(self) -> None:
        """Call this at the end of a run, which may have come in the middle of a streak."""
        if self.suspects():
            self._require_working()

    def suspects(self) -> range:
        """The numbers of the latest failures, if they may not be the fault of their solutions."""
        never_worked = self._known_good is None
        return self._streak if never_worked or len(self._streak) >= _SUSPICIOUS_STREAK else range(0)

    def _require_working(self) -> None:
        count, cause = len(self._streak), self._first_reason.rstrip()
        if self._known_good is None:
            raise UserError(f"the first {count} evaluations all failed. The first:\n{cause}")
        advice = "They are not counted: mend the cause, and repeat the command to go on"
        if any(fault in cause for fault in _FAULTS_OF_THE_MACHINE):
            raise UserError(f"{count} evaluations in a row failed. {advice}. The first:\n{cause}")
        solution, number = self._known_good
        attempt = self._attempt_now(Task(solution[None], range(number, number + 1)))
        if attempt and attempt.failures:
            raise UserError(
                f"{count} evaluations in a row failed, and so does one that worked before. "
                f"{advice}. The first:\n{cause}"
            )
