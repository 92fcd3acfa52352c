"""Recognising a user's module as a plain dense stack, which the compiled engine can train.

The compiled engine never calls the module, so a module is taken only if nothing would be lost:
it has no hooks, its trace is a chain of known layers, calling it changes nothing, and its outputs
and gradients are those of that chain. Every other module is left to autograd.
"""

import random
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

from hpc_coevo.nets.blueprints import TORCH_NAMES, dense_layers
from hpc_coevo.nets.dense import LEAKY_SLOPE, Stack
from hpc_coevo.nets.factories import sequential
from hpc_coevo.nets.inspection import digests, has_hooks, outer_variables, plain_attributes
from hpc_coevo.nets.modules import tensors_of
from hpc_coevo.randomness import seeded_global_generators

# Our name for each activation, by the name of torch's function or class.
_ACTIVATIONS = {"relu": "relu", "sigmoid": "sigmoid", "tanh": "tanh"}
_ACTIVATIONS |= {torch_name: name for name, torch_name in TORCH_NAMES.items()}
_RESHAPES = {"Flatten", "Unflatten", "Identity", "flatten", "unflatten", "view", "reshape"}
_PROBE_ROWS = 33  # enough to wake every ReLU that can fire; odd, so no reshape pairs rows up
_HUGE_WEIGHT = 1e3  # beyond any bound that a module might clip its weights to
_TOLERANCE = 1e-5  # relative; both sides run the same torch operations

Operation = tuple[str, nn.Module | None]  # its name, and its layer unless it is a function


def dense_stack(module: nn.Module, input_shape: tuple[int, ...]) -> Stack | None:
    """The stack that computes and learns as `module` does on rows of that shape, if there is one.

    The module's weights are overwritten.
    """
    if has_hooks(module):
        return None
    try:
        with seeded_global_generators(0):
            stack = _traced_stack(module, int(np.prod(input_shape)))
            rows = torch.randn(_PROBE_ROWS, *input_shape)
            if stack is None or _has_side_effects(module, rows):
                return None
            return stack if _behaves_as(stack, module, rows) else None
    except Exception:  # tracing fails on control flow that depends on the data, for one
        return None


def _gradient_mode() -> tuple[bool, ...]:
    return (
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu"),
    )


class _StrictTracer(fx.Tracer):
    """Fails on an operation under `no_grad` or the like, which a graph would not show."""

    def __init__(self) -> None:
        super().__init__()
        self._mode = _gradient_mode()

    def create_node(self, *arguments: Any, **keywords: Any) -> fx.Node:
        if _gradient_mode() != self._mode:
            raise fx.proxy.TraceError("the module switches the gradient mode")
        return super().create_node(*arguments, **keywords)


def _name_of(node: fx.Node) -> str:
    return str(getattr(node.target, "__name__", node.target))


def _is_size(node: fx.Node) -> bool:
    """x.size(0), x.shape and x.shape[0], which only feed a reshape."""
    name = _name_of(node)
    if name == "getitem":
        return _is_size(node.all_input_nodes[0])
    return name == "size" or (name == "getattr" and node.args[1] == "shape")


def _chain(module: nn.Module, training: bool, gradients: bool) -> list[Operation] | None:
    """What the module does in that mode, in order, if each step takes only the one before."""
    root = nn.Sequential(module).train(training)  # a bare layer would be traced from inside
    with torch.set_grad_enabled(gradients):
        graph = _StrictTracer().trace(root)
    previous, *steps, output = (node for node in graph.nodes if not _is_size(node))
    operations: list[Operation] = []
    for node in steps:
        if [source for source in node.all_input_nodes if not _is_size(source)] != [previous]:
            return None
        if node.op == "call_module":
            layer = root.get_submodule(node.target)
            operations.append((type(layer).__name__, layer))
        else:
            operations.append((_name_of(node), None))
        previous = node
    return operations if output.args == (previous,) else None


def _has_default_settings(layer: nn.Module | None) -> bool:
    slope, alpha = getattr(layer, "negative_slope", LEAKY_SLOPE), getattr(layer, "alpha", 1)
    return bool(slope == LEAKY_SLOPE and alpha == 1)


def _traced_stack(module: nn.Module, inputs: int) -> Stack | None:
    # A network runs in three ways: as the learner, as its frozen partner, and to be scored.
    operations = _chain(module, training=True, gradients=True)
    as_partner = _chain(module, training=False, gradients=True)
    as_scored = _chain(module, training=False, gradients=False)
    if not operations or not operations == as_partner == as_scored:
        return None
    widths, tensors = [inputs], []
    activations: list[str] = []
    for name, layer in operations:
        follows_linear = activations[-1:] == ["identity"]
        if type(layer) is nn.Linear and layer.in_features == widths[-1]:
            widths.append(layer.out_features)
            activations.append("identity")
            tensors += [layer.weight, layer.bias]
        elif name in _ACTIVATIONS and follows_linear and _has_default_settings(layer):
            activations[-1] = _ACTIVATIONS[name]
        elif name not in _RESHAPES:
            return None
    same_order = list(map(id, tensors)) == list(map(id, tensors_of(module)))
    if not tensors or not same_order or not all(tensor.requires_grad for tensor in tensors):
        return None
    return Stack(tuple(widths), tuple(activations))


def _has_side_effects(module: nn.Module, rows: Tensor) -> bool:
    """Whether a call changes weights or variables, or draws numbers: the next might differ."""

    def everything() -> dict[str, bytes]:
        generators = random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state()
        variables = outer_variables(module) | plain_attributes(module)
        return digests(variables | {"<weights>": tensors_of(module), "<generators>": generators})

    for parameter in module.parameters():
        nn.init.normal_(parameter, std=_HUGE_WEIGHT)
    before = everything()
    for training in True, False:
        with torch.enable_grad():
            module.train(training)(rows.clone())
        if everything() != before:
            return True
    return has_hooks(module)


@torch.enable_grad()
def _behaves_as(stack: Stack, module: nn.Module, rows: Tensor) -> bool:
    """Whether the module gives the outputs and gradients of a plain chain of the same weights."""
    plain = sequential(dense_layers(stack))
    for parameter, source in zip(module.parameters(), plain.parameters(), strict=True):
        parameter.data.copy_(source.data)
    output_gradient = torch.randn(len(rows), stack.widths[-1])

    def observed(network: nn.Module, inputs: Tensor) -> list[Any]:
        inputs = inputs.clone().requires_grad_()
        output = network(inputs).reshape(len(rows), -1)
        output.backward(output_gradient)
        return [output.detach(), inputs.grad, *(weights.grad for weights in network.parameters())]

    pairs = zip(observed(module.train(), rows), observed(plain, rows.flatten(1)), strict=True)
    return all(
        found is not None
        and (found.flatten() - wanted.flatten()).norm() <= _TOLERANCE * wanted.norm()
        for found, wanted in pairs
    )
