"""Any `torch.nn.Module` on one flat buffer: its parameters, then its buffers."""

import functools
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from hpc_coevo.arrays import Floats
from hpc_coevo.nets.onednn import reroute_linear_layers

# For each entry of a state dict: its name, its offset in the flat buffer, its shape and its type.
Layout = list[tuple[str, int, list[int], str]]


def tensors_of(module: nn.Module) -> list[Tensor]:
    """The module's parameters and buffers, in the order of its flat buffer."""
    return [*module.parameters(), *module.buffers()]


def flattened(module: nn.Module) -> Floats:
    """A new flat buffer with the module's present values."""
    parts = [tensor.detach().reshape(-1).float().cpu() for tensor in tensors_of(module)]
    return np.asarray(torch.cat([torch.empty(0), *parts]).numpy())


def layout_of(module: nn.Module) -> Layout:
    """Where the entries of the module's state dict lie in its flat buffer."""
    offsets, offset = {}, 0
    for tensor in tensors_of(module):
        offsets[id(tensor)] = offset
        offset += tensor.numel()
    return [
        (name, offsets[id(tensor)], list(tensor.shape), str(tensor.dtype).removeprefix("torch."))
        for name, tensor in module.state_dict(keep_vars=True).items()
        if id(tensor) in offsets
    ]


def state_dict_of(flat: Floats, layout: Layout) -> dict[str, Tensor]:
    """The state dict that a flat buffer holds."""
    state = {}
    for name, offset, shape, dtype in layout:
        values = flat[offset : offset + math.prod(shape)].reshape(shape)
        state[name] = torch.tensor(values).to(getattr(torch, dtype))
    return state


class FlatModule:
    """A module whose parameters are views of one flat tensor, so that one copy loads a network.

    Attributes:
        flat: the tensor, on the module's device.
        trained: the parameters that the user has not frozen.
    """

    def __init__(self, module: nn.Module, device: torch.device) -> None:
        self.module = module.to(device)
        self.flat = torch.from_numpy(flattened(module)).to(device)
        self._sizes = [tensor.numel() for tensor in tensors_of(module)]
        self._parameters = list(module.parameters())
        self._is_trained = [parameter.requires_grad for parameter in self._parameters]
        self._views = self._like_parameters(self.flat)
        self.trained = [parameter for parameter in self._parameters if parameter.requires_grad]
        self.has_batch_norm = any("BatchNorm" in type(part).__name__ for part in module.modules())
        self.reattach()
        reroute_linear_layers(module)

    @functools.cached_property
    def room_for_moments(self) -> Tensor:
        """Shaped (2, size). It is kept because fresh memory would be faulted in on every epoch."""
        return self.flat.new_empty(2, len(self.flat))

    def _like_parameters(self, flat: Tensor) -> list[Tensor]:
        parts = zip(flat.split(self._sizes), self._parameters, strict=False)
        return [part.view(parameter.shape) for part, parameter in parts]

    def like_trained(self, flat: Tensor) -> list[Tensor]:
        """Views of another flat tensor, one for each trained parameter."""
        views = zip(self._like_parameters(flat), self._is_trained, strict=True)
        return [view for view, is_trained in views if is_trained]

    def reattach(self) -> None:
        """Move parameters back into `flat` if the user's code has assigned to their `data`."""
        for parameter, view in zip(self._parameters, self._views, strict=True):
            if parameter.data_ptr() != view.data_ptr():
                parameter.data = view.copy_(parameter.data)

    def _buffers(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Each buffer with its part of `flat`."""
        # Buffers are copied and not views: some hold integers, and a module may replace its own.
        parts = self.flat.split(self._sizes)[len(self._parameters) :]
        return zip(self.module.buffers(), parts, strict=True)

    def load(self, weights: Floats, learning: bool) -> "FlatModule":
        """Take on a network. Only one that is `learning` gets gradients and training mode."""
        self.reattach()
        self.flat.copy_(torch.from_numpy(weights))
        for buffer, part in self._buffers():
            buffer.copy_(part.view(buffer.shape))
        for parameter in self.trained:
            parameter.requires_grad_(learning)
        self.module.train(learning)
        return self

    def store(self, weights: Floats) -> None:
        """Write the present values into `weights`."""
        for buffer, part in self._buffers():
            part.copy_(buffer.detach().reshape(-1))
        torch.from_numpy(weights).copy_(self.flat)
