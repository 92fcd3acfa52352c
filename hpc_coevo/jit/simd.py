"""A SIMD vector type for numba.

numba's vectoriser cannot keep a tile of a matrix product in registers. Kernels therefore work
on explicit vectors: a *lane group* of 8 floats, or 16 with AVX-512, and a *strip* of two groups.
LLVM maps them to whatever registers the CPU has. Nothing that is saved may depend on their width.
Arithmetic operators accept vectors and scalars; indices are not checked.

The names that kernels use are at the end of the file. Most are numba intrinsics: a function that
takes the arguments' types, and returns the signature and a `generate` that emits LLVM instructions.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model
from numba.np.arrayobj import populate_array

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
GROUP = 16 if "+avx512f" in _FEATURES else 8  # the floats in one register
STRIP = 2 * GROUP

_MANTISSA_BITS = 23  # of a float32
_EXPONENT_BIAS = 127  # of a float32
_FLOAT_BYTES = 4  # also all the alignment that loads and stores may assume
_CACHE_LINE_FLOATS = 16  # 64 bytes

# Adding this rounds a float to a whole number, and leaves that plus the bias in the low bits.
ROUNDER = 1.5 * 2**_MANTISSA_BITS + _EXPONENT_BIAS
# x86's default float mode, but with denormals read and written as zero. Adam's moments decay into
# denormals, which many CPUs handle slowly.
FLUSH_DENORMALS = 0x9FC0

Strip: TypeAlias = Any

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    """The numba type of `width` float32 lanes."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float32x{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.width))


_STRIP = Vector(STRIP)
_GROUP = Vector(GROUP)


def _integers(values: Any) -> Any:
    """A constant vector of 32-bit integers."""
    lanes = list(values)
    return ir.Constant(ir.VectorType(_INT, len(lanes)), lanes)


def _broadcast(builder: Any, scalar: Any, width: int) -> Any:
    """A vector with `scalar` in every lane."""
    empty = ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined)
    first = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(first, empty, _integers([0] * width))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's own functions, whose return type is `result`."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation for `emit(builder, *vectors)`, with scalars spread over the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width = signature.return_type.width
        vectors = [
            value
            if isinstance(kind, Vector)
            else _broadcast(builder, context.cast(builder, value, kind, types.float32), width)
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return generate


def _define_operator(instruction: str, *functions: Any) -> None:
    """Make Python's operator `functions` emit an LLVM instruction when given vectors."""

    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, operands: Any, _keywords: Any) -> Any:
            vectors = {kind for kind in operands if isinstance(kind, Vector)}
            return vectors.pop()(*operands) if len(vectors) == 1 else None

    # "contract" lets a multiplication and an addition become one fused instruction.
    generate = _lanewise(
        lambda builder, a, b: getattr(builder, instruction)(a, b, "", ["contract"])
    )
    for function in functions:
        infer_global(function)(Typing)
        for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(function, *kinds)(generate)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)


def _unary(emit: Callable[[Any, Any], Any]) -> Any:
    """An intrinsic that makes a strip from one strip or scalar."""
    return intrinsic(lambda _, value: (_STRIP(value), _lanewise(emit)))


def _power_of_two(builder: Any, exponent: Any) -> Any:
    bits = builder.bitcast(exponent, ir.VectorType(_INT, STRIP))
    return builder.bitcast(builder.shl(bits, _integers([_MANTISSA_BITS] * STRIP)), exponent.type)


def _floor_log2(builder: Any, value: Any) -> Any:
    bits = builder.bitcast(value, ir.VectorType(_INT, STRIP))
    biased = builder.lshr(bits, _integers([_MANTISSA_BITS] * STRIP))
    return builder.sitofp(builder.sub(biased, _integers([_EXPONENT_BIAS] * STRIP)), value.type)


def _llvm_function(name: str) -> Any:
    return _unary(lambda builder, x: _call(builder, f"llvm.{name}.v{STRIP}f32", x.type, x))


def _zero_group(_typing: Any) -> Any:
    """A lane group of zeros."""

    def generate(_context: Any, _builder: Any, _signature: Any, _arguments: Any) -> Any:
        return ir.Constant(ir.VectorType(_FLOAT, GROUP), None)

    return _GROUP(), generate


