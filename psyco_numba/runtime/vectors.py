"""A small vocabulary of explicit vectors, in portable LLVM IR.

A vector holds `LANES` 32-bit numbers, one pixel in each, and fills two registers on AVX2 and AVX-512.
An integer lane may hold a *pair* of int16. LLVM turns the product of pairs into `pmaddwd`, `vpdpwssd`
or `smlal`, so one kernel source serves every CPU. Vectors take `+`, `-`, `*`, `/`, `^` and `abs`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector = Any
"""`LANES` float32 or int32 inside a kernel."""
Pointer = Any
"""An address with an element type inside a kernel. Unlike an array, it travels in one register."""

_features = config.CPU_FEATURES  # type: ignore[attr-defined]
CPU_FEATURES = set((get_host_cpu_features() if _features is None else _features).split(","))
LANES = 32 if "+avx512bw" in CPU_FEATURES else 16
HALF = LANES // 2
_ARM = binding.get_process_triple().startswith(("aarch64", "arm64"))

INT, SHORT, BYTE, FLOAT = ir.IntType(32), ir.IntType(16), ir.IntType(8), ir.FloatType()
INT_LANES, FLOAT_LANES, PAIR_LANES = (
    ir.VectorType(INT, LANES),
    ir.VectorType(FLOAT, LANES),
    ir.VectorType(SHORT, 2 * LANES),
)
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float32's low bits


class _VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{lanes}x{dtype}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(
            manager, vector, ir.VectorType(FLOAT if vector.dtype == types.float32 else INT, vector.lanes)
        )


float_vector, int_vector = _VectorType(types.float32), _VectorType(types.int32)


def operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `emit(builder, *values)`, whose Numba type is `result(*argument types)`."""

    def define(emit: Callable[..., Any]) -> Any:
        def typer(_: Any, *arguments: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                return emit(builder, *cgutils.unpack_tuple(builder, values[0]))

            return result(*arguments)(types.StarArgTuple.from_types(arguments)), generate

        typer.__name__, typer.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typer)

    return define


def call_llvm(builder: Any, name: str, *values: Any) -> Any:
    kind = values[0].type
    element = "f32" if kind.element == FLOAT else str(kind.element)
    signature = ir.FunctionType(kind, [value.type for value in values])
    function = cgutils.get_or_insert_function(
        builder.module, signature, f"llvm.{name}.v{kind.count}{element}"
    )
    return builder.call(function, values)


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(INT, len(order))(order))


def joined(builder: Any, parts: list[Any]) -> Any:
    """Vectors of one length end to end, with the last repeated up to a power of two."""
    while len(parts) > 1:
        parts = parts + parts[-1:] * (len(parts) % 2)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return parts[0]


def _spread(builder: Any, number: Any, lanes: int) -> Any:
    seed = builder.insert_element(ir.VectorType(number.type, 1)(None), number, INT(0))
    return shuffle(builder, seed, seed, [0] * lanes)


def _address(builder: Any, pointer: Any, index: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), kind.as_pointer())


def _load(builder: Any, pointer: Any, index: Any, lanes: int = LANES) -> Any:
    return builder.load(
        _address(builder, pointer, index, ir.VectorType(pointer.type.pointee, lanes)), align=1
    )


