"""Choosing the engine for a model. torch is imported only when the model needs it."""

import functools
import json
import math
from typing import TYPE_CHECKING

from hpc_coevo.arrays import Floats
from hpc_coevo.config.autoencoders import BuiltInModel, Model, Training, UserModel
from hpc_coevo.errors import UserError, require_memory
from hpc_coevo.nets.blueprints import blueprint, dense_model
from hpc_coevo.nets.compiled import CompiledEngine
from hpc_coevo.nets.dense import DenseAutoencoder
from hpc_coevo.nets.interface import ROLES, Engine

if TYPE_CHECKING:
    from hpc_coevo.nets.autograd import AutogradEngine

_COPIES = 16  # of a network that a cell and its engine hold, roughly


def _device(name: str, node_rank: int) -> str:
    import torch

    if name == "cpu":
        return name
    if not torch.cuda.is_available():
        raise UserError('training.device is "cuda", but PyTorch finds no GPU on this machine')
    torch.cuda.set_device(node_rank % torch.cuda.device_count())
    torch.backends.cudnn.deterministic = True
    return f"cuda:{torch.cuda.current_device()}"


def _autograd(model: Model, data: Floats, shape: tuple[int, ...], device: str) -> "AutogradEngine":
    from hpc_coevo.nets.autograd import AutogradEngine
    from hpc_coevo.nets.modules import Factory, sequential, users_factory

    factories: list[Factory]
    if isinstance(model, UserModel):
        factories = [users_factory(c.load_object(), c.text) for c in (model.encoder, model.decoder)]
    else:
        assert isinstance(model, BuiltInModel)
        factories = [
            functools.partial(sequential, part) for part in blueprint(model, shape).values()
        ]
        shape = shape if model.architecture == "convolutional" else (math.prod(shape),)
    by_role = dict(zip(ROLES, factories, strict=True))
    return AutogradEngine(by_role, data, shape, model.kind == "vae", device)


def _as_dense(engine: "AutogradEngine", width: int, variational: bool) -> DenseAutoencoder | None:
    from hpc_coevo.nets.tracing import dense_stack

    encoder = dense_stack(engine.examples["encoder"], width)
    if encoder is None or engine.code_shape != (encoder.widths[-1] // (1 + variational),):
        return None
    decoder = dense_stack(engine.examples["decoder"], engine.code_shape[0])
    if decoder is None or decoder.widths[-1] != width:
        return None
    ends_plainly = decoder.activations[-1] in ("identity", "sigmoid")
    return DenseAutoencoder(encoder, decoder) if ends_plainly else None


def build_engine(
    model: Model, training: Training, data: Floats, shape: tuple[int, ...], node_rank: int = 0
) -> tuple[Engine, str]:
    """The engine and, for the user's modules, JSON that maps flat buffers to state dicts."""
    may_compile = training.engine != "autograd" and training.device == "cpu"
    if isinstance(model, BuiltInModel) and model.architecture == "dense":
        dense = dense_model(model, shape)
        require_memory(4 * _COPIES * (dense.encoder.size + dense.decoder.size), "the networks")
        if may_compile:
            return CompiledEngine(dense, data), ""
    from hpc_coevo.nets.modules import layout_of

    engine = _autograd(model, data, shape, _device(training.device, node_rank))
    layout = json.dumps({role: layout_of(engine.examples[role]) for role in ROLES})
    if may_compile and (stacks := _as_dense(engine, data.shape[1], model.kind == "vae")):
        return CompiledEngine(stacks, data, engine.initial), layout
    if training.engine == "compiled":
        raise UserError('training.engine = "compiled" needs plain dense networks on the CPU')
    return engine, layout if isinstance(model, UserModel) else ""