def _estimate_inverse_sqrt(_typing: Any, value: Any) -> Any:
    """1 / sqrt(value) to at least 11 bits, without the CPU's slow square root where it can be."""

    def estimate(builder: Any, group: Any) -> Any:
        if GROUP == 8:
            return _call(builder, "llvm.x86.avx.rsqrt.ps.256", group.type, group)
        every_lane = ir.IntType(16)(-1)
        return _call(
            builder, "llvm.x86.avx512.rsqrt14.ps.512", group.type, group, group, every_lane
        )

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        x = arguments[0]
        if "+avx2" not in _FEATURES:
            root = _call(builder, f"llvm.sqrt.v{STRIP}f32", x.type, x)
            return builder.fdiv(_broadcast(builder, _FLOAT(1), STRIP), root)
        groups = [
            builder.shuffle_vector(x, x, _integers(range(at, at + GROUP))) for at in (0, GROUP)
        ]
        low, high = (estimate(builder, group) for group in groups)
        return builder.shuffle_vector(low, high, _integers(range(STRIP)))

    return _STRIP(_STRIP), generate


def _if_less(_typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b; `otherwise` in the rest, those with NaN included."""

    def select(builder: Any, left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), if_true, if_false)

    return _STRIP(a, b, then, otherwise), _lanewise(select)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Where `arguments[0][arguments[1]]` is, without numba's handling of negative indices."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    ]
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _loader(result: Any) -> Any:
    """An intrinsic that reads a value of the type `result`, from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(result).as_pointer()
        address = builder.bitcast(_address(context, builder, signature, arguments), pointer)
        return builder.load(address, align=_FLOAT_BYTES)

    return intrinsic(lambda _, array, index: (result(array, index), generate))


def _store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector to memory, from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(
            arguments[2], builder.bitcast(address, arguments[2].type.as_pointer()), _FLOAT_BYTES
        )

    return types.none(array, index, value), generate


def _prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Ask for a strip to be brought into the cache. Any address is allowed."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        options = _INT(0), _INT(2), _INT(1)  # for reading; into the L2 cache; data, not code
        for lane in range(0, STRIP, _CACHE_LINE_FLOATS):
            line = builder.gep(address, [_INT(lane)])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, *options)

    return types.none(array, index), generate


def _first_lanes(builder: Any, count: Any) -> Any:
    """A mask that is true in the first `count` lanes."""
    counts = _broadcast(builder, builder.trunc(count, _INT), STRIP)
    return builder.icmp_signed("<", _integers(range(STRIP)), counts)


def _keep_first(_typing: Any, strip: Any, count: Any) -> Any:
    """The strip with zeros from lane `count` on."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        zeros = ir.Constant(arguments[0].type, None)
        return builder.select(_first_lanes(builder, arguments[1]), arguments[0], zeros)

    return _STRIP(strip, types.int64), generate


def _load_first(_typing: Any, array: Any, index: Any, count: Any) -> Any:
    """`count` values, then zeros. Memory past those values is not touched."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        strip = ir.VectorType(_FLOAT, STRIP)
        address = builder.bitcast(
            _address(context, builder, signature, arguments), strip.as_pointer()
        )
        mask, zeros = _first_lanes(builder, arguments[2]), ir.Constant(strip, None)
        name = f"llvm.masked.load.v{STRIP}f32.p0"
        return _call(builder, name, strip, address, _INT(_FLOAT_BYTES), mask, zeros)

    return _STRIP(array, index, types.int64), generate


def _add_lane_pairs(builder: Any, a: Any, b: Any, first: list[int], distance: int) -> Any:
    """With `a` and `b` joined: the lanes `first`, each plus the lane `distance` further on."""
    second = [lane + distance for lane in first]
    halves = (builder.shuffle_vector(a, b, _integers(lanes)) for lanes in (first, second))
    return builder.fadd(*halves)