def _larger(builder: Any, first: Any, second: Any) -> Any:
    if first.type == INT_LANES:
        return call_llvm(builder, "smax", first, second)
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _smaller(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


def _halves(builder: Any, first: Any, second: Any, half: int) -> Any:
    """Pairs made of the low (0) or high (1) 16 bits of the lanes of `first` and `second`."""
    first, second = builder.bitcast(first, INT_LANES), builder.bitcast(second, INT_LANES)
    if half:
        first = builder.lshr(first, INT_LANES(16))
    else:
        second = builder.shl(second, INT_LANES(16))
    order = (index + index % 2 * 2 * LANES for index in range(2 * LANES))
    return shuffle(builder, builder.bitcast(first, PAIR_LANES), builder.bitcast(second, PAIR_LANES), order)


def _define_operator(function: Any, emit: Callable[..., Any], operands: int = 2) -> None:
    def unary(first: Any) -> Any:
        return first if isinstance(first, _VectorType) else None

    def binary(first: Any, second: Any) -> Any:
        return unary(first) if first == second else None

    type_callable(function)(lambda _: binary if operands == 2 else unary)
    lower_builtin(function, *[_VectorType] * operands)(lambda _, builder, __, values: emit(builder, *values))


_define_operator(
    operator.add, lambda builder, a, b: (builder.add if a.type == INT_LANES else builder.fadd)(a, b)
)
_define_operator(operator.xor, ir.IRBuilder.xor)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
_define_operator(
    abs,
    lambda builder, a: (
        call_llvm(builder, "abs", a, cgutils.false_bit)
        if a.type == INT_LANES
        else call_llvm(builder, "fabs", a)
    ),
    operands=1,
)


@operation(lambda array: types.CPointer(array.dtype))
def pointer(builder: Any, array: Any) -> Any:
    """The address of an array's first element."""
    return builder.extract_value(array, 4)  # after the owner, parent, size and item size


@operation(lambda start, index: start)
def advance(builder: Any, start: Any, index: Any) -> Any:
    """The address of `start[index]`."""
    return builder.gep(start, [index])


@operation(lambda start, like: types.CPointer(like.dtype))
def retype(builder: Any, start: Any, like: Any) -> Any:
    """`start`, holding elements of the same type as pointer `like`."""
    return builder.bitcast(start, like.type)


@operation(lambda start, index: _VectorType(start.dtype))
def load(builder: Any, start: Any, index: Any) -> Any:
    """The vector at `start[index]`, at any alignment."""
    return _load(builder, start, index)


@operation(lambda start, index: _VectorType(start.dtype, HALF))
def load_half(builder: Any, start: Any, index: Any) -> Any:
    """Half a vector, which fills one register, for loops that need more accumulators."""
    return _load(builder, start, index, HALF)


@operation(lambda start, index: types.void)
def prefetch(builder: Any, start: Any, index: Any) -> None:
    """Ask for the vector at `start[index]` ahead of its use. The address need not be valid."""
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT, INT, INT])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    for line in range(0, LANES, 16):
        address = _address(builder, start, builder.add(index, index.type(line)), BYTE)
        builder.call(function, [address, INT(0), INT(3), INT(1)])  # to read, into every cache, as data


@operation(lambda like: like)
def zeros_like(builder: Any, like: Any) -> Any:
    """Zeros of the same type and length."""
    return like.type(None)


@operation(lambda start, index, vector: types.void)
def store(builder: Any, start: Any, index: Any, vector: Any) -> None:
    """Write a vector's bits at `start[index]`."""
    builder.store(vector, _address(builder, start, index, vector.type), align=1)


@operation(lambda number: float_vector if isinstance(number, types.Float) else int_vector)
def splat(builder: Any, number: Any) -> Any:
    """One number in every lane."""
    if isinstance(number.type, ir.IntType):
        return _spread(builder, builder.trunc(number, INT), LANES)
    return _spread(builder, builder.fptrunc(number, FLOAT), LANES)


@operation(lambda start, index: _VectorType(start.dtype, HALF))
def splat_half(builder: Any, start: Any, index: Any) -> Any:
    """`start[index]` in every lane of half a vector."""
    return _spread(builder, builder.load(builder.gep(start, [index])), HALF)


