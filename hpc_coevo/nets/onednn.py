"""Large linear layers on oneDNN where no gradient is needed. On AMD CPUs it beats torch's MKL."""

import functools

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

# Below either of these, setting oneDNN up costs more than it saves.
_LEAST_WEIGHTS = 2**15
_LEAST_ROWS = 16


def _is_plain_product(layer: nn.Linear, rows: Tensor) -> bool:
    """oneDNN would ignore derivatives and mixed precision."""
    return (
        not torch.is_grad_enabled()
        and not torch.is_autocast_enabled("cpu")
        and (rows.dtype, rows.layout) == (torch.float32, torch.strided)
        and rows.shape[1:] == (layer.in_features,)
        and forward_ad.unpack_dual(rows).tangent is None
        and all(p is None or type(p) is nn.Parameter for p in (layer.weight, layer.bias))
    )


def _forward(layer: nn.Linear, input: Tensor) -> Tensor:  # torch's name, for calls by keyword
    if not _is_plain_product(layer, input) or len(input) < _LEAST_ROWS:
        return nn.Linear.forward(layer, input)
    output: Tensor = torch.ops.mkldnn._linear_pointwise(
        input, layer.weight, layer.bias, "none", [], ""
    )
    return output


def reroute_linear_layers(module: nn.Module) -> None:
    """Give the module's large `Linear` layers a `forward` that uses oneDNN when it can."""
    if not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return
    for layer in module.modules():
        if type(layer) is not nn.Linear or "forward" in vars(layer):
            continue
        if layer.weight.is_cpu and layer.weight.numel() >= _LEAST_WEIGHTS:
            layer.forward = functools.partial(_forward, layer)  # type: ignore[method-assign]
