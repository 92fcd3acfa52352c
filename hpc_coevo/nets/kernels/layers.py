"""Forward and backward passes of one chunk through a stack of any depth."""

from typing import Any, NamedTuple

import numpy as np

from hpc_coevo.arrays import Array, Floats
from hpc_coevo.jit.compiler import helper, inline, macro
from hpc_coevo.jit.simd import STRIP, view
from hpc_coevo.nets.kernels.products import Step, accumulate, descend, multiply, multiply_back
from hpc_coevo.nets.kernels.rows import activate, activate_back

CHUNK = 24  # rows; a multiple of the products' tile of 6

LAYER = np.dtype(
    [
        ("inputs", np.int64),
        ("outputs", np.int64),
        ("activation", np.int64),  # a place in ACTIVATIONS
        ("weights", np.int64),  # where its panels start in a packed network
        ("source", np.int64),  # where the chunk of its inputs starts in a `Net`'s memory
        ("target", np.int64),  # and that of its outputs
    ]
)


class Net(NamedTuple):
    """A stack's layers and the memory in which a chunk passes through them."""

    layers: Array  # of LAYER
    values: Floats
    deltas: Floats


def padded(width: int) -> int:
    """The length of a row of `width` values in a chunk."""
    strips = (width + STRIP - 1) // STRIP + 1  # one to spare, for the 1 that meets the bias
    return (strips | 1) * STRIP  # an odd number, to spread the rows over the sets of the cache


_padded = inline(padded)


@macro
def chunk_of(memory: Floats, start: int, width: int) -> Any:
    """The chunk that starts there in a net's values or deltas."""
    return view(memory, start, (CHUNK, _padded(width)))


@macro
def panels_of(packed: Floats, layer: Any) -> Any:
    """A layer's part of a packed network, shaped (panels, inputs + 1, STRIP)."""
    shape = ((layer.outputs + STRIP - 1) // STRIP, layer.inputs + 1, STRIP)
    return view(packed, layer.weights, shape)


@macro
def entrance(net: Net, memory: Floats) -> Any:
    """The chunk of the first layer's inputs, in the net's values or deltas."""
    return chunk_of(memory, net.layers[0].source, net.layers[0].inputs)


@macro
def exit_of(net: Net, memory: Floats) -> Any:
    """The chunk of the last layer's outputs, in the net's values or deltas."""
    return chunk_of(memory, net.layers[-1].target, net.layers[-1].outputs)


@helper
def forward(net: Net, packed: Floats, rows: int) -> None:
    """Pass the first `rows` rows at the entrance through all layers."""
    for layer in net.layers:
        inputs = chunk_of(net.values, layer.source, layer.inputs)
        outputs = chunk_of(net.values, layer.target, layer.outputs)
        multiply(inputs, rows, layer.inputs + 1, panels_of(packed, layer), outputs)
        activate(outputs, rows, layer.outputs, layer.activation)


@helper
def backward(net: Net, packed: Floats, rows: int, last: Floats, to_input: bool) -> None:
    """Fill in each layer's deltas from the `last` ones, and if asked the input's too."""
    deltas = last
    for number in range(len(net.layers) - 1, -1 if to_input else 0, -1):
        layer = net.layers[number]
        earlier = chunk_of(net.deltas, layer.source, layer.inputs)
        multiply_back(deltas, rows, panels_of(packed, layer), earlier)
        if number > 0:
            inputs = chunk_of(net.values, layer.source, layer.inputs)
            activation = net.layers[number - 1].activation
            activate_back(inputs, earlier, rows, layer.inputs, activation)
        deltas = earlier


@helper
def learn(
    net: Net, state: Floats, rows: int, last: Floats, step: Step, opens: bool, closes: bool
) -> None:
    """Add a chunk to its batch's gradient, and take the step if the chunk `closes` the batch.

    `last` holds the last layer's deltas, and `opens` says that the chunk is its batch's first.
    The rows of `state` are the packed weights, Adam's two moments and the gradient so far.
    """
    for number in range(len(net.layers)):
        layer = net.layers[number]
        inputs = chunk_of(net.values, layer.source, layer.inputs)
        deltas = chunk_of(net.deltas, layer.target, layer.outputs)
        if number == len(net.layers) - 1:
            deltas = last
        gradient = panels_of(state[3], layer)
        if closes:
            weights = panels_of(state[0], layer)
            first, second = panels_of(state[1], layer), panels_of(state[2], layer)
            descend(inputs, deltas, rows, (weights, first, second, gradient), step, not opens)
        else:
            accumulate(inputs, deltas, rows, gradient)