def _add_pairs_on_arm(builder: Any, total: Any, first: Any, second: Any) -> Any:
    """`smlal` adds one product to each lane, so the pairs are split before they are multiplied.

    `first` is split lane by lane: where it is one pair in every lane, LLVM then splits that pair alone.
    `second` is split eight pairs at a time, which `ld2` does as it loads them.
    """
    count = total.type.count
    second = builder.bitcast(second, ir.VectorType(SHORT, 2 * count))
    for half in (0, 1):
        factors = ir.VectorType(SHORT, count)(None)
        for lane in map(INT, range(count)):
            factor = builder.lshr(builder.extract_element(first, lane), INT(16 * half))
            factors = builder.insert_element(factors, builder.trunc(factor, SHORT), lane)
        groups = [
            shuffle(builder, second, second, range(at, at + 16, 2)) for at in range(half, 2 * count, 16)
        ]
        values = joined(builder, [builder.sext(group, ir.VectorType(INT, 8)) for group in groups])
        total = builder.add(total, builder.mul(builder.sext(factors, total.type), values))
    return total


@operation(lambda total, first, second: total)
def multiply_add(builder: Any, total: Any, first: Any, second: Any) -> Any:
    """`total + first * second`. Integer lanes are pairs, and both of their products are added.

    A factor that is the same in every lane should come first.
    """
    if total.type.element == FLOAT:
        return call_llvm(builder, "fmuladd", first, second, total)
    if _ARM:
        return _add_pairs_on_arm(builder, total, first, second)
    count = 2 * total.type.count
    narrow, wide = ir.VectorType(SHORT, count), ir.VectorType(INT, count)
    products = builder.mul(*(builder.sext(builder.bitcast(pairs, narrow), wide) for pairs in (first, second)))
    even, odd = (shuffle(builder, products, products, range(half, count, 2)) for half in (0, 1))
    return builder.add(total, builder.add(even, odd))


@operation(lambda first, second: first)
def larger(builder: Any, first: Any, second: Any) -> Any:
    """The greater number of each lane."""
    return _larger(builder, first, second)


@operation(lambda first, second: first)
def smaller(builder: Any, first: Any, second: Any) -> Any:
    """The lesser float of each lane."""
    return _smaller(builder, first, second)


