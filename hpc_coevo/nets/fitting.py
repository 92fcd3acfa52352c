"""Checking, before any training, that an encoder and a decoder fit the data and each other."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from hpc_coevo.errors import UserError
from hpc_coevo.nets.interface import Role

# How the names of those steps of a backward pass begin that leave the values as they are.
_VALUE_KEEPING_STEPS = (
    "View",
    "Reshape",
    "Squeeze",
    "Unsqueeze",
    "UnsafeView",
    "Permute",
    "Clone",
    "Slice",
    "IndexSelect",
    "BackwardHookFunction",
)


def split_head(output: Any, variational: bool) -> tuple[Tensor, Tensor | None]:
    """An encoder's output as codes and, if it is variational, log-variances."""
    if not variational:
        return output, None
    means, log_variances = output.chunk(2, 1) if isinstance(output, Tensor) else output
    return means, log_variances


def _call(role: Role, module: nn.Module, inputs: Tensor) -> Any:
    try:
        return module.eval()(inputs)
    except Exception as error:
        what = "rows" if role == "encoder" else "the encoder's codes"
        cause = str(error).splitlines()[0] if str(error) else repr(error)
        shape = tuple(inputs.shape[1:])
        raise UserError(f"the {role} cannot take {what} of shape {shape}: {cause}") from None


def _has_two_halves(head: Any) -> bool:
    if isinstance(head, Tensor):
        return head.ndim > 1 and head.shape[1] % 2 == 0
    return isinstance(head, tuple | list) and len(head) == 2 and head[0].shape == head[1].shape


def _is_sigmoid(output: Tensor) -> bool:
    step: Any = output.grad_fn
    while step is not None and step.name().startswith(_VALUE_KEEPING_STEPS):
        step = step.next_functions[0][0]
    return step is not None and bool(step.name().startswith("SigmoidBackward"))


@torch.enable_grad()
def check_fit(
    modules: Mapping[Role, nn.Module], rows: Tensor, variational: bool
) -> tuple[bool, tuple[int, ...]]:
    """Pass a few rows through both modules, and raise a `UserError` where they do not fit.

    Returns:
        Whether the decoder ends in a sigmoid, and the shape of a row's code.
    """
    head = _call("encoder", modules["encoder"], rows.clone())
    if variational and not _has_two_halves(head):
        raise UserError("a vae's encoder must return means and log-variances of one shape")
    if not variational and not isinstance(head, Tensor):
        raise UserError('the encoder must return a tensor; for a pair, set model.kind = "vae"')
    codes = split_head(head, variational)[0].detach()
    output = _call("decoder", modules["decoder"], codes.requires_grad_().clone())
    if not isinstance(output, Tensor):
        raise UserError(f"the decoder must return a tensor, not a {type(output).__name__}")
    if output.squeeze().shape not in (rows.squeeze().shape, rows.flatten(1).squeeze().shape):
        found, wanted = tuple(output.shape[1:]), tuple(rows.shape[1:])
        raise UserError(f"the decoder gives rows of shape {found}, and the data's are {wanted}")
    return _is_sigmoid(output), tuple(codes.shape[1:])
