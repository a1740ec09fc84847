"""Dense sub-pixel alignment of a warped reference with the input.

A homography leaves errors from lens distortion and depth. They are measured as a flow: input pixel `p`
shows what the warped reference has at `p + flow(p)`. The reference is compared as the camera would have
reduced it at that very offset, so that aliasing helps the fit instead of biasing it.
"""

from math import ceil, floor
from typing import Any

import cv2
import numpy as np

from psyco_numba.align.features import to_bytes
from psyco_numba.align.statistics import TINY, high_pass, local_gain, local_mean, typical
from psyco_numba.align.warp import BAND_ROWS, clamp, reduction_taps
from psyco_numba.imaging.resample import cubic_weights
from psyco_numba.runtime.driver import bind, run_bands
from psyco_numba.runtime.jit import band_kernel

# Window sizes (sigmas, in input pixels) of successive steps. Wide ones converge from further away.
COARSE_WINDOWS = (10.0, 6.0, 4.0, 3.0)
DAMPING = 0.03
OUTLIER = 20.0
SMALLEST_FOR_DIS = 64


@band_kernel
def _sample_band(band: int, worker: int, dense: Any, flow: Any, result: Any) -> None:
    scale = len(dense) // len(flow)
    for y in range(band * BAND_ROWS, min((band + 1) * BAND_ROWS, len(flow))):
        for x in range(flow.shape[1]):
            u, v = (x + 0.5 + flow[y, x, 0]) * scale - 0.5, (y + 0.5 + flow[y, x, 1]) * scale - 0.5
            left, top = floor(u), floor(v)
            across, across_slope = cubic_weights(u - left)
            down, down_slope = cubic_weights(v - top)
            value = slope_x = slope_y = 0.0
            for row in range(4):
                line, level, slope = dense[clamp(top + row - 1, len(dense) - 1)], 0.0, 0.0
                for tap in range(4):
                    pixel = line[clamp(left + tap - 1, len(line) - 1)]
                    level += across[tap] * pixel
                    slope += across_slope[tap] * pixel
                value += down[row] * level
                slope_x += down[row] * slope
                slope_y += down_slope[row] * level
            result[0, y, x], result[1, y, x], result[2, y, x] = value, slope_x * scale, slope_y * scale


def sample(dense: np.ndarray, flow: np.ndarray, threads: int | None) -> np.ndarray:
    """`dense` at each moved input pixel, and its slopes in x and y over one such pixel: `(3, h, w)`."""
    result = np.empty((3, *flow.shape[:2]), np.float32)
    run_bands(ceil(len(flow) / BAND_ROWS), bind(_sample_band, dense, flow, result), threads=threads)
    return result


def as_reduced(warped: np.ndarray, scale: int) -> np.ndarray:
    """What reduction would give if an input pixel were centred on each pixel of `warped`."""
    taps = reduction_taps(scale)
    return cv2.sepFilter2D(warped, -1, taps, taps, borderType=cv2.BORDER_REFLECT)


def misfit(low: np.ndarray, seen: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What `seen` leaves unexplained in `low`, whatever the local exposure, and the local gain."""
    target, guide = high_pass(low, 2), high_pass(seen, 2)
    gain = local_gain(target, guide, weights, 8)
    return target - gain * guide, gain


def trust(residual: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Cauchy weights, which give little say to places that fit far worse than the rest."""
    energy = local_mean(residual * residual, 1)
    return inside / (1 + energy / (OUTLIER * typical(energy, inside) + TINY))


@band_kernel
def _solve_band(band: int, worker: int, moments: Any, prior: Any, damping: Any, flow: Any) -> None:
    """Move `flow`, by a pixel at most, to each window's least-squares answer, held near `prior`."""
    all_xx, all_xy, all_yy, all_x, all_y = moments
    for y in range(band * BAND_ROWS, min((band + 1) * BAND_ROWS, len(flow))):
        for x in range(flow.shape[1]):
            xx, xy, yy = all_xx[y, x] + damping, all_xy[y, x], all_yy[y, x] + damping
            pull_x, pull_y = all_x[y, x] + damping * prior[y, x, 0], all_y[y, x] + damping * prior[y, x, 1]
            determinant = max(xx * yy - xy * xy, damping * damping)
            flow[y, x, 0] += min(max((yy * pull_x - xy * pull_y) / determinant - flow[y, x, 0], -1), 1)
            flow[y, x, 1] += min(max((xx * pull_y - xy * pull_x) / determinant - flow[y, x, 1], -1), 1)


def refine(
    low: np.ndarray,
    dense: np.ndarray,
    inside: np.ndarray,
    flow: np.ndarray,
    windows: tuple[float, ...],
    threads: int | None,
) -> np.ndarray:
    """Improve `flow` `(h, w, 2)` by a step of Lucas and Kanade's method for each of `windows`.

    `dense` comes from `as_reduced`, and `inside` is 1 where it shows the scene and 0 elsewhere.
    """
    flow, weights = flow.copy(), inside
    for sigma in windows:
        seen, *slopes = sample(dense, flow, threads)
        residual, gain = misfit(low, seen, weights)
        weights = trust(residual, inside)
        across, down = (gain * high_pass(slope, 2) for slope in slopes)
        aim = residual + across * flow[..., 0] + down * flow[..., 1]
        pairs = (across, across), (across, down), (down, down), (across, aim), (down, aim)
        sums = tuple(local_mean(weights * first * second, sigma) for first, second in pairs)
        damping = DAMPING * typical(sums[0] + sums[2], inside) + TINY
        step = bind(_solve_band, sums, local_mean(flow, sigma), damping, flow)
        run_bands(ceil(len(flow) / BAND_ROWS), step, threads=threads)
    return flow


def _texture(plane: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """A plane without its exposure: uint8, with the same contrast everywhere."""
    detail = high_pass(plane, 4) * inside
    energy = local_mean(detail * detail, 6)
    return to_bytes(detail / np.sqrt(energy + 0.1 * energy.mean() + TINY))


def align(
    low: np.ndarray, dense: np.ndarray, inside: np.ndarray, threads: int | None, halvings: int = 0
) -> np.ndarray:
    """A first flow: the one near zero, or DIS optical flow where depth makes that fit clearly better.

    DIS works on the planes after so many `halvings`.
    """
    still = np.zeros((*low.shape, 2), np.float32)
    near = refine(low, dense, inside, still, COARSE_WINDOWS, threads)
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(halvings)
    # DIS wants room for its pyramid, which a thin strip does not give it.
    margins = [(0, max(SMALLEST_FOR_DIS - side, 0)) for side in low.shape]
    textures = (np.pad(_texture(plane, inside), margins) for plane in (low, sample(dense, still, threads)[0]))
    far = search.calc(*textures, None)[: low.shape[0], : low.shape[1]]  # type: ignore[call-overload]
    far = refine(low, dense, inside, far, COARSE_WINDOWS[-2:], threads)
    near_error, far_error = (
        local_mean(misfit(low, sample(dense, flow, threads)[0], inside)[0] ** 2, 3) for flow in (near, far)
    )
    return np.where((far_error < 0.7 * near_error)[..., None], far, near)
