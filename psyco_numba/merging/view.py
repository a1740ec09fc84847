"""One frame as a tile of the base sees it, and the fine tracking of its motion.

A frame is never interpolated, which would blur its aliasing away. Each pixel of the base is given the
frame's nearest pixel, with the shift of under half a pixel at which that one really lies.
"""

from typing import NamedTuple

import cv2
import numpy as np

from psyco_numba.align.homography import corners, jacobian, project, translation
from psyco_numba.align.photograph import Photograph, Window
from psyco_numba.align.statistics import block_mean, local_mean, on_fine_grid
from psyco_numba.merging.exposure import ToneCurve
from psyco_numba.merging.grid import BAND_ROWS, Grid
from psyco_numba.merging.placement import Placement
from psyco_numba.runtime.driver import bind
from psyco_numba.runtime.jit import band_kernel

FLOW_STEP = 2
"""Input pixels between the points at which flow is kept."""
WINDOWS = 1.4, 3.5, 10.0
"""The sigmas, in input pixels, of the windows over which flow is fitted."""
DAMPING = 1.0
SIGNIFICANT = 0.4
PLAY = 6
"""Pixels by which tracking may leave the coarse flow."""
_FURTHEST = 0.52  # the spline's window loses a millionth of the weight of a sample this far out


def read_planes(
    photograph: Photograph, window: Window, tones: tuple[ToneCurve, ...] = ()
) -> list[np.ndarray]:
    """The overall plane, then the two chroma planes of RGB or each of several bands."""
    bands = [photograph.band(index, window) for index in range(photograph.count)]
    if tones:
        bands = [curve(band) for curve, band in zip(tones, bands, strict=True)]
    if len(bands) == 1:
        return bands
    overall = photograph.mix(bands)
    return [overall, bands[0] - overall, bands[2] - overall] if photograph.rgb else [overall, *bands]


class Samples(NamedTuple):
    """For each pixel of a tile, the nearest pixel of a frame's window."""

    indices: np.ndarray
    shifts: np.ndarray
    """`(2, h, w)`: where it lies, from the tile's pixel."""
    present: np.ndarray
    """1 where there is one, else 0."""


@band_kernel
def _snap_band(
    band: int,
    worker: int,
    homography: np.ndarray,
    backwards: np.ndarray,
    flow: np.ndarray,
    valid: np.ndarray,
    samples: Samples,
) -> None:
    """Overwrite `samples`. `backwards` takes a small step in the frame to one in the tile."""
    h, (height, width) = homography, valid.shape
    for y in range(band * BAND_ROWS, (band + 1) * BAND_ROWS):
        for x in range(flow.shape[1]):
            moved_x, moved_y = x + flow[y, x, 0], y + flow[y, x, 1]
            nearness = 1 / (h[2, 0] * moved_x + h[2, 1] * moved_y + h[2, 2])
            u = (h[0, 0] * moved_x + h[0, 1] * moved_y + h[0, 2]) * nearness
            v = (h[1, 0] * moved_x + h[1, 1] * moved_y + h[1, 2]) * nearness
            column, row = np.rint(u), np.rint(v)
            shift_x = backwards[0, 0] * (column - u) + backwards[0, 1] * (row - v)
            shift_y = backwards[1, 0] * (column - u) + backwards[1, 1] * (row - v)
            index, present = 0, 0 <= column < width and 0 <= row < height
            if present:
                index = int(row) * width + int(column)
                present = valid[int(row), int(column)] and max(abs(shift_x), abs(shift_y)) < _FURTHEST
            samples.indices[y, x], samples.present[y, x] = index, present
            samples.shifts[0, y, x], samples.shifts[1, y, x] = (shift_x, shift_y) if present else (0.0, 0.0)


class View:
    """The part of a placed frame under the tile of `grid` whose first pixel is `origin`, as `(y, x)`."""

    def __init__(self, placement: Placement, grid: Grid, origin: tuple[int, int]) -> None:
        self._grid, step = grid, FLOW_STEP / placement.factor
        first_y, first_x = ((start + FLOW_STEP / 2) / placement.factor - 0.5 for start in origin)
        self.flow = cv2.warpAffine(
            placement.flow,
            np.array([[step, 0, first_x], [0, step, first_y]]),
            (grid.shape[1] // FLOW_STEP, grid.shape[0] // FLOW_STEP),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        homography = placement.homography @ translation(origin[1], origin[0])
        reach = (float(np.abs(self.flow).max()) + PLAY) * np.sign(corners(grid.shape))
        outline = np.nan_to_num(project(homography, corners(grid.shape) + reach))
        size = np.array(placement.photograph.shape[::-1])
        left, top = outline.min(axis=0).clip(0, size - 1).astype(int)
        right, bottom = outline.max(axis=0).clip(0, size - 1).astype(int) + 1
        window = np.s_[top:bottom, left:right]
        self._planes = read_planes(placement.photograph, window, placement.tones)
        self._valid = placement.photograph.valid[window].copy()
        self._homography = translation(-left, -top) @ homography
        self._backwards = np.linalg.pinv(jacobian(homography, np.array(grid.shape[::-1]) / 2))
        coarse = np.empty((3, *grid.shape), np.float32)
        self.samples = Samples(np.empty(grid.shape, np.intp), coarse[:2], coarse[2])
        self._snap()

    def _snap(self) -> None:
        flow = on_fine_grid(self.flow, FLOW_STEP)
        self._grid.run(bind(_snap_band, self._homography, self._backwards, flow, self._valid, self.samples))

    def values(self, plane: int) -> np.ndarray:
        """A plane of the frame at `samples`."""
        return self._planes[plane].take(self.samples.indices)

    def track(self, residual: np.ndarray, gradient: np.ndarray, weights: np.ndarray) -> None:
        """Take a step of Lucas and Kanade's method, given the prediction's `gradient` `(2, h, w)`.

        `weights` are inverse variances. Each place takes the widest of `WINDOWS` whose answer the narrower
        ones do not contradict, so that noise does not shake a scene that moves as one.
        """
        (across, down), (pull_x, pull_y) = gradient, weights * gradient
        pairs = (pull_x, across), (pull_x, down), (pull_y, down), (pull_x, residual), (pull_y, residual)
        xx, xy, yy, x, y = (block_mean(first * second, FLOW_STEP) for first, second in pairs)
        u, v = cv2.split(self.flow)
        moments = [xx, xy, yy, xx * u + xy * v - x, xy * u + yy * v - y, u, v]
        answer = None
        for sigma in reversed(WINDOWS):
            xx, xy, yy, x, y, mean_u, mean_v = (local_mean(each, sigma / FLOW_STEP) for each in moments)
            damping = DAMPING / sigma**2
            x += damping * mean_u
            y += damping * mean_v
            xx += damping
            yy += damping
            determinant = np.maximum(xx * yy - xy * xy, damping**2)
            found = (yy * x - xy * y) / determinant, (xx * y - xy * x) / determinant
            if answer is not None:
                du, dv = found[0] - answer[0], found[1] - answer[1]
                surprise = local_mean(xx * du * du + 2 * xy * du * dv + yy * dv * dv, sigma / FLOW_STEP)
                surprise = (surprise * (sigma**2 / SIGNIFICANT)) ** 2
                share = surprise / (1 + surprise)
                found = answer[0] + share * du, answer[1] + share * dv
            answer = found
        self.flow += (cv2.merge(answer) - self.flow).clip(-1, 1)
        self._snap()
