"""The decorators that compile kernels and their helpers."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from hpc_coevo.jit.cache import cache_folder, disk_cache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "error_model": "numpy",  # dividing by zero gives infinity, so a division needs no check
    "_nrt": False,  # kernels work in buffers that Python hands them, and count no references
    "no_cfunc_wrapper": True,  # nothing calls them from C, and the wrapper takes time to compile
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    folder = cache_folder()
    if folder is not None and not numba.config.DISABLE_JIT:
        compiled._cache = disk_cache(function, folder)
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    compiled = numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)
    get_call_template = compiled.get_call_template

    def template_without_literals(argument_types: Any, keywords: Any) -> Any:
        return get_call_template(tuple(map(numba.types.unliteral, argument_types)), keywords)

    # numba would otherwise compile another copy for each constant that a caller passes.
    compiled.get_call_template = template_without_literals
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a helper into each of its callers, so that strips stay in registers."""
    compile_ = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
    return cast(Function, compile_(function))


def macro(function: Function) -> Function:
    """Paste a helper's body into its callers. Only such a helper can return an array view."""
    return cast(Function, numba.njit(inline="always")(function))
