"""Forward and backward passes of one chunk through a stack of any depth."""

from typing import Any, NamedTuple

import numpy as np

from hpc_coevo.arrays import Array, Floats
from hpc_coevo.jit.compiler import helper, inline, macro
from hpc_coevo.jit.simd import STRIP, view
from hpc_coevo.nets.kernels.products import Step, accumulate, descend, multiply, multiply_back
from hpc_coevo.nets.kernels.rows import SILU, activate, activate_back, activate_silu, add

CHUNK = 24  # rows; a multiple of the products' tile of 6

LAYER = np.dtype(
    [
        ("inputs", np.int64),
        ("outputs", np.int64),
        ("activation", np.int64),  # a place in ACTIVATIONS
        ("weights", np.int64),  # where its panels start in a packed network
        ("source", np.int64),  # where the chunk of its inputs starts in a `Net`'s memory
        ("target", np.int64),  # and that of its outputs
        # One more chunk: for SiLU's slopes, or for the deltas that a linear path sends back.
        # Other layers have `target` here.
        ("spare", np.int64),
        ("is_linear_path", np.int64),  # only the first layer can be
    ]
)


class Net(NamedTuple):
    """A stack's layers and the memory in which a chunk passes through them."""

    layers: Array  # of LAYER
    values: Floats
    deltas: Floats
    # True if it has SiLU or a linear path, and otherwise None: then numba compiles neither.
    extras: bool | None


def padded(width: int) -> int:
    """The length of a row of `width` values in a chunk."""
    strips = (width + STRIP - 1) // STRIP + 1  # one to spare, for the 1 that meets the bias
    return (strips | 1) * STRIP  # an odd number, to spread the rows over the sets of the cache


row_length = inline(padded)  # the same, for kernels to call


@macro
def chunk_of(memory: Floats, start: int, width: int) -> Any:
    """The chunk that starts there in a net's values or deltas."""
    return view(memory, start, (CHUNK, row_length(width)))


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


@inline
def _finish_with_extras(extras: bool | None, net: Net, number: int, rows: int) -> bool:
    """Add the linear path and apply SiLU, where they are due. Says whether it has applied SiLU."""
    if extras is None:
        return False
    layer, path = net.layers[number], net.layers[0]
    outputs = chunk_of(net.values, layer.target, layer.outputs)
    if path.is_linear_path and number == len(net.layers) - 1:
        add(chunk_of(net.values, path.target, path.outputs), outputs, rows, layer.outputs)
    if layer.activation != SILU:
        return False
    activate_silu(outputs, rows, layer.outputs, chunk_of(net.values, layer.spare, layer.outputs))
    return True


@helper
def forward(net: Net, packed: Floats, rows: int) -> None:
    """Pass the first `rows` rows at the entrance through all layers."""
    for number in range(len(net.layers)):
        layer = net.layers[number]
        inputs = chunk_of(net.values, layer.source, layer.inputs)
        outputs = chunk_of(net.values, layer.target, layer.outputs)
        multiply(inputs, rows, layer.inputs + 1, panels_of(packed, layer), outputs)
        if not _finish_with_extras(net.extras, net, number, rows):
            activate(outputs, rows, layer.outputs, layer.activation)


@inline
def _back_along_path(
    extras: bool | None, net: Net, packed: Floats, rows: int, last: Floats
) -> None:
    """Add to the input's deltas those that come through any linear path."""
    if extras is None:
        return
    path = net.layers[0]
    if path.is_linear_path:
        direct = chunk_of(net.deltas, path.spare, path.inputs)
        multiply_back(last, rows, panels_of(packed, path), direct)
        add(direct, entrance(net, net.deltas), rows, path.inputs)


@helper
def backward(net: Net, packed: Floats, rows: int, last: Floats, to_input: bool) -> None:
    """Fill in each layer's deltas from the `last` ones, and if asked the input's too."""
    deltas = last
    first = 1 if net.layers[0].is_linear_path else 0  # of the chain of layers
    for number in range(len(net.layers) - 1, first - 1 if to_input else first, -1):
        layer = net.layers[number]
        earlier = chunk_of(net.deltas, layer.source, layer.inputs)
        multiply_back(deltas, rows, panels_of(packed, layer), earlier)
        if number > first:
            before = net.layers[number - 1]
            outputs = chunk_of(net.values, before.spare, before.outputs)
            activate_back(outputs, earlier, rows, layer.inputs, before.activation)
        deltas = earlier
    if to_input:
        _back_along_path(net.extras, net, packed, rows, last)


@macro
def deltas_of(net: Net, number: int, last: Floats) -> Any:
    """A layer's deltas after `backward`. A linear path shares the `last` layer's."""
    layer = net.layers[number]
    if layer.is_linear_path or number == len(net.layers) - 1:
        return last
    return chunk_of(net.deltas, layer.target, layer.outputs)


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
        deltas = deltas_of(net, number, last)
        gradient = panels_of(state[3], layer)
        if closes:
            weights = panels_of(state[0], layer)
            first, second = panels_of(state[1], layer), panels_of(state[2], layer)
            descend(inputs, deltas, rows, (weights, first, second, gradient), step, not opens)
        else:
            accumulate(inputs, deltas, rows, gradient)
