"""Recognising a user's module as a plain dense stack, which the compiled engine can train."""

from torch import fx, nn

from hpc_coevo.nets.blueprints import TORCH_NAMES
from hpc_coevo.nets.dense import LEAKY_SLOPE, Stack
from hpc_coevo.nets.modules import tensors_of

_ACTIVATIONS = {name: name for name in ("relu", "sigmoid", "tanh")} | {
    torch_name: name for name, torch_name in TORCH_NAMES.items()
}
_RESHAPES = {"Flatten", "Unflatten", "Identity", "flatten", "unflatten", "view", "reshape"}


def _is_size(node: fx.Node) -> bool:
    """x.size(0), x.shape and x.shape[0], which only feed a reshape."""
    name = getattr(node.target, "__name__", node.target)
    if name == "getitem":
        return _is_size(node.all_input_nodes[0])
    return name == "size" or (name == "getattr" and node.args[1] == "shape")


def _operations(module: nn.Module) -> list[tuple[str, nn.Module | None]] | None:
    """What the module does, in order, if each step takes only the one before."""
    try:
        traced = fx.symbolic_trace(nn.Sequential(module))
    except Exception:  # control flow that depends on the data, for one
        return None
    first, *nodes, last = (node for node in traced.graph.nodes if not _is_size(node))
    steps: list[tuple[str, nn.Module | None]] = []
    for before, node in zip([first, *nodes], nodes, strict=False):
        if [source for source in node.all_input_nodes if not _is_size(source)] != [before]:
            return None
        layer = traced.get_submodule(node.target) if node.op == "call_module" else None
        name = getattr(node.target, "__name__", node.target)
        steps.append((name if layer is None else type(layer).__name__, layer))
    return steps if nodes and last.args == (nodes[-1],) else None


def dense_stack(module: nn.Module, inputs: int) -> Stack | None:
    hooked = any(part._forward_hooks or part._forward_pre_hooks for part in module.modules())
    steps = _operations(module.train())
    if hooked or not steps or steps != _operations(module.eval()):
        return None
    widths, activations, tensors = [inputs], [], []
    for name, layer in steps:
        usual = getattr(layer, "negative_slope", LEAKY_SLOPE) == LEAKY_SLOPE
        usual &= getattr(layer, "alpha", 1) == 1
        if type(layer) is nn.Linear and layer.in_features == widths[-1]:
            widths.append(layer.out_features)
            activations.append("identity")
            tensors += [layer.weight, layer.bias]
        elif name in _ACTIVATIONS and usual and activations[-1:] == ["identity"]:
            activations[-1] = _ACTIVATIONS[name]
        elif name not in _RESHAPES:
            return None
    same_order = list(map(id, tensors)) == list(map(id, tensors_of(module)))
    if not tensors or not same_order or not all(tensor.requires_grad for tensor in tensors):
        return None
    return Stack(tuple(widths), tuple(activations))
