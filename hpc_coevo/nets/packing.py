"""Between a stack's flat buffer and the packed layout that the kernels use."""

from collections.abc import Sequence

import numpy as np

from hpc_coevo.arrays import Array, Floats, aligned_zeros, round_up
from hpc_coevo.jit.compiler import kernel
from hpc_coevo.jit.simd import STRIP, view
from hpc_coevo.nets.dense import ACTIVATIONS, Stack
from hpc_coevo.nets.kernels.layers import CHUNK, LAYER, Net, padded, panels_of
from hpc_coevo.nets.kernels.rows import SILU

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
    """A stack's working memory, for chunks of `rows` rows: its `Net`, and packed networks."""

    def __init__(self, stack: Stack, rows: int = CHUNK) -> None:
        used = 0

        def new_chunk(width: int) -> int:
            nonlocal used
            start, used = used, used + rows * padded(width)
            return start

        layers = np.zeros(len(stack.shapes), LAYER)
        layers["inputs"], layers["outputs"] = zip(*stack.shapes, strict=True)
        layers["activation"][-len(stack.activations) :] = [
            *map(ACTIVATIONS.index, stack.activations)
        ]
        layers["is_linear_path"][0] = stack.linear_path
        weights, source = 0, new_chunk(stack.widths[0])
        for layer in layers:
            layer["weights"], layer["source"] = weights, source
            layer["target"] = layer["spare"] = new_chunk(layer["outputs"])
            weights += round_up(layer["outputs"], STRIP) * (layer["inputs"] + 1)
            if layer["is_linear_path"]:
                layer["spare"] = new_chunk(layer["inputs"])
                continue  # the next layer starts from the input too
            if layer["activation"] == SILU:
                layer["spare"] = new_chunk(layer["outputs"])
            source = layer["target"]
        extras = stack.linear_path or "silu" in stack.activations or None
        self.net = Net(layers, aligned_zeros(used), aligned_zeros(used), extras)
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