def _halved(builder: Any, value: Any, width: int) -> Any:
    """Add a vector's halves until it is `width` wide."""
    while (half := value.type.count // 2) >= width:
        value = _add_lane_pairs(builder, value, value, list(range(half)), half)
    return value


def _total(_typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.extract_element(_halved(builder, arguments[0], 1), _INT(0))

    return types.float32(vector), generate


def _totals(_typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sums of four lane groups, as one vector of four."""

    def generate(_context: Any, builder: Any, _signature: Any, groups: Any) -> Any:
        groups = [_halved(builder, group, 8) for group in groups]
        adjacent = [0, 2, 8, 10, 4, 6, 12, 14]
        pairs = (_add_lane_pairs(builder, groups[at], groups[at + 1], adjacent, 1) for at in (0, 2))
        halves = _add_lane_pairs(builder, next(pairs), next(pairs), adjacent, 1)
        return _add_lane_pairs(builder, halves, halves, [0, 1, 2, 3], 4)

    return Vector(4)(a, b, c, d), generate


def _uniform(_typing: Any, key: Any, first: Any) -> Any:
    """Uniform numbers in (0, 1): a hash of a 64-bit key and of the counters from `first` on."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        def low_word(value: Any) -> Any:
            return _broadcast(builder, builder.trunc(value, _INT), STRIP)

        def xorshift_multiply(bits: Any, shift: int, multiplier: int) -> Any:
            bits = builder.xor(bits, builder.lshr(bits, _integers([shift] * STRIP)))
            return builder.mul(bits, _integers([multiplier] * STRIP))

        seed, counter = arguments
        bits = builder.add(builder.add(low_word(counter), _integers(range(STRIP))), low_word(seed))
        bits = builder.xor(
            xorshift_multiply(bits, 16, 0x21F0AAAD), low_word(builder.lshr(seed, seed.type(32)))
        )
        bits = xorshift_multiply(xorshift_multiply(bits, 15, 0x735A2D97), 15, 0x2C1B3C6D)
        # An odd 24-bit number is exact as a float32, and scales to neither 0 nor 1.
        odd = builder.or_(builder.lshr(bits, _integers([8] * STRIP)), _integers([1] * STRIP))
        numbers = builder.sitofp(odd, ir.VectorType(_FLOAT, STRIP))
        return builder.fmul(numbers, _broadcast(builder, _FLOAT(2.0**-24), STRIP))

    return _STRIP(types.uint64, types.int64), generate


def _view(_typing: Any, buffer: Any, start: Any, shape: Any) -> Any:
    """A C-ordered view of a flat buffer, at none of the cost of `reshape`."""
    view_type = types.Array(buffer.dtype, len(shape), "C")
    sizes = types.UniTuple(types.intp, len(shape))

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        source = context.make_array(buffer)(context, builder, arguments[0])
        lengths = cgutils.unpack_tuple(builder, arguments[2])
        strides = [context.get_constant(types.intp, buffer.dtype.bitwidth // 8)]
        for length in lengths[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        result = context.make_array(view_type)(context, builder)
        data = builder.gep(source.data, [arguments[1]])
        populate_array(result, data, lengths, strides, strides[-1], None)
        return result._getvalue()

    return view_type(buffer, types.intp, sizes), generate


def _distance_term(_typing: Any, a: Any, b: Any) -> Any:
    """The number of bits in which two words differ, or the squared difference of two reals."""

    def generate(_context: Any, builder: Any, _signature: Any, pair: Any) -> Any:
        if isinstance(a, types.Integer):
            return builder.ctpop(builder.xor(*pair))
        return builder.fmul(builder.fsub(*pair), builder.fsub(*pair))

    result = types.int64 if isinstance(a, types.Integer) else a
    return result(a, b), generate


def _swap_float_mode(_typing: Any, mode: Any) -> Any:
    """Set x86's MXCSR register and return its old value. Other CPUs are left alone."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        if not builder.module.triple.startswith("x86"):
            return arguments[0]
        slot = cgutils.alloca_once(builder, _INT)
        _call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), slot)
        old = builder.load(slot)
        builder.store(arguments[0], slot)
        _call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), slot)
        return old

    return types.int32(types.int32), generate


# Memory
item = _loader(types.float32)
load = _loader(_STRIP)
load_group = _loader(_GROUP)
load_four = _loader(Vector(4))
load_first: Any = intrinsic(_load_first)
store: Any = intrinsic(_store)
prefetch: Any = intrinsic(_prefetch)
view: Any = intrinsic(_view)

# New vectors
splat = _unary(lambda _builder, value: value)  # a scalar in every lane of a strip
zero_group: Any = intrinsic(_zero_group)
uniform: Any = intrinsic(_uniform)

# Lane by lane
sqrt = _llvm_function("sqrt")
absolute = _llvm_function("fabs")
power_of_two = _unary(_power_of_two)  # 2^k from ROUNDER + k, for k in [-126, 127]
floor_log2 = _unary(_floor_log2)  # of positive numbers
estimate_inverse_sqrt: Any = intrinsic(_estimate_inverse_sqrt)
keep_first: Any = intrinsic(_keep_first)
if_less: Any = intrinsic(_if_less)

# Across lanes
total: Any = intrinsic(_total)
totals: Any = intrinsic(_totals)

# Scalars
distance_term: Any = intrinsic(_distance_term)
swap_float_mode: Any = intrinsic(_swap_float_mode)
