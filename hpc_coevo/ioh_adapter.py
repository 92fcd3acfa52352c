"""All that we know of the problems of the `ioh` package, which is never imported here."""

import math
import sys
from types import CellType, FrameType, FunctionType
from typing import Any

import numpy as np

from hpc_coevo.errors import UserError
from hpc_coevo.spaces import BitSpace, Goal, RealSpace, Space

_REAL_TOLERANCE = 1e-8  # BBOB's final target, above the optimum
_TRAP_BLOCK = 5  # bits in a block of ioh's ConcatenatedTrap


def is_problem(value: Any) -> bool:
    """Whether this is an instance of one of ioh's problem classes, or of a subclass."""
    ancestors = type(value).__mro__
    return callable(value) and any(k.__module__.startswith("ioh.iohcpp.problem") for k in ancestors)


def is_real(problem: Any) -> bool:
    """Whether an `ioh` problem takes real values."""
    return bool(np.asarray(problem.bounds.lb).dtype.kind == "f")


def space_of(problem: Any) -> Space:
    """The size, goal and bounds of an `ioh` problem."""
    about, low, high = problem.meta_data, np.array(problem.bounds.lb), np.array(problem.bounds.ub)
    goal: Goal = "max" if about.optimization_type.name == "MAX" else "min"
    if is_real(problem):
        return RealSpace(about.n_variables, goal, low, high)
    if (low != 0).any() or (high != 1).any():
        raise UserError(f"{about.name} takes integers; only bits and real values are supported")
    return BitSpace(about.n_variables, goal)


def _states_a_false_optimum(problem: Any) -> bool:
    """The cases in which trying all short strings finds better ones, as of ioh 0.4."""
    about, kind = problem.meta_data, type(problem).__name__
    if kind == "MIS":
        return bool(about.instance != 1)
    return bool(kind == "ConcatenatedTrap" and about.n_variables % _TRAP_BLOCK)


def target_of(problem: Any) -> float | None:
    """The fitness at which the problem is solved, if that is known."""
    optimum, space = problem.optimum.y, space_of(problem)
    if not math.isfinite(optimum) or _states_a_false_optimum(problem):
        return None
    return float(optimum - space.sign * _REAL_TOLERANCE if is_real(problem) else optimum)


def wraps_a_function(problem: Any) -> bool:
    """Whether an `ioh` problem was made from the user's own function."""
    return "Wrapped" in type(problem).__name__


def _function_of(frame: FrameType) -> list[Any]:
    """The function that a new frame belongs to, and the values that it starts with."""
    cells = tuple(CellType(frame.f_locals.get(name)) for name in frame.f_code.co_freevars)
    arguments = {k: v for k, v in frame.f_locals.items() if k not in frame.f_code.co_freevars}
    return [FunctionType(frame.f_code, frame.f_globals, closure=cells), arguments]


def _wrapped_functions(problem: Any, point: list[Any]) -> list[Any]:
    """C++ holds the functions of `wrap_problem`. Only calling the problem shows them."""
    found, here = [], sys._getframe()

    def on_call(frame: FrameType, event: str, _argument: Any) -> None:
        if event == "call" and frame.f_back is here:
            found.append(_function_of(frame))

    profiler = sys.getprofile()
    sys.setprofile(on_call)
    try:
        problem(point)
    finally:
        sys.setprofile(profiler)
    if not found:
        raise LookupError("the wrapped function is not written in Python")
    return found


def definition(problem: Any) -> list[Any]:
    """Values that differ for problems that differ. A `LookupError` if there are none."""
    if "WModel" in type(problem).__name__:
        raise LookupError("ioh does not tell the parameters of a W-model")
    known = [repr(problem.meta_data), repr(problem.bounds), repr(problem.constraints)]
    if not wraps_a_function(problem):
        return known
    unused = problem.state.evaluations == 0
    (point,) = space_of(problem).random(1, np.random.default_rng(0)).tolist()
    try:
        return [*known, repr(problem.optimum.y), _wrapped_functions(problem, point)]
    finally:
        if unused:
            problem.reset()
