"""Between a stack's flat buffer and the packed layout that the kernels use."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from hpc_coevo.arrays import Array, Floats, aligned_zeros, round_up
from hpc_coevo.jit.compiler import kernel
from hpc_coevo.jit.simd import STRIP, view
from hpc_coevo.nets.dense import ACTIVATIONS, Stack
from hpc_coevo.nets.kernels.layers import CHUNK, LAYER, Net, padded, panels_of

# Packed networks start this many floats past a multiple of a 4 KiB page from each other, so that
# a weight and its moments do not compete for one set of the cache.
_STAGGER = 272
_PAGE = 1024


@kernel
def _convert(layers: Array, flat: Floats, packed: Floats, packing: bool) -> None:
    """Copy from `flat` to `packed`, or back."""
    start = 0
    for layer in layers:
        panels = panels_of(packed, layer)
        weight = view(flat, start, (layer.outputs, layer.inputs))
        bias = view(flat, start + weight.size, (layer.outputs, 1))
        start += weight.size + bias.size
        for panel in range(len(panels)):
            first = panel * STRIP
            for row in range(layer.inputs + 1):
                lanes = panels[panel, row]
                column = weight[first:, row] if row < layer.inputs else bias[first:, 0]
                for lane in range(min(STRIP, len(column))):
                    if packing:
                        lanes[lane] = column[lane]
                    else:
                        column[lane] = lanes[lane]


class PackedStack:
    """A stack's working memory: its `Net`, and slots for packed networks."""

    def __init__(self, stack: Stack) -> None:
        layers, weights, source = [], 0, 0
        for (inputs, outputs), name in zip(pairwise(stack.widths), stack.activations, strict=True):
            target = source + CHUNK * padded(inputs)
            layers.append((inputs, outputs, ACTIVATIONS.index(name), weights, source, target))
            weights += round_up(outputs, STRIP) * (inputs + 1)
            source = target
        memory = source + CHUNK * padded(stack.widths[-1])
        self.net = Net(np.array(layers, LAYER), aligned_zeros(memory), aligned_zeros(memory))
        self._length = weights + (_STAGGER - weights) % _PAGE
        self._slots = aligned_zeros(0, self._length)

    def zeros(self, count: int) -> Floats:
        """Room for `count` packed networks, one to a row."""
        return aligned_zeros(count, self._length)

    def pack(self, flat: Floats, packed: Floats) -> None:
        """Copy a flat buffer into a row from `zeros`."""
        _convert(self.net.layers, flat, packed, True)

    def unpack(self, packed: Floats, flat: Floats) -> None:
        """The inverse of `pack`."""
        _convert(self.net.layers, flat, packed, False)

    def packed(self, networks: Sequence[Floats]) -> Floats:
        """The networks, one to a row, valid until the next call."""
        if len(networks) > len(self._slots):
            self._slots = self.zeros(len(networks))
        for flat, slot in zip(networks, self._slots, strict=False):
            self.pack(flat, slot)
        return self._slots[: len(networks)]
