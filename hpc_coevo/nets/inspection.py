"""What a module holds besides its layers and weights: hooks, and state in Python attributes."""

import hashlib
import inspect
import io
import pickle
from typing import Any

import torch
from torch import Tensor, nn

_HOOK_TABLES = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_TORCHS_ATTRIBUTES = frozenset(vars(nn.Module()))


def is_intercepted(layer: nn.Module) -> bool:
    """Whether calling this very layer, or its backward pass, runs more than its class's code."""
    own_hooks = any(getattr(layer, table) for table in _HOOK_TABLES)
    global_hooks = any(getattr(nn.modules.module, f"_global{table}") for table in _HOOK_TABLES)
    return own_hooks or global_hooks or "forward" in vars(layer)


def has_hooks(module: nn.Module) -> bool:
    """Whether any layer of the module is intercepted, or any parameter has a gradient hook."""
    return any(map(is_intercepted, module.modules())) or any(
        parameter._backward_hooks or parameter._post_accumulate_grad_hooks
        for parameter in module.parameters()
    )


def plain_attributes(module: nn.Module) -> dict[str, Any]:
    """The attributes of all layers that torch does not manage, by dotted name."""
    return {
        f"{path}.{name}".removeprefix("."): value
        for path, layer in module.named_modules()
        for name, value in vars(layer).items()
        if name not in _TORCHS_ATTRIBUTES
    }


def outer_variables(module: nn.Module) -> dict[str, Any]:
    """The class attributes, global variables and closures that the user's `forward`s can see."""
    variables: dict[str, Any] = {}
    for kind in {type(layer) for layer in module.modules()}:
        if kind.__module__.startswith("torch.") or not inspect.isfunction(kind.forward):
            continue
        used = inspect.getclosurevars(inspect.unwrap(kind.forward))
        variables |= {**used.globals, **used.nonlocals}
        variables |= {f"{kind.__name__}.{name}": value for name, value in vars(kind).items()}
    return variables


class _ValuePickler(pickle.Pickler):
    """Pickles only to compare: tensors by their values, and code by its name."""

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return value.detach().cpu().numpy().tobytes()
        if isinstance(value, torch.Generator):
            return value.get_state().numpy().tobytes()
        if inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value):
            return getattr(value, "__name__", "")
        return None


def digests(values: dict[str, Any]) -> dict[str, bytes]:
    """A digest of each value as it is now. Values that cannot be pickled are left out."""
    found = {}
    for name, value in values.items():
        file = io.BytesIO()
        try:
            _ValuePickler(file).dump(value)
        except Exception:
            continue
        found[name] = hashlib.sha256(file.getvalue()).digest()
    return found


def differing(one: dict[str, bytes], other: dict[str, bytes]) -> list[str]:
    """The names whose digests differ, or that only one side has."""
    return sorted(name for name in one | other if one.get(name) != other.get(name))
