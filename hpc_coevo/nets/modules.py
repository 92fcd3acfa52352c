"""Any `torch.nn.Module` on one flat buffer: its parameters, then its buffers."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hpc_coevo.arrays import Floats
from hpc_coevo.errors import UserError
from hpc_coevo.nets.blueprints import Layer
from hpc_coevo.nets.onednn import reroute_linear_layers

Factory = Callable[[], nn.Module]


def sequential(layers: list[Layer]) -> nn.Sequential:
    return nn.Sequential(*(getattr(nn, name)(*arguments) for name, arguments in layers))


def users_factory(source: Any, name: str) -> Factory:
    """New modules from a class or function that takes no arguments, or from an example."""

    def make() -> nn.Module:
        if isinstance(source, nn.Module):
            module = copy.deepcopy(source)
            for part in module.modules():
                if any(weights.requires_grad for weights in part.parameters(recurse=False)):
                    getattr(part, "reset_parameters", lambda: None)()
            for new, given in zip(module.parameters(), source.parameters(), strict=True):
                if not given.requires_grad:
                    new.data = given.data.clone()
            return module
        try:
            module = source()
        except Exception as error:
            raise UserError(f"calling {name} with no arguments raised {error!r}") from None
        if not isinstance(module, nn.Module):
            raise UserError(f"{name} gives a {type(module).__name__}, not a torch.nn.Module")
        return module

    return make


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for a while, leaving the caller's own stream as it was."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng([device] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        yield


def tensors_of(module: nn.Module) -> list[Tensor]:
    return [*module.parameters(), *module.buffers()]


def flattened(module: nn.Module) -> Floats:
    parts = [tensor.detach().reshape(-1).float().cpu() for tensor in tensors_of(module)]
    return np.asarray(torch.cat([torch.empty(0), *parts]).numpy())


def layout_of(module: nn.Module) -> list[tuple[str, int, list[int], str]]:
    """For each entry of the state dict: its name, offset in the flat buffer, shape and type."""
    tensors = tensors_of(module)
    starts = np.cumsum([0, *(tensor.numel() for tensor in tensors)])
    offsets = {id(tensor): int(start) for tensor, start in zip(tensors, starts, strict=False)}
    return [
        (name, offsets[id(tensor)], list(tensor.shape), str(tensor.dtype).removeprefix("torch."))
        for name, tensor in module.state_dict(keep_vars=True).items()
        if id(tensor) in offsets
    ]


class FlatModule:
    """A module whose parameters are views of one flat tensor."""

    def __init__(self, module: nn.Module, device: torch.device) -> None:
        self.module = module.to(device)
        self.flat = torch.from_numpy(flattened(module)).to(device)
        self._sizes = [tensor.numel() for tensor in tensors_of(module)]
        self._parameters = list(module.parameters())
        self._trainable = [parameter.requires_grad for parameter in self._parameters]
        for parameter, view in zip(self._parameters, self.flat.split(self._sizes), strict=False):
            parameter.data = view.view(parameter.shape)
        self.trained = [parameter for parameter in self._parameters if parameter.requires_grad]
        self.normalises = any("BatchNorm" in type(part).__name__ for part in module.modules())
        reroute_linear_layers(module)
        self.layers = list(module) if type(module) is nn.Sequential else []

    @functools.cached_property
    def spare(self) -> Tensor:
        """Room for an optimiser's two moments; fresh memory would be faulted in on every epoch."""
        return self.flat.new_empty(2, len(self.flat))

    def _buffers(self) -> Iterator[tuple[Tensor, Tensor]]:
        # Copied, not aliased: some are integers, and a module may replace its own.
        views = self.flat.split(self._sizes)[len(self._parameters) :]
        return zip(self.module.buffers(), views, strict=True)

    def load(self, weights: Floats, learning: bool) -> "FlatModule":
        self.flat.copy_(torch.from_numpy(weights))
        for buffer, view in self._buffers():
            buffer.copy_(view.view(buffer.shape))
        for parameter in self.trained:
            parameter.requires_grad_(learning)
        self.module.train(learning)
        return self

    def store(self, weights: Floats) -> None:
        for buffer, view in self._buffers():
            view.copy_(buffer.detach().reshape(-1))
        torch.from_numpy(weights).copy_(self.flat)

    def like_trained(self, flat: Tensor) -> list[Tensor]:
        """Views of another flat tensor, one for each trained parameter."""
        parts = zip(flat.split(self._sizes), self._parameters, self._trainable, strict=False)
        return [view.view(parameter.shape) for view, parameter, trainable in parts if trainable]
