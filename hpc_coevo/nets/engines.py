"""Choosing the engine for a model. torch is imported only when the model needs it."""

import functools
import json
import math
from typing import TYPE_CHECKING

from hpc_coevo.arrays import Floats, Indices
from hpc_coevo.config.autoencoders import BuiltInModel, Model, Training, UserModel
from hpc_coevo.errors import UserError, require_memory
from hpc_coevo.nets.blueprints import blueprint, dense_model
from hpc_coevo.nets.compiled import CompiledEngine
from hpc_coevo.nets.dense import DenseAutoencoder
from hpc_coevo.nets.interface import ROLES, Engine, Role
from hpc_coevo.randomness import seeded_global_generators

if TYPE_CHECKING:
    from hpc_coevo.nets.autograd import AutogradEngine

_BYTES_PER_WEIGHT = 4 * 16  # a cell and its engine hold roughly 16 float32 copies of a network
_CANNOT_COMPILE = (
    'training.engine = "compiled" needs plain dense networks on the CPU, without hooks, '
    "frozen layers or state"
)


def build_engine(
    model: Model,
    training: Training,
    data: Floats,
    shape: tuple[int, ...],
    node_rank: int = 0,
    will_train: bool = True,
    used_columns: Indices | None = None,
) -> tuple[Engine, str]:
    """The fastest engine that the model and the settings allow.

    Args:
        data: the rows, shaped (rows, columns).
        shape: of one row, as the user's data has it.
        node_rank: this process's place on its node, which picks its GPU.
        will_train: whether to refuse networks that could not be exported as they were scored.
        used_columns: which values of a flattened row `data` holds, if not all.

    Returns:
        The engine and, for the user's own networks, each role's `Layout` as JSON, or else "".
    """
    may_compile = training.engine != "autograd" and training.device == "cpu"
    if isinstance(model, BuiltInModel) and model.architecture == "dense":
        if used_columns is not None:  # a dense network simply has fewer inputs
            shape, used_columns = (len(used_columns),), None
        dense = dense_model(model, shape)
        size = dense.encoder.size + dense.decoder.size
        require_memory(_BYTES_PER_WEIGHT * size, "the networks")
        if may_compile:
            return CompiledEngine(dense, data), ""
    device = _device(training.device, node_rank)
    if isinstance(model, BuiltInModel):
        engine, layout = _built_in_engine(model, data, shape, used_columns, device), ""
    else:
        assert isinstance(model, UserModel)
        engine, layout = _users_engine(model, data, shape, used_columns, device, will_train)
        may_compile = may_compile and used_columns is None
        if may_compile and (traced := _as_dense(engine, model.kind == "vae")):
            return CompiledEngine(traced, data, engine.initial), layout
    if training.engine == "compiled":
        raise UserError(_CANNOT_COMPILE)
    return engine, layout


def _device(name: str, node_rank: int) -> str:
    import torch

    if name == "cpu":
        return name
    if not torch.cuda.is_available():
        raise UserError('training.device is "cuda", but PyTorch finds no GPU on this machine')
    torch.cuda.set_device(node_rank % torch.cuda.device_count())
    torch.backends.cudnn.deterministic = True
    return f"cuda:{torch.cuda.current_device()}"


def _built_in_engine(
    model: BuiltInModel,
    data: Floats,
    shape: tuple[int, ...],
    used_columns: Indices | None,
    device: str,
) -> "AutogradEngine":
    from hpc_coevo.nets.autograd import AutogradEngine
    from hpc_coevo.nets.factories import sequential
    from hpc_coevo.nets.scattering import for_used_columns

    layers = blueprint(model, shape)
    factories = {role: functools.partial(sequential, layers[role]) for role in ROLES}
    if model.architecture == "dense":
        shape = (math.prod(shape),)
    adapted, row_shape = for_used_columns(factories, shape, used_columns)
    return AutogradEngine(adapted, data, row_shape, model.kind == "vae", device)


def _users_engine(
    model: UserModel,
    data: Floats,
    shape: tuple[int, ...],
    used_columns: Indices | None,
    device: str,
    will_train: bool,
) -> tuple["AutogradEngine", str]:
    from torch import nn

    from hpc_coevo.nets.autograd import AutogradEngine
    from hpc_coevo.nets.exportable import require_constant_attributes, require_exportable
    from hpc_coevo.nets.factories import users_module
    from hpc_coevo.nets.modules import layout_of
    from hpc_coevo.nets.scattering import for_used_columns

    given = dict(zip(ROLES, (model.encoder, model.decoder), strict=True))
    with seeded_global_generators(0):  # importing the user's file may draw numbers
        sources = {role: given[role].load_object() for role in ROLES}
    factories = {
        role: functools.partial(users_module, sources[role], given[role].text) for role in ROLES
    }
    adapted, row_shape = for_used_columns(factories, shape, used_columns)
    engine = AutogradEngine(adapted, data, row_shape, model.kind == "vae", device)
    if will_train:
        input_shapes: dict[Role, tuple[int, ...]] = engine.input_shapes | {"encoder": shape}
        for role in ROLES:
            require_exportable(role, factories[role], input_shapes[role])
            if isinstance(sources[role], nn.Module):
                require_constant_attributes(role, sources[role])
    return engine, json.dumps({role: layout_of(engine.examples[role]) for role in ROLES})


def _as_dense(engine: "AutogradEngine", variational: bool) -> DenseAutoencoder | None:
    """The user's networks as dense stacks, if the compiled engine would train them the same."""
    from hpc_coevo.nets.tracing import dense_stack

    shapes = engine.input_shapes
    encoder, decoder = (dense_stack(engine.examples[role], shapes[role]) for role in ROLES)
    if encoder is None or decoder is None:
        return None
    latent = encoder.widths[-1] // 2 if variational else encoder.widths[-1]
    if shapes["decoder"] != (latent,) or decoder.widths[-1] != encoder.widths[0]:
        return None
    if decoder.activations[-1] not in ("identity", "sigmoid"):
        return None
    return DenseAutoencoder(encoder, decoder)
