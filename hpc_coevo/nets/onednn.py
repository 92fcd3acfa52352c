"""Large linear layers on oneDNN where no gradient is needed. On AMD CPUs it beats torch's MKL."""

import functools

import torch
from torch import Tensor, nn

_LEAST_WEIGHTS, _LEAST_ROWS = 2**15, 16  # below these, setting up costs more than it saves


def _forward(layer: nn.Linear, input: Tensor) -> Tensor:  # torch's name, for calls by keyword
    plain = input.dtype == torch.float32 and input.layout == torch.strided and input.dim() == 2
    exact = plain and not torch.is_autocast_enabled("cpu")
    if torch.is_grad_enabled() or not exact or len(input) < _LEAST_ROWS:
        return nn.Linear.forward(layer, input)
    output: Tensor = torch.ops.mkldnn._linear_pointwise(
        input, layer.weight, layer.bias, "none", [], ""
    )
    return output


def reroute_linear_layers(module: nn.Module) -> None:
    if not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return
    for layer in module.modules():
        if type(layer) is not nn.Linear or "forward" in vars(layer):
            continue
        if layer.weight.is_cpu and layer.weight.numel() >= _LEAST_WEIGHTS:
            layer.forward = functools.partial(_forward, layer)  # type: ignore[method-assign]
