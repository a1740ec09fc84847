"""One frame as a tile of the base sees it, and the fine tracking of its motion.

A frame is never interpolated, which would blur its aliasing away. Each pixel of the base is given the
frame's nearest pixel, with the shift of under half a pixel at which that one really lies.
"""

from typing import NamedTuple

import cv2
import numpy as np

from psyco_numba.align.homography import corners, jacobian, project, translation
from psyco_numba.align.photograph import Photograph, Window
from psyco_numba.align.statistics import local_mean, on_fine_grid
from psyco_numba.merging.exposure import ToneCurve
from psyco_numba.merging.grid import Grid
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
_FURTHEST = np.float32(0.55)  # a patch soon goes astray beyond its pixel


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
    y: int, worker: int, places: np.ndarray, backwards: np.ndarray, shape: tuple[int, int], samples: Samples
) -> None:
    """Overwrite `samples`, given each pixel's `x` and `y`, `(2, h, w)`, in a window of this `shape`.

    `backwards` takes a small step in the frame to one in the tile. With no branches, the loop is vectorised.
    """
    height, width, zero = np.float32(shape[0]), np.float32(shape[1]), np.float32(0)
    xx, xy, yx, yy = backwards[0, 0], backwards[0, 1], backwards[1, 0], backwards[1, 1]
    indices, shifts, presence = samples
    for x in range(places.shape[2]):
        u, v = places[0, y, x], places[1, y, x]
        column, row = np.rint(u), np.rint(v)
        shift_x, shift_y = xx * (column - u) + xy * (row - v), yx * (column - u) + yy * (row - v)
        inside = (column >= zero) & (column < width) & (row >= zero) & (row < height)
        present = inside & (abs(shift_x) < _FURTHEST) & (abs(shift_y) < _FURTHEST)
        row, column = row if present else zero, column if present else zero
        indices[y, x], presence[y, x] = np.int32(row) * shape[1] + np.int32(column), present
        shifts[0, y, x], shifts[1, y, x] = shift_x if present else zero, shift_y if present else zero


def _halved(plane: np.ndarray) -> np.ndarray:
    """The sums of 2x2 blocks."""
    rows = plane[..., ::2, :] + plane[..., 1::2, :]
    return rows[..., ::2] + rows[..., 1::2]


def _fit_flow(moments: np.ndarray, sigma: float, step: int, wider: np.ndarray | None) -> np.ndarray:
    """The flow `(2, h, w)` over windows of `sigma`, from `moments` summed over blocks of `step` pixels.

    It is that of the `wider` windows, except where these contradict it.
    """
    xx, xy, yy, x, y, u, v = (local_mean(each, sigma / step) for each in moments)
    damping = DAMPING * (step / sigma) ** 2
    x += u * (damping * (FLOW_STEP / step) ** 2)
    y += v * (damping * (FLOW_STEP / step) ** 2)
    xx += damping
    yy += damping
    found = np.array([yy * x - xy * y, xx * y - xy * x]) / np.maximum(xx * yy - xy * xy, damping**2)
    if wider is None:
        return found
    du, dv = change = found - wider
    surprise = local_mean((xx * du + 2 * xy * dv) * du + yy * dv * dv, sigma / step)
    surprise = np.square(surprise * ((sigma / step) ** 2 / SIGNIFICANT))
    return wider + surprise / (1 + surprise) * change


class View:
    """The part of a placed frame under the tile of `grid` whose first pixel is `origin`, as `(y, x)`."""

    def __init__(self, placement: Placement, grid: Grid, origin: tuple[int, int]) -> None:
        self._grid, step = grid, FLOW_STEP / placement.factor
        first_y, first_x = ((start + FLOW_STEP / 2) / placement.factor - 0.5 for start in origin)
        flow = cv2.warpAffine(
            placement.flow,
            np.array([[step, 0, first_x], [0, step, first_y]]),
            (grid.shape[1] // FLOW_STEP, grid.shape[0] // FLOW_STEP),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        self._flow = np.array(cv2.split(flow))
        homography = placement.homography @ translation(origin[1], origin[0])
        reach = (float(np.abs(flow).max()) + PLAY) * np.sign(corners(grid.shape))
        outline = np.nan_to_num(project(homography, corners(grid.shape) + reach))
        size = np.array(placement.photograph.shape[::-1])
        left, top = outline.min(axis=0).clip(0, size - 1).astype(int)
        right, bottom = outline.max(axis=0).clip(0, size - 1).astype(int) + 1
        window = np.s_[top:bottom, left:right]
        self._planes = read_planes(placement.photograph, window, placement.tones)
        self._valid = placement.photograph.valid[window].copy()
        self._whole = self._valid.all()
        self._homography = translation(-left, -top) @ homography
        middle = np.array(grid.shape[::-1]) / 2
        self._backwards = np.linalg.pinv(jacobian(homography, middle)).astype(np.float32)
        coarse = np.empty((3, *grid.shape), np.float32)
        self.samples = Samples(np.empty(grid.shape, np.intp), coarse[:2], coarse[2])
        self._snap()

    def _snap(self) -> None:
        down, across = (
            np.arange(FLOW_STEP / 2 - 0.5, side, FLOW_STEP, dtype=np.float32) for side in self._grid.shape
        )
        points = cv2.merge([self._flow[0] + across, self._flow[1] + down[:, None]])
        moved = cv2.split(cv2.perspectiveTransform(points, self._homography))
        places = np.array([on_fine_grid(each, FLOW_STEP) for each in moved])
        self._grid.run((bind(_snap_band, places, self._backwards, self._valid.shape, self.samples),))
        if not self._whole:
            self.samples.present[:] *= self._valid.take(self.samples.indices)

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
        xx, xy, yy, x, y = (_halved(first * second) for first, second in pairs)
        u, v = self._flow
        moments = np.array([xx, xy, yy, xx * u + xy * v - x, xy * u + yy * v - y, u, v])
        fewer, (narrow, middle, wide) = _halved(moments), WINDOWS
        answer = _fit_flow(fewer, middle, 2 * FLOW_STEP, _fit_flow(fewer, wide, 2 * FLOW_STEP, None))
        answer = _fit_flow(moments, narrow, FLOW_STEP, np.array([on_fine_grid(each, 2) for each in answer]))
        self._flow += (answer - self._flow).clip(-1, 1)
        self._snap()
