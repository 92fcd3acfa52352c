"""The built-in networks as lists of `torch.nn` layers, to build them or to write them out."""

import math
from itertools import pairwise
from typing import Any

from hpc_coevo.arrays import ceil_div
from hpc_coevo.config.autoencoders import BuiltInModel, LinearPathModel
from hpc_coevo.errors import UserError
from hpc_coevo.nets.dense import DenseAutoencoder, Stack
from hpc_coevo.nets.interface import ROLES, Role

Layer = tuple[str, tuple[Any, ...]]  # a class in torch.nn, and its arguments
LINEAR_PATH = "WithLinearPath"  # the one class of our own, whose arguments are layers
TORCH_NAMES = {
    "relu": "ReLU",
    "leaky-relu": "LeakyReLU",
    "elu": "ELU",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "silu": "SiLU",
}
_MOST_COLOURS = 4  # red, green, blue and alpha
_HALVING = (3, 2, 1)  # the kernel size, stride and padding that halve an image


def dense_model(model: BuiltInModel, shape: tuple[int, ...]) -> DenseAutoencoder:
    """The built-in dense networks for rows of that shape."""
    output = "identity" if model.output == "linear" else "sigmoid"
    if isinstance(model, LinearPathModel) and model.rectified:
        output = "relu"
    return DenseAutoencoder.mirrored(
        math.prod(shape),
        model.hidden,
        model.latent,
        model.activation,
        variational=model.kind == "vae",
        output=output,
        linear_path=isinstance(model, LinearPathModel),
    )


def dense_layers(stack: Stack) -> list[Layer]:
    """The blueprint of a stack."""
    layers: list[Layer] = []
    for widths, activation in zip(pairwise(stack.widths), stack.activations, strict=True):
        layers.append(("Linear", widths))
        if activation != "identity":
            layers.append((TORCH_NAMES[activation], ()))
    if not stack.linear_path:
        return layers
    last_activation = [] if stack.activations[-1] == "identity" else [layers.pop()]
    return [(LINEAR_PATH, (("Linear", stack.shapes[0]), *layers)), *last_activation]


def _convolutional(model: BuiltInModel, shape: tuple[int, ...]) -> dict[Role, list[Layer]]:
    """3x3 convolutions that each halve the image, and their mirror."""
    channels_come_last = len(shape) == 3 and shape[2] <= _MOST_COLOURS < shape[0]
    if len(shape) not in (2, 3) or channels_come_last:
        raise UserError(
            "the convolutional model needs rows of shape (height, width) or (channels, height, "
            f"width), not {shape}; data.shape gives flat rows a shape"
        )
    channels, height, width = (1, *shape)[-3:]
    activation: Layer = TORCH_NAMES[model.activation], ()
    encoder: list[Layer] = [("Flatten", ()), ("Unflatten", (1, (channels, height, width)))]
    decoder: list[Layer] = [("Flatten", ()), ("Unflatten", (1, shape))]
    if model.output != "linear":
        decoder.append(("Sigmoid", ()))
    for inputs, outputs in pairwise([channels, *model.hidden]):
        encoder += [("Conv2d", (inputs, outputs, *_HALVING)), activation]
        # Doubling gives an odd side, so an even one needs a row or column more.
        output_padding = 1 - height % 2, 1 - width % 2
        doubling = "ConvTranspose2d", (outputs, inputs, *_HALVING, output_padding)
        decoder = [activation, doubling, *decoder]
        channels, height, width = outputs, ceil_div(height, 2), ceil_div(width, 2)
    features = channels * height * width
    head = model.latent * (2 if model.kind == "vae" else 1)
    encoder += [("Flatten", ()), ("Linear", (features, head))]
    decoder = [
        ("Linear", (model.latent, features)),
        ("Unflatten", (1, (channels, height, width))),
        *decoder,
    ]
    return {"encoder": encoder, "decoder": decoder}


def blueprint(model: BuiltInModel, shape: tuple[int, ...]) -> dict[Role, list[Layer]]:
    """Each role's layers. Dense ones take flat rows; convolutional ones, rows of that shape."""
    if model.architecture == "convolutional":
        return _convolutional(model, shape)
    return {role: dense_layers(dense_model(model, shape).stack(role)) for role in ROLES}
