"""Small matrix products over a block of pixels, one pixel in each lane.

A *block* is a matrix with one row of `BLOCK` 32-bit numbers for each feature. The same source serves
float32, for training, and pairs of int16 features, which multiply twice as fast.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from psyco_numba.runtime.jit import Compiled, inline, routine
from psyco_numba.runtime.vectors import (
    HALF,
    LANES,
    Pointer,
    Vector,
    advance,
    as_floats,
    bits_like,
    larger,
    load,
    load_half,
    multiply_add,
    pair_high,
    pointer,
    retype,
    splat,
    store,
    total_of,
    zeros_like,
)

BLOCK = 64  # pixels; a stage's blocks and weights then stay in a 32 KB cache
PEAK = 32767
HIGH = 65536  # steps of an int32 sum in one step of its top 16 bits
_SUM_ROOM = 65536 - 512  # weights whose sizes add up to this, once rounded, keep int16 inputs inside int32

# How `multiply` finishes: floats, floats from 0 up, pairs of the top 16 bits, or such pairs from 0 up.
FLOATS, RECTIFIED, PAIRS, RECTIFIED_PAIRS = range(4)
_HALF_STEP = 1 << 15  # starting from here rounds the top 16 bits to nearest
_LOWEST_PAIR = -0x7FFF8000


Four = tuple[Vector, Vector, Vector, Vector]


@inline
def four_products(
    add: Compiled,
    weights: Pointer,
    output_step: int,
    input_step: int,
    inputs: int,
    column: Pointer,
    sums: Four,
) -> Four:
    """`sums` plus the products of four rows of weights with one vector of each row of a block."""
    column = retype(column, weights)
    a, b, c, d = sums
    for feature in range(inputs):
        values = load(column, feature * BLOCK)
        a, b = add(a, weights[0], values), add(b, weights[output_step], values)
        c, d = add(c, weights[2 * output_step], values), add(d, weights[3 * output_step], values)
        weights = advance(weights, input_step)
    return a, b, c, d


@inline
def _add_numbers(total: Vector, weight: Any, values: Vector) -> Vector:
    return multiply_add(total, splat(weight), values)


@inline
def _four_sums(
    weights: Pointer, output_step: int, input_step: int, inputs: int, column: Pointer, start: int
) -> Four:
    first = bits_like(splat(start), load(weights, 0))
    sums = first, first, first, first
    return four_products(_add_numbers, weights, output_step, input_step, inputs, column, sums)


@inline
def product_rows(column: Pointer, matrix: tuple[Pointer, int], first: int, step: int) -> Four:
    """Four rows of a product as floats, `step` apart from `first` on. `matrix` is (weights, inputs)."""
    weights, inputs = matrix
    a, b, c, d = _four_sums(advance(weights, first * inputs), step * inputs, 1, inputs, column, 0)
    return as_floats(a), as_floats(b), as_floats(c), as_floats(d)


@inline
def _finish(target: Pointer, row: int, lane: int, first: Vector, second: Vector, finish: int) -> None:
    if finish >= PAIRS:
        floor = splat(0 if finish == RECTIFIED_PAIRS else _LOWEST_PAIR)
        store(target, (row >> 1) * BLOCK + lane, pair_high(first, second, floor))
        return
    if finish == RECTIFIED:
        first, second = larger(first, zeros_like(first)), larger(second, zeros_like(first))
    store(target, row * BLOCK + lane, as_floats(first))
    store(target, (row + 1) * BLOCK + lane, as_floats(second))


@routine
def multiply(
    weights: Pointer,
    outputs: int,
    inputs: int,
    transposed: bool,
    source: Pointer,
    target: Pointer,
    finish: int,
) -> None:
    """`target = weights @ source`, for a multiple of 4 outputs. With pairs, `inputs` counts pairs."""
    output_step, input_step = (1, outputs) if transposed else (inputs, 1)
    start = _HALF_STEP if finish >= PAIRS else 0
    for row in range(0, outputs, 4):
        for lane in range(0, BLOCK, LANES):
            weight, column = advance(weights, row * output_step), advance(source, lane)
            a, b, c, d = _four_sums(weight, output_step, input_step, inputs, column, start)
            _finish(target, row, lane, a, b, finish)
            _finish(target, row + 2, lane, c, d, finish)


@inline
def _four_rows(rows: Pointer, lane: int) -> Four:
    at = advance(rows, lane)
    return load_half(at, 0), load_half(at, BLOCK), load_half(at, 2 * BLOCK), load_half(at, 3 * BLOCK)


@inline
def _add_products(sums: Four, factor: Vector, values: Four) -> Four:
    (a, b, c, d), (w, x, y, z) = sums, values
    return (
        multiply_add(a, factor, w),
        multiply_add(b, factor, x),
        multiply_add(c, factor, y),
        multiply_add(d, factor, z),
    )


@inline
def _add_totals(result: Pointer, step: int, sums: Four) -> None:
    for row in range(4):
        result[row * step] += total_of(sums[row])


@routine
def correlate(
    first: Pointer, rows: int, second: Pointer, columns: int, blocks: int, step: int, result: Pointer
) -> None:
    """`result += first @ second.T` in float32, over `blocks` blocks `step` apart.

    It makes 4x2 sums at a time, since AVX2 has too few registers for 4x4.
    """
    zero = zeros_like(load_half(first, 0))
    for row in range(0, rows, 4):
        for column in range(0, columns, 2):
            a = b = zero, zero, zero, zero
            for block in range(blocks):
                left = advance(first, block * step + row * BLOCK)
                right = advance(second, block * step + column * BLOCK)
                for lane in range(0, BLOCK, HALF):
                    values = _four_rows(left, lane)
                    a = _add_products(a, load_half(right, lane), values)
                    b = _add_products(b, load_half(right, BLOCK + lane), values)
            _add_totals(advance(result, row * columns + column), columns, a)
            _add_totals(advance(result, row * columns + column + 1), columns, b)


def quantise(
    weights: np.ndarray, *, rectified: bool = False, alike: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Weights as pairs along the last axis, and what one step of each output's int32 sum is worth.

    Each output, or with `alike` the largest, just fills int32 in the worst case, so no input overflows.
    `rectified` inputs have one sign, which leaves more room.
    """
    positive, negative = weights.clip(min=0).sum(axis=-1), -weights.clip(max=0).sum(axis=-1)
    reach = np.maximum(positive, negative) if rectified else positive + negative
    steps = np.maximum(reach / _SUM_ROOM, np.abs(weights).max(axis=-1) / PEAK) + 1e-30
    if alike:
        steps[:] = steps.max()
    return np.ascontiguousarray(np.rint(weights / steps[..., None]), np.int16).view(np.int32), steps


def _aligned(allocate: Callable[..., np.ndarray], *shape: int, dtype: type = np.float32) -> np.ndarray:
    count = math.prod(shape)
    memory = allocate(count + 16, dtype)
    return memory[-memory.ctypes.data % 64 // 4 :][:count].reshape(shape)


aligned_zeros, aligned_empty = partial(_aligned, np.zeros), partial(_aligned, np.empty)
"""Arrays of 32-bit numbers that start on a cache line."""


@inline
def own_scratch(scratch: np.ndarray, worker: int) -> Pointer:
    """The start of this worker's scratch."""
    return advance(pointer(scratch), worker * scratch.shape[1])
