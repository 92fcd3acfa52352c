"""Refusing, before any training, a network whose output its state dict does not determine.

Only parameters and buffers travel between cells, into checkpoints and into the export. A network
that keeps anything else that matters would be scored as one model and exported as another.
"""

from typing import Any

import torch
from torch import Tensor, nn

from hpc_coevo.errors import UserError
from hpc_coevo.nets.factories import Factory
from hpc_coevo.nets.inspection import differing, digests, outer_variables, plain_attributes
from hpc_coevo.nets.interface import Role
from hpc_coevo.nets.modules import flattened, layout_of, state_dict_of
from hpc_coevo.randomness import seeded_global_generators

_PROBE_ROWS = 8
_PROBE_CALLS = 3  # in training mode, to let the module gather whatever state it gathers
_NUDGE = 0.05  # of each weight, since a layer that starts at zero would hide what feeds it
_LONG_RUN = 10**6  # calls, to which counters are wound forward
_BUILDS = 3  # to compare with; two builds may well agree on a small random choice
_TOLERANCE = 1e-4  # relative; buffers of float64 are rounded to float32 on their way


def require_exportable(role: Role, factory: Factory, input_shape: tuple[int, ...]) -> None:
    """Raise a `UserError` unless a used module's export makes a fresh one behave the same."""
    with seeded_global_generators(0):
        module = factory()
        rows = torch.rand(_PROBE_ROWS, *input_shape)
        _imitate_training(module, input_shape)
    for seed in range(1, _BUILDS + 1):
        with seeded_global_generators(seed):
            fresh = factory()
        exported = state_dict_of(flattened(module), layout_of(module))
        try:
            fresh.load_state_dict(exported)
        except RuntimeError as error:
            cause = " ".join(str(error).split())
            raise UserError(
                f"a new {role} cannot load a trained one's parameters and buffers: {cause}"
            ) from None
        before = _state(fresh)
        suspects = differing(_state(module), before)
        if not _same_outputs(module, fresh, rows):
            raise _refusal(role, suspects or differing(before, _state(fresh)))


def require_constant_attributes(role: Role, instance: nn.Module) -> None:
    """The same for a module that was passed itself, whose copies all share its random tensors.

    They are found where the class of the layer that holds them can be called without arguments.
    """
    for layer in instance.modules():
        if type(layer).__module__.startswith("torch."):
            continue
        try:
            states = [_unsaved_state_of_new(type(layer), seed) for seed in (0, 1)]
        except Exception:  # the class needs arguments
            continue
        if random_attributes := differing(*states):
            raise _refusal(role, random_attributes)


def _unsaved_state_of_new(kind: type[nn.Module], seed: int) -> dict[str, bytes]:
    with seeded_global_generators(seed):
        module = kind()
    for parameter in module.parameters():  # an attribute may merely refer to a parameter
        nn.init.zeros_(parameter)
    saved = module.state_dict().keys()
    state = digests(plain_attributes(module) | dict(module.named_buffers()))
    return {name: digest for name, digest in state.items() if name not in saved}


def _state(module: nn.Module) -> dict[str, bytes]:
    buffers = dict(module.named_buffers())
    return digests(outer_variables(module) | plain_attributes(module) | buffers)


def _imitate_training(module: nn.Module, input_shape: tuple[int, ...]) -> None:
    """Leave the module as a long run might: called often, and with other weights."""
    before = plain_attributes(module)
    for _ in range(_PROBE_CALLS):
        with torch.enable_grad():
            module.train()(torch.rand(_PROBE_ROWS, *input_shape))
        for parameter in module.parameters():
            parameter.data += _NUDGE * torch.randn_like(parameter)
    for name, value in plain_attributes(module).items():
        if type(value) is int and type(before.get(name)) is int and value != before[name]:
            path, _, attribute = name.rpartition(".")
            setattr(module.get_submodule(path), attribute, value + _LONG_RUN)


def _output(module: nn.Module, rows: Tensor, training: bool) -> Tensor:
    with (
        seeded_global_generators(0),
        torch.no_grad(),
    ):  # a module may draw from the global generators
        output: Any = module.train(training)(rows.clone())
    return output if isinstance(output, Tensor) else torch.cat(list(output))


def _same_outputs(one: nn.Module, other: nn.Module, rows: Tensor) -> bool:
    for training in False, True:
        wanted, found = (_output(module, rows, training).nan_to_num() for module in (one, other))
        if (found - wanted).abs().max() > _TOLERANCE * wanted.abs().max():
            return False
    return True


def _refusal(role: Role, names: list[str]) -> UserError:
    culprit = ", ".join(names) or "something like an unseeded generator"
    return UserError(
        f"the {role} depends on {culprit}, which its state dict does not hold, so the export "
        "would not be the model that was scored. Keep tensors and counters in persistent, real "
        "buffers (register_buffer) and layers in an nn.ModuleList, and draw noise with torch.randn"
    )
