"""The array types that the packages pass to each other, and small helpers for them."""

import zlib
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Bits: TypeAlias = NDArray[np.uint8]
State: TypeAlias = dict[str, Array]


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no SIMD load straddles two."""
    size = int(np.prod(shape))
    padded = np.zeros(size + 16, np.float32)
    start = -padded.ctypes.data % 64 // 4
    return padded[start : start + size].reshape(shape)


def checksum_of(array: Array) -> int:
    """The CRC-32 of its values, by which a solution or a batch is recognised later."""
    return zlib.crc32(array.tobytes())


def nest(prefix: str, state: State) -> State:
    """The arrays with `prefix/` before each name, so that several states can share one."""
    return {f"{prefix}/{name}": value for name, value in state.items()}


def branch(prefix: str, state: Mapping[str, Array]) -> State:
    """The inverse of `nest`."""
    start = f"{prefix}/"
    return {name[len(start) :]: value for name, value in state.items() if name.startswith(start)}


def ceil_div(numerator: int, denominator: int) -> int:
    """The quotient, rounded up."""
    return (numerator + denominator - 1) // denominator


def round_up(number: int, multiple: int) -> int:
    """The smallest multiple of `multiple` that is at least `number`."""
    return ceil_div(number, multiple) * multiple
