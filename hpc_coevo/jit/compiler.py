"""How kernels are compiled, and where their machine code is kept."""

import functools
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels work in buffers that Python hands them, so they need no reference counts.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@functools.cache
def cache_folder() -> Path | None:
    """A writable folder for this source on this CPU, or None if there is none.

    numba notices edits only to a kernel's own file, not to the helpers it inlines, and nodes
    with different CPUs would race on one index. Naming the folder after both avoids both.
    """
    digest = hashlib.sha256(llvmlite.binding.get_host_cpu_features().flatten().encode())
    digest.update(numba.__version__.encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        text = source.read_bytes()
        if source.parent.name == "jit" or b"hpc_coevo.jit" in text:
            digest.update(text)
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = os.environ.get("NUMBA_CACHE_DIR") or home
    folder = Path(root, "hpc-coevo", digest.hexdigest()[:16])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk."""
    folder = cache_folder()
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder)  # read while decorating only
    try:
        compile_ = numba.njit(cache=folder is not None, nogil=True, **_OPTIONS)
        return cast(Function, compile_(function))
    finally:
        numba.config.CACHE_DIR = users_folder


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    compiled = numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)
    typed = compiled.get_call_template
    # numba would compile another copy for each constant that a caller passes.
    compiled.get_call_template = lambda types, keywords: typed(
        tuple(map(numba.types.unliteral, types)), keywords
    )
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a helper into each of its callers, so that strips stay in registers."""
    compile_ = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
    return cast(Function, compile_(function))


def macro(function: Function) -> Function:
    """Paste a helper's body into its callers: without reference counts, none can return a view."""
    return cast(Function, numba.njit(inline="always")(function))
