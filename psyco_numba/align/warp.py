"""Warping by a homography (Eqs. 8 and 9), and the reduction that a camera applies to the result.

A warp's homography maps pixels of the result to the source: the inverse of the one in Eq. 8.
"""

from functools import cache
from math import ceil, floor, sqrt
from typing import Any

import numpy as np

from psyco_numba.imaging.resample import KERNELS, axis_weights, bilinear_at
from psyco_numba.runtime.driver import bind, run_bands
from psyco_numba.runtime.jit import allocating_band_kernel, inline, routine

BAND_ROWS = 16
STEPS_PER_PIXEL = 1024
WIDEST_STRETCH = 4.0
MOST_TAPS = 32
NO_FLOW = np.zeros((1, 1, 2), np.float32)


@cache
def kernel_table(name: str) -> np.ndarray:
    """One side of a resampling kernel, finely sampled and ending in zero."""
    radius, shape = KERNELS[name]
    return shape(np.arange(radius * STEPS_PER_PIXEL + 1) / STEPS_PER_PIXEL).astype(np.float32)


@inline
def clamp(value: Any, last: Any) -> Any:
    """`value` kept from 0 to `last`."""
    return min(max(value, 0), last)


@inline
def _taps(centre: float, stretch: float, table: np.ndarray, weights: np.ndarray) -> tuple[int, int, float]:
    """Fill `weights`, and return the first source index, their number and their sum."""
    reach = (len(table) - 1) / STEPS_PER_PIXEL * stretch
    first = ceil(centre - reach)
    count, total, step = floor(centre + reach) - first + 1, 0.0, STEPS_PER_PIXEL / stretch
    for tap in range(count):
        weights[tap] = table[np.uint64(abs(first + tap - centre) * step + 0.5)]
        total += weights[tap]
    return first, count, total


@routine
def warp_pixel(
    source: np.ndarray, h: np.ndarray, x: float, y: float, table: np.ndarray, weights: np.ndarray
) -> float:
    """The source at `h (x, y, 1)`, antialiased where `h` shrinks it. Borders are repeated.

    Overwrites `weights`, of shape `(2, MOST_TAPS)`.
    """
    last_y, last_x = source.shape[0] - 1, source.shape[1] - 1
    nearness = 1 / max(h[2, 0] * x + h[2, 1] * y + h[2, 2], 1e-9)
    u, v = (h[0, 0] * x + h[0, 1] * y + h[0, 2]) * nearness, (h[1, 0] * x + h[1, 1] * y + h[1, 2]) * nearness
    stretch_u = sqrt((h[0, 0] - u * h[2, 0]) ** 2 + (h[0, 1] - u * h[2, 1]) ** 2) * nearness
    stretch_v = sqrt((h[1, 0] - v * h[2, 0]) ** 2 + (h[1, 1] - v * h[2, 1]) ** 2) * nearness
    if not (-1 < u < last_x + 1 and -1 < v < last_y + 1):
        return source[int(clamp(v, last_y)), int(clamp(u, last_x))]
    across, down = weights[0], weights[1]
    left, columns, sum_across = _taps(u, min(max(stretch_u, 1), WIDEST_STRETCH), table, across)
    top, rows, sum_down = _taps(v, min(max(stretch_v, 1), WIDEST_STRETCH), table, down)
    inside, total = left >= 0 and left + columns <= last_x, 0.0
    for row in range(rows):
        line, part = source[np.uint64(clamp(top + row, last_y))], np.float32(0)
        for tap in range(columns):
            part += across[tap] * line[np.uint64(left + tap if inside else clamp(left + tap, last_x))]
        total += down[row] * part
    return total / (sum_across * sum_down)


@allocating_band_kernel
def _warp_band(
    band: int, worker: int, source: Any, homography: Any, flow: Any, table: Any, result: Any
) -> None:
    weights = np.empty((2, MOST_TAPS), np.float32)
    scale = result.shape[1] / flow.shape[1]
    for y in range(band * BAND_ROWS, min((band + 1) * BAND_ROWS, len(result))):
        for x in range(result.shape[1]):
            low_x, low_y = (x + 0.5) / scale - 0.5, (y + 0.5) / scale - 0.5
            moved_x = x + scale * bilinear_at(flow[..., 0], low_x, low_y)[0]
            moved_y = y + scale * bilinear_at(flow[..., 1], low_x, low_y)[0]
            result[y, x] = warp_pixel(source, homography, moved_x, moved_y, table, weights)


def warp(
    source: np.ndarray,
    homography: np.ndarray,
    size: tuple[int, int],
    *,
    flow: np.ndarray = NO_FLOW,
    interpolation: str = "lanczos",
    threads: int | None = None,
) -> np.ndarray:
    """A float32 plane of `size` whose pixel `p` shows `source` at `homography (p + flow(p))`.

    `flow` is `(h, w, 2)` on a coarser grid over the result, in that grid's pixels.
    """
    result = np.empty(size, np.float32)
    source = np.require(source, np.float32, ["C", "W"])
    step = bind(
        _warp_band, source, np.array(homography, np.float64), flow, kernel_table(interpolation), result
    )
    run_bands(ceil(size[0] / BAND_ROWS), step, threads=threads)
    return result


def reduction_taps(scale: int) -> np.ndarray:
    """The bicubic reduction's filter, centred on a pixel: it gives the reduced image at every offset."""
    _, weights = axis_weights(np.zeros(1), 1 / scale, "bicubic")
    return weights[0, :-1].astype(np.float32)
