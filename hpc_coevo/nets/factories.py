"""Making fresh `torch.nn` modules from a blueprint or from what the user gave."""

import copy
from collections.abc import Callable
from typing import Any

from torch import nn

from hpc_coevo.errors import UserError
from hpc_coevo.nets.blueprints import LINEAR_PATH, Layer
from hpc_coevo.nets.linear_path import WithLinearPath

Factory = Callable[[], nn.Module]


def sequential(layers: list[Layer]) -> nn.Sequential:
    """The module that a blueprint describes."""
    return nn.Sequential(*map(_layer, layers))


def _layer(layer: Layer) -> nn.Module:
    name, arguments = layer
    if name == LINEAR_PATH:
        return WithLinearPath(*map(_layer, arguments))
    module: nn.Module = getattr(nn, name)(*arguments)
    return module


def users_module(source: Any, name: str) -> nn.Module:
    """A new module with newly drawn weights.

    Args:
        source: a class or function that takes no arguments, or a module to copy.
        name: what messages call it.
    """
    if isinstance(source, nn.Module):
        return _redrawn_copy(source, name)
    try:
        module = source()
    except Exception as error:
        raise UserError(f"calling {name} with no arguments raised {error!r}") from None
    if not isinstance(module, nn.Module):
        raise UserError(f"{name} gives a {type(module).__name__}, not a torch.nn.Module")
    return module


def _redrawn_copy(source: nn.Module, name: str) -> nn.Module:
    copies: dict[int, Any] = {}  # shared, so that a hook which is a method is bound to the copy
    try:
        module = copy.deepcopy(source, copies)
    except Exception as error:
        raise UserError(
            f"{name} cannot be copied ({error!r}); pass a class or function that builds it"
        ) from None
    for part in module.modules():
        is_trained = any(weights.requires_grad for weights in part.parameters(recurse=False))
        if is_trained and hasattr(part, "reset_parameters"):
            part.reset_parameters()  # type: ignore[operator]
    for new, given in zip(module.parameters(), source.parameters(), strict=True):
        if not given.requires_grad:
            new.data = given.data.clone()
            continue
        # deepcopy keeps the hooks of modules, but drops those of parameters.
        for hook in (given._backward_hooks or {}).values():
            new.register_hook(copy.deepcopy(hook, copies))
        for hook in (given._post_accumulate_grad_hooks or {}).values():
            new.register_post_accumulate_grad_hook(copy.deepcopy(hook, copies))
    return module
