"""Matrix products over a block whose rows are quads of features, one byte each."""

from typing import Any, NamedTuple

import numpy as np

from psyco_numba.runtime.byte_vectors import (
    IN_ORDER,
    WHOLE_GAIN,
    halves_of,
    join_bytes,
    multiply_add_bytes,
    scaled_sum,
    sum_gains,
    sum_starts,
    top_of_sum,
)
from psyco_numba.runtime.jit import inline, routine
from psyco_numba.runtime.products import BLOCK, PEAK, Four, four_products
from psyco_numba.runtime.vectors import LANES, Pointer, Vector, advance, pointer, splat, store


class ByteMatrix(NamedTuple):
    """For each row: its weights in quads, where its sum starts, and what that is then multiplied by."""

    weights: np.ndarray
    starts: np.ndarray
    gains: np.ndarray

    @classmethod
    def to_bytes(cls, weights: np.ndarray, gains: np.ndarray, zero: int = 0) -> ByteMatrix:
        """For `multiply_bytes`: `gains * (weights @ (source - zero))`, rounded, with gains below a half."""
        gains = np.rint(gains * WHOLE_GAIN).clip(1, PEAK)
        starts = -zero * halves_of(weights.astype(np.int64))
        starts[:, 0] += np.rint(WHOLE_GAIN / 2 / gains).astype(np.int64)
        return cls(weights.astype(np.int8).view(np.int32), sum_starts(starts), sum_gains(gains))

    @classmethod
    def to_floats(cls, weights: np.ndarray, gains: np.ndarray) -> tuple[ByteMatrix, float]:
        """For `byte_product_rows`: `gains * (weights @ source)`, and the unit that this comes in."""
        unit, starts = float(gains.max()) / PEAK, np.zeros(len(gains), np.int32)
        return cls(weights.astype(np.int8).view(np.int32), starts, sum_gains(np.rint(gains / unit))), unit


@inline
def _add_bytes(total: Vector, weight: Any, values: Vector) -> Vector:
    return multiply_add_bytes(total, splat(weight), values)


@inline
def _four_of(numbers: np.ndarray, first: int, step: int) -> Four:
    at = advance(pointer(numbers), first)
    return splat(at[0]), splat(at[step]), splat(at[2 * step]), splat(at[3 * step])


@inline
def _four_sums(column: Pointer, matrix: ByteMatrix, first: int, step: int) -> Four:
    quads, starts = matrix.weights.shape[1], _four_of(matrix.starts, first, step)
    weights = advance(pointer(matrix.weights), first * quads)
    return four_products(_add_bytes, weights, step * quads, 1, quads, column, starts)


@inline
def byte_product_rows(column: Pointer, matrix: ByteMatrix, first: int, step: int) -> Four:
    """Four rows of a product as floats, `step` apart from `first` on."""
    (a, b, c, d), (w, x, y, z) = _four_sums(column, matrix, first, step), _four_of(matrix.gains, first, step)
    return scaled_sum(a, w), scaled_sum(b, x), scaled_sum(c, y), scaled_sum(d, z)


@routine
def multiply_bytes(matrix: ByteMatrix, source: Pointer, target: Pointer) -> None:
    """`target = matrix @ source`, clipped to 0..255, which also rectifies it."""
    for row in range(0, len(matrix.weights), 4):
        w, x, y, z = _four_of(matrix.gains, row, 1)
        for lane in range(0, BLOCK, LANES):
            a, b, c, d = _four_sums(advance(source, lane), matrix, row, 1)
            a, b, c, d = top_of_sum(a, w), top_of_sum(b, x), top_of_sum(c, y), top_of_sum(d, z)
            store(target, row // 4 * BLOCK + lane, join_bytes(a, b, c, d, splat(IN_ORDER)))
