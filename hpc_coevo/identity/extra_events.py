"""Raising audit events for uses of files that Python itself does not announce."""

import functools
import os
import pathlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from hpc_coevo.identity.import_hooks import after_import
from hpc_coevo.identity.locations import is_installed

LOOKED_IN_VAIN = "hpc_coevo.looked_in_vain"  # with the name
RESOLVED = "hpc_coevo.resolved"  # with the name, and the real path that its links lead to
OPENED_IN_C = "hpc_coevo.opened_in_c"  # with the arguments of Python's own event "open"

_H5PY_FLAGS = {"r": os.O_RDONLY, "r+": os.O_RDWR, "a": os.O_RDWR}  # its other modes only write


def _after_each_call(owner: Any, name: str, announce: Callable[[Any, Any], None]) -> None:
    """Libraries make these calls all the time, so only the user's own are announced."""
    plain = getattr(owner, name)

    @functools.wraps(plain)
    def announcing(path: Any, *others: Any, **options: Any) -> Any:
        answer = plain(path, *others, **options)
        if not is_installed(sys._getframe(1).f_code.co_filename):
            announce(path, answer)
        return answer

    if isinstance(owner, ModuleType):
        announcing.__module__ = owner.__name__  # where pickle will look for it
    setattr(owner, name, announcing)


def _announce_absence(path: Any, found: bool) -> None:
    if not found:
        sys.audit(LOOKED_IN_VAIN, path)


def _announce_resolving(path: Any, real_path: Any) -> None:
    sys.audit(RESOLVED, path, real_path)


def _announce_h5py_files(h5py: ModuleType) -> None:
    plain = h5py.File.__init__

    @functools.wraps(plain)
    def announcing(file: Any, name: Any, mode: str = "r", *others: Any, **options: Any) -> None:
        sys.audit(OPENED_IN_C, name, mode, _H5PY_FLAGS.get(mode, os.O_WRONLY))
        plain(file, name, mode, *others, **options)

    h5py.File.__init__ = announcing


def install() -> None:
    """Call this once in a process. The functions go on behaving as before."""
    _after_each_call(os.path, "exists", _announce_absence)
    _after_each_call(os.path, "isfile", _announce_absence)
    _after_each_call(pathlib.Path, "exists", _announce_absence)
    _after_each_call(pathlib.Path, "is_file", _announce_absence)
    _after_each_call(os.path, "realpath", _announce_resolving)
    _after_each_call(pathlib.Path, "resolve", _announce_resolving)
    after_import("h5py", _announce_h5py_files)
