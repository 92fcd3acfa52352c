"""The parts of libraries' objects that pickle cannot save, or saves differently each time."""

import concurrent.futures
import functools
import io
import os
import random
import threading
import weakref
from typing import Any

import numpy as np

_LOCKS = (type(threading.Lock()), type(threading.RLock()))
# The generators are seeded for each evaluation, and of the variables only the named ones count.
_COVERED_ELSEWHERE = (np.random.mtrand._rand, random.random.__self__, os.environ)  # type: ignore[attr-defined]


def _of_multiprocessing(value: Any) -> list[Any]:
    if hasattr(value, "_initargs"):  # a pool
        return [value._initializer, value._initargs]
    if hasattr(value, "_getvalue"):  # the proxy of a manager's object
        return [value._getvalue()] if hasattr(value, "__len__") or hasattr(value, "value") else []
    if hasattr(value, "get_obj") or hasattr(value, "_type_"):  # a shared value or array
        return [value[:] if hasattr(value, "__len__") else value.value]
    if hasattr(value, "buf"):  # shared memory
        return [bytes(value.buf)]
    return []  # locks, queues and pipes


def parts_of_library_object(value: Any) -> list[Any] | None:
    """The values on which such an object's behaviour depends; None for any other object."""
    library, kind = type(value).__module__.partition(".")[0], type(value).__name__
    if isinstance(value, _LOCKS) or any(value is other for other in _COVERED_ELSEWHERE):
        return []
    if isinstance(value, concurrent.futures.Executor) or library == "multiprocessing":
        return _of_multiprocessing(value)
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, io.IOBase) and hasattr(value, "name"):
        return [str(value.name) if value.readable() else ""]
    if isinstance(value, weakref.ref):
        return [value()]
    match library, kind:
        case "h5py", _ if hasattr(value, "file"):
            return [value.file.filename, value.name]
        case "joblib", "Parallel":
            return []
        case "numpy", "NpzFile":
            return [dict(value)]
        case "scipy", "KDTree" | "cKDTree":
            return [value.data, value.leafsize, value.boxsize]
        case "sqlite3", "Connection":
            files = [file for _, _, file in value.execute("pragma database_list")]
            return files if all(files) else list(value.iterdump())
    return None
