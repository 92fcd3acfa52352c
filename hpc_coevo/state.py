"""State as declared data: a dataclass whose fields are saved as plain arrays, by their names.

The names of the fields are therefore part of the checkpoint format.
"""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from hpc_coevo.arrays import Array, State, branch, nest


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
            arrays[name] = np.array(value)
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