@operation(lambda test, then, otherwise: then)
def if_negative(builder: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `test` has its sign bit set, else `otherwise`."""
    return builder.select(
        builder.icmp_signed("<", builder.bitcast(test, INT_LANES), INT_LANES(0)), then, otherwise
    )


@operation(lambda vector, bit: int_vector)
def bit_as_sign(builder: Any, vector: Any, bit: Any) -> Any:
    """A test for `if_negative` that holds where bit number `bit` of the lane is set."""
    shift = builder.sub(INT(31), builder.trunc(bit, INT))
    return builder.shl(builder.bitcast(vector, INT_LANES), _spread(builder, shift, LANES))


@operation(lambda scores, first: int_vector)
def labelled(builder: Any, scores: Any, first: Any) -> Any:
    """Integer scores whose low 8 bits count up from `first`, so that their maximum tells where it was."""
    labels = builder.add(_spread(builder, builder.trunc(first, INT), LANES), INT_LANES(list(range(LANES))))
    return builder.or_(builder.and_(scores, INT_LANES(-256)), labels)


@operation(lambda vector: vector)
def moved_up(builder: Any, vector: Any) -> Any:
    """Each number one lane later, with zero in the first."""
    return shuffle(builder, vector.type(None), vector, range(LANES - 1, 2 * LANES - 1))


@operation(lambda vector: vector)
def moved_down(builder: Any, vector: Any) -> Any:
    """Each number one lane earlier, with zero in the last."""
    return shuffle(builder, vector, vector.type(None), range(1, LANES + 1))


@operation(lambda vector: _VectorType(types.float32, HALF))
def sums_of_two(builder: Any, vector: Any) -> Any:
    """Half a vector: each even float lane plus the next."""
    return builder.fadd(*(shuffle(builder, vector, vector, range(first, LANES, 2)) for first in (0, 1)))


@operation(lambda vector, like: like)
def bits_like(builder: Any, vector: Any, like: Any) -> Any:
    """The same bits, with the type of `like`."""
    return builder.bitcast(vector, like.type)


@operation(lambda vector: float_vector)
def as_floats(builder: Any, vector: Any) -> Any:
    """The value of each lane as a float."""
    return builder.sitofp(vector, FLOAT_LANES) if vector.type == INT_LANES else vector


@operation(lambda first, second, gain: int_vector)
def pair_rounded(builder: Any, first: Any, second: Any, gain: Any) -> Any:
    """Pairs of `first * gain` and `second * gain`, which must round into int16."""
    first, second = (
        call_llvm(builder, "fmuladd", value, gain, FLOAT_LANES(_ROUNDER)) for value in (first, second)
    )
    return builder.bitcast(_halves(builder, first, second, 0), INT_LANES)


@operation(lambda first, second, floor: int_vector)
def pair_high(builder: Any, first: Any, second: Any, floor: Any) -> Any:
    """Pairs of the top 16 bits of `first` and `second`, raised to at least the pairs `floor`."""
    pairs = call_llvm(builder, "smax", _halves(builder, first, second, 1), builder.bitcast(floor, PAIR_LANES))
    return builder.bitcast(pairs, INT_LANES)


def _reduce(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while (half := vector.type.count // 2) > 0:
        vector = combine(
            *(shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half))
        )
    return builder.extract_element(vector, INT(0))


@operation(lambda vector: types.float32)
def total_of(builder: Any, vector: Any) -> Any:
    """The sum of the float lanes."""
    return _reduce(builder, vector, builder.fadd)


@operation(lambda vector: types.int32)
def largest_of(builder: Any, vector: Any) -> Any:
    """The greatest integer lane."""
    return _reduce(builder, vector, lambda first, second: call_llvm(builder, "smax", first, second))


@operation(lambda source, source_step, target, target_step: types.void)
def transpose_to_floats(builder: Any, source: Any, source_step: Any, target: Any, target_step: Any) -> None:
    """Write a `HALF` by `HALF` square, transposed, as floats."""
    rows = [
        _load(builder, source, builder.mul(source_step, source_step.type(row)), HALF) for row in range(HALF)
    ]
    zipped = [lane // 2 + lane % 2 * HALF for lane in range(LANES)]
    for _ in range(HALF.bit_length() - 1):
        halves = zip(rows[: HALF // 2], rows[HALF // 2 :], strict=True)
        rows = [shuffle(builder, a, b, order) for a, b in halves for order in (zipped[:HALF], zipped[HALF:])]
    for index, row in enumerate(rows):
        values = builder.sitofp(row, ir.VectorType(FLOAT, HALF)) if row.type.element == INT else row
        at = builder.mul(target_step, target_step.type(index))
        builder.store(values, _address(builder, target, at, values.type), align=1)


@intrinsic
def _store_pixels(_: Any, target: Any, source: Any, offsets: Any) -> Any:
    def convert(builder: Any, vector: Any) -> Any:
        if isinstance(target.dtype, types.Float):
            wide = target.dtype.bitwidth == 64
            return builder.fpext(vector, ir.VectorType(ir.DoubleType(), LANES)) if wide else vector
        vector = _larger(builder, vector, FLOAT_LANES(float(target.dtype.minval)))
        vector = _smaller(builder, vector, FLOAT_LANES(float(target.dtype.maxval)))
        bits = builder.bitcast(builder.fadd(vector, FLOAT_LANES(_ROUNDER)), INT_LANES)
        return builder.trunc(bits, ir.VectorType(ir.IntType(target.dtype.bitwidth), LANES))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        parts = [
            convert(builder, _load(builder, values[1], at)) for at in cgutils.unpack_tuple(builder, values[2])
        ]
        whole = joined(builder, parts)
        order = (part * LANES + lane for lane in range(LANES) for part in range(len(offsets)))
        pixels = shuffle(builder, whole, whole, order)
        builder.store(pixels, builder.bitcast(values[0], pixels.type.as_pointer()), align=1)

    return types.void(target, source, offsets), generate


store_pixels: Any = _store_pixels
"""`(target, source, offsets)`: interleave the float vectors at a tuple of offsets, rounded and clipped
if `target` holds integers."""
