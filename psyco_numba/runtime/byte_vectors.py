"""Vectors whose lanes hold a *quad* of bytes. These operations need an x86 CPU with AVX2.

With VNNI, a sum of products is an int32. Without, it is a pair of int16 that saturate: the first two bytes
of each quad add to one half, and the last two to the other. `sum_starts` and `sum_gains` hide the difference.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from psyco_numba.runtime.vectors import (
    BYTE,
    CPU_FEATURES,
    FLOAT_LANES,
    HALF,
    INT,
    INT_LANES,
    LANES,
    PAIR_LANES,
    SHORT,
    call_llvm,
    float_vector,
    int_vector,
    joined,
    operation,
    shuffle,
)

_WIDE = LANES == 32
BYTE_PRODUCTS = "+avx2" in CPU_FEATURES
"""Whether this CPU has these operations."""
NARROW_SUMS = ("+avx512vnni" if _WIDE else "+avxvnni") not in CPU_FEATURES
WHOLE_GAIN = 1 << 16
"""The gain that `top_of_sum` takes for 1. A gain is below half of it."""
IN_ORDER = 0x0C080400
"""The `order` of `join_bytes` that moves nothing: each byte is 4 times the number of its source."""


def halves_of(weights: np.ndarray) -> np.ndarray:
    """For each row, the totals of the weights that go to each half of a narrow sum."""
    return weights.reshape(len(weights), -1, 2, 2).sum(axis=(1, 3))


def sum_starts(halves: np.ndarray) -> np.ndarray:
    """Lanes that hold the sums of `(rows, 2)` whole numbers."""
    if NARROW_SUMS:
        return halves.clip(-32768, 32767).astype(np.int16).view(np.int32).ravel()
    return halves.sum(axis=1).astype(np.int32)


def sum_gains(gains: np.ndarray) -> np.ndarray:
    """Lanes that multiply sums by whole numbers from 0 to 32767."""
    return gains.astype(np.int32) * 0x10001 if NARROW_SUMS else gains.astype(np.float32).view(np.int32)


def _by_registers(builder: Any, names: tuple[str, str], result: Any, *values: tuple[Any, Any]) -> Any:
    """An x86 intrinsic, by its names in AVX2 and AVX-512, on each register of vectors.

    `result` is an element type, and each value comes with one.
    """
    kinds = [
        ir.VectorType(element, 32 * HALF // element.width)
        for element in (result, *(element for _, element in values))
    ]
    signature = ir.FunctionType(kinds[0], kinds[1:])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.{names[_WIDE]}")
    halves = []
    for start in (0, HALF):
        parts = (shuffle(builder, value, value, range(start, start + HALF)) for value, _ in values)
        half = builder.call(function, [*map(builder.bitcast, parts, kinds[1:])])
        halves.append(builder.bitcast(half, ir.VectorType(INT, HALF)))
    return joined(builder, halves)


@operation(lambda total, first, second: total)
def multiply_add_bytes(builder: Any, total: Any, first: Any, second: Any) -> Any:
    """The sum `total` plus each lane's four products of signed bytes in `first` and unsigned in `second`."""
    factors = (second, BYTE), (first, BYTE)
    if not NARROW_SUMS:
        names = "avx512.vpdpbusd.256", "avx512.vpdpbusd.512"
        return _by_registers(builder, names, INT, (total, INT), *factors)
    terms = total, _by_registers(builder, ("avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"), SHORT, *factors)
    pairs = call_llvm(builder, "sadd.sat", *(builder.bitcast(each, PAIR_LANES) for each in terms))
    return builder.bitcast(pairs, INT_LANES)


def _narrow_product(builder: Any, total: Any, gain: Any) -> Any:
    return _by_registers(
        builder, ("avx2.pmadd.wd", "avx512.pmaddw.d.512"), INT, (total, SHORT), (gain, SHORT)
    )


def _product(builder: Any, total: Any, gain: Any) -> Any:
    if NARROW_SUMS:
        return builder.sitofp(_narrow_product(builder, total, gain), FLOAT_LANES)
    return builder.fmul(builder.sitofp(total, FLOAT_LANES), builder.bitcast(gain, FLOAT_LANES))


@operation(lambda total, gain: float_vector)
def scaled_sum(builder: Any, total: Any, gain: Any) -> Any:
    """A sum times one of `sum_gains`, as floats."""
    return _product(builder, total, gain)


@operation(lambda total, gain: int_vector)
def top_of_sum(builder: Any, total: Any, gain: Any) -> Any:
    """The same over `WHOLE_GAIN`, as integers, rounded down where they are above zero."""
    if NARROW_SUMS:
        return builder.ashr(_narrow_product(builder, total, gain), INT_LANES(16))
    gain = builder.fmul(builder.bitcast(gain, FLOAT_LANES), FLOAT_LANES(1 / WHOLE_GAIN))
    return builder.fptosi(_product(builder, total, gain), INT_LANES)


@operation(lambda vector: int_vector)
def rounded(builder: Any, vector: Any) -> Any:
    """The nearest integers. A float out of range gives any integer."""
    signature = ir.FunctionType(INT_LANES, [FLOAT_LANES])
    function = cgutils.get_or_insert_function(
        builder.module, signature, f"llvm.lrint.v{LANES}i32.v{LANES}f32"
    )
    return builder.call(function, [vector])


@operation(lambda a, b, c, d, order: int_vector)
def join_bytes(builder: Any, a: Any, b: Any, c: Any, d: Any, order: Any) -> Any:
    """Quads of four integer vectors, each clipped to 0..255. Every lane has its own `order`."""
    words = [
        (_by_registers(builder, ("avx2.packssdw", "avx512.packssdw.512"), SHORT, (x, INT), (y, INT)), SHORT)
        for x, y in ((a, b), (c, d))
    ]
    # Packing leaves each 16 bytes as four lanes of a, then those of b, c and d.
    packed = _by_registers(builder, ("avx2.packuswb", "avx512.packuswb.512"), BYTE, *words)
    order = builder.or_(order, INT_LANES([lane % 4 * 0x01010101 for lane in range(LANES)]))
    return _by_registers(builder, ("avx2.pshuf.b", "avx512.pshuf.b.512"), BYTE, (packed, BYTE), (order, BYTE))
