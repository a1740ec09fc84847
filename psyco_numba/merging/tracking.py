"""A step of Lucas and Kanade's method on a tile's cells, over windows of several sizes."""

import numpy as np

from psyco_numba.merging.agreement import Misfit
from psyco_numba.merging.cells import CELL, PLAIN_SUMS, area, get, halved, put
from psyco_numba.merging.filters import doubled, smoothed
from psyco_numba.runtime.jit import leaf_kernel
from psyco_numba.runtime.vectors import LANES, larger, splat

WINDOWS = 1.4, 3.5, 10.0
"""The sigmas, in input pixels, of the windows over which flow is fitted."""
DAMPING = 1.0
SIGNIFICANT = 0.4


@leaf_kernel
def _moments(sums: np.ndarray, misfit: Misfit, noise: float, flow: np.ndarray, result: np.ndarray) -> None:
    """Overwrite `result` with each cell's weighted normal equations for the flow: xx, xy, yy, x and y."""
    for at in range(0, area(flow), LANES):
        weight, lighting = splat(1.0) / (splat(noise) + get(misfit.energy, at)), get(misfit.lighting, at)
        slopes, u, v = sums[PLAIN_SUMS:], get(flow, at, 0), get(flow, at, 1)
        xx, xy, yy = get(slopes, at, 2), get(slopes, at, 3), get(slopes, at, 4)
        x = xx * u + xy * v - get(slopes, at, 5) + lighting * get(slopes, at, 0)
        y = xy * u + yy * v - get(slopes, at, 6) + lighting * get(slopes, at, 1)
        for plane, value in enumerate((xx, xy, yy, x, y)):
            put(result, at, plane, weight * value)


@leaf_kernel
def _solve(means: np.ndarray, damping: float, wider: np.ndarray, result: np.ndarray) -> None:
    """Overwrite `result` with the equations' answer less `wider`, then with how far they prefer it."""
    for at in range(0, area(wider), LANES):
        xx, yy = get(means, at, 0) + splat(damping), get(means, at, 2) + splat(damping)
        xy, x, y = get(means, at, 1), get(means, at, 3), get(means, at, 4)
        determinant = larger(xx * yy - xy * xy, splat(damping**2))
        u = (yy * x - xy * y) / determinant - get(wider, at, 0)
        v = (xx * y - xy * x) / determinant - get(wider, at, 1)
        for plane, value in enumerate((u, v, (xx * u + (xy + xy) * v) * u + yy * v * v)):
            put(result, at, plane, value)


def _fit(
    moments: np.ndarray, flow: np.ndarray, sigma: float, step: int, wider: np.ndarray | None
) -> np.ndarray:
    """The flow `(2, h, w)` over windows of `sigma`, held near `flow`. A value stands for `step` pixels.

    It is that of the `wider` windows, except where these contradict it.
    """
    damping, found = DAMPING * (CELL / sigma) ** 2, np.empty((3, *flow.shape[1:]), np.float32)
    means = smoothed(np.concatenate((moments[:3], moments[3:] + damping * flow)), sigma / step)
    _solve(means, damping, np.zeros_like(flow) if wider is None else wider, found)
    if wider is None:
        return found[:2]
    surprise = np.square(smoothed(found[2], sigma / step))
    return wider + surprise / (surprise + (SIGNIFICANT * (CELL / sigma) ** 2) ** 2) * found[:2]


def better_flow(flow: np.ndarray, sums: np.ndarray, misfit: Misfit, noise: float) -> np.ndarray:
    """`flow`, moved by up to a pixel, given the `sums` of `compare_band` with slopes.

    Each place takes the widest of `WINDOWS` whose answer the narrower ones do not contradict, so that
    noise does not shake a scene that moves as one.
    """
    moments, (narrow, middle, wide) = np.empty((5, *flow.shape[1:]), np.float32), WINDOWS
    _moments(sums, misfit, noise, flow, moments)
    fewer = halved(moments), halved(flow)
    answer = _fit(*fewer, middle, 2 * CELL, _fit(*fewer, wide, 2 * CELL, None))
    answer = _fit(moments, flow, narrow, CELL, doubled(answer))
    return flow + (answer - flow).clip(-1, 1)
