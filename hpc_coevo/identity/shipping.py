"""Sending objects from the caller's Python to other processes, as they are at that moment."""

import contextlib
import io
import pickle
import sys
from collections.abc import Iterable
from multiprocessing.reduction import ForkingPickler
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from hpc_coevo.errors import UserError


def gradient_hooks(tensor: Any) -> tuple[list[Any], list[Any]]:
    """The hooks that see a torch tensor's gradient, before and after it is accumulated."""
    before, after = tensor._backward_hooks or {}, tensor._post_accumulate_grad_hooks or {}
    return list(before.values()), list(after.values())


def _register_hooks(parameter: Any, hooks: tuple[list[Any], list[Any]]) -> None:
    for hook in hooks[0]:
        parameter.register_hook(hook)
    for hook in hooks[1]:
        parameter.register_post_accumulate_grad_hook(hook)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """torch would drop a parameter's hooks, so that a copy would train in another way."""

    def reducer_override(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch and type(value) is torch.nn.Parameter and any(hooks := gradient_hooks(value)):
            return type(value), (value.data,), hooks, None, None, _register_hooks
        return super().reducer_override(value)


def pickled(value: Any) -> bytes:
    """Anything for another process, the functions and classes of a script included."""
    try:
        _Pickler(buffer := io.BytesIO()).dump(value)
        return buffer.getvalue()
    except UserError:
        raise
    except Exception as error:
        advice = "name it as file.py:name"
        raise UserError(f"other processes cannot get an object ({error}); {advice}") from None


def pickled_with_modules(value: Any, modules: Iterable[ModuleType]) -> bytes:
    """With the user's modules as they are in memory, so that later edits do not reach the copy."""
    already = cloudpickle.list_registry_pickle_by_value()
    with contextlib.suppress(UserError), contextlib.ExitStack() as registered:
        for module in modules:
            if sys.modules.get(module.__name__) is module and module.__name__ not in already:
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        return pickled(value)
    return pickled(value)  # a module holds something like an open file, so it is imported there


def _reduce_copied_code(_pickler: Any, value: Any) -> Any:
    """Pickle looks code up by its name, which finds no function or class that came as a copy."""
    if not isinstance(value, FunctionType | type):
        return NotImplemented
    found: Any = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    if found is value or value.__module__ == "builtins":
        return NotImplemented
    return pickle.loads, (cloudpickle.dumps(value),)


def unpickled(copy: bytes) -> Any:
    """The object, whose functions can in turn be handed to a `multiprocessing` pool."""
    ForkingPickler.reducer_override = _reduce_copied_code  # type: ignore[method-assign]
    return pickle.loads(copy)
