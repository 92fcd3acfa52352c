"""State as declared data: a dataclass whose fields are saved as plain arrays, by their names.

The names of the fields are therefore part of the checkpoint format.
"""

import contextlib
import dataclasses
import json
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from hpc_coevo.arrays import Array, State, branch, nest
from hpc_coevo.errors import UserError

_SAVED_KINDS = "biufcSU"  # NumPy's letters for numbers and text


@runtime_checkable
class SavesItself(Protocol):
    """A part of some state whose layout in memory is not the one to save, such as a network."""

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


def _parts(state: Any) -> dict[str, Any]:
    if isinstance(state, tuple):
        return {str(number): part for number, part in enumerate(state)}
    return {field.name: getattr(state, field.name) for field in dataclasses.fields(state)}


def _has_parts(value: Any) -> bool:
    return isinstance(value, tuple) or dataclasses.is_dataclass(value)


def _as_array(name: str, value: Any) -> Array:
    """A copy of one field, if `restore_from` could give the same back."""
    is_nested = isinstance(value, list) and bool(value) and isinstance(value[0], np.ndarray | tuple)
    if not is_nested:
        with contextlib.suppress(ValueError):  # rows of different lengths
            if (array := np.array(value)).dtype.kind in _SAVED_KINDS:
                return array
    raise UserError(
        f"{name} cannot be saved, since it holds {value!r:.60}; "
        "use an array, a number or a list of numbers, with an empty array for none"
    )


def require_savable(state: Any, name: str) -> None:
    """Refuse a state that `to_arrays` cannot save, long before the first checkpoint is due."""
    if not _has_parts(state):
        raise UserError(f"{name} must be a dataclass, not {state!r:.60}")
    for key, value in _parts(state).items():
        if isinstance(value, SavesItself | np.random.Generator):
            continue
        if _has_parts(value):
            require_savable(value, f"{name}.{key}")
        elif isinstance(state, tuple):
            raise UserError(f"{name} cannot be restored into a tuple; use a list or an array")
        else:
            _as_array(f"{name}.{key}", value)


def to_arrays(state: Any) -> State:
    """Copies of all that a dataclass holds.

    A field may be an array, a number, a list of numbers, a NumPy generator, something that saves
    itself, another such dataclass, or a tuple of the last two.
    """
    arrays: State = {}
    for name, value in _parts(state).items():
        if isinstance(value, SavesItself):
            arrays |= nest(name, {key: np.array(saved) for key, saved in value.state().items()})
        elif _has_parts(value):
            arrays |= nest(name, to_arrays(value))
        elif isinstance(value, np.random.Generator):
            arrays[name] = np.array(json.dumps(value.bit_generator.state))
        else:
            arrays[name] = _as_array(f"the state's field {name}", value)
    return arrays


def restore_from(state: Any, arrays: Mapping[str, Array]) -> None:
    """Put what `to_arrays` gave back into a dataclass that was built with the same settings."""
    for name, value in _parts(state).items():
        if isinstance(value, SavesItself):
            value.restore(branch(name, arrays))
        elif _has_parts(value):
            restore_from(value, branch(name, arrays))
        elif isinstance(value, np.random.Generator):
            value.bit_generator.state = json.loads(str(arrays[name]))
        else:
            saved = np.array(arrays[name])
            setattr(state, name, saved if isinstance(value, np.ndarray) else saved.tolist())
