"""One frame as a tile of the base sees it, and where its samples lie.

A frame is never interpolated, which would blur its aliasing away. Each pixel of the base is given the
frame's nearest pixel, with the shift of under half a pixel at which that one really lies.
"""

import cv2
import numpy as np

from psyco_numba.align.homography import corners, jacobian, project, translation
from psyco_numba.align.photograph import Photograph, Window
from psyco_numba.merging.agreement import Misfit
from psyco_numba.merging.cells import CELL, PLAIN_SUMS, SLOPE_SUMS, Samples, compare_band, on_pixels
from psyco_numba.merging.exposure import ToneCurve
from psyco_numba.merging.grid import Grid
from psyco_numba.merging.placement import Placement
from psyco_numba.merging.tracking import better_flow
from psyco_numba.runtime.driver import bind
from psyco_numba.runtime.jit import band_kernel
from psyco_numba.runtime.vectors import pointer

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


@band_kernel
def _snap_band(
    y: int,
    worker: int,
    flow: np.ndarray,
    homography: np.ndarray,
    backwards: np.ndarray,
    shape: tuple[int, int],
    inside: np.ndarray,
    samples: Samples,
) -> None:
    """Overwrite `samples`, where `homography` takes each pixel plus its `flow` into a window of this `shape`.

    `backwards` takes a small step in the frame to one in the tile. With no branches, the loop is vectorised.
    """
    height, width, zero = np.float32(shape[0]), np.float32(shape[1]), np.float32(0)
    xx, xy, yx, yy = backwards[0, 0], backwards[0, 1], backwards[1, 0], backwards[1, 1]
    to = pointer(homography)
    a, b, c, d, e, f, g, h, i = to[0], to[1], to[2], to[3], to[4], to[5], to[6], to[7], to[8]
    indices, shifts, presence = samples
    for x in range(inside.shape[1]):
        across, down = np.float32(np.int32(x)) + flow[0, y, x], np.float32(y) + flow[1, y, x]
        nearness = np.float32(1) / (g * across + h * down + i)
        u, v = (a * across + b * down + c) * nearness, (d * across + e * down + f) * nearness
        column, row = np.rint(u), np.rint(v)
        shift_x, shift_y = xx * (column - u) + xy * (row - v), yx * (column - u) + yy * (row - v)
        within = (column >= zero) & (column < width) & (row >= zero) & (row < height)
        present = within & (abs(shift_x) < _FURTHEST) & (abs(shift_y) < _FURTHEST) & (inside[y, x] > zero)
        row, column = row if present else zero, column if present else zero
        indices[y, x], presence[y, x] = np.int32(row) * shape[1] + np.int32(column), present
        shifts[0, y, x], shifts[1, y, x] = shift_x if present else zero, shift_y if present else zero


class View:
    """The part of a placed frame under the tile of `grid` whose first pixel is `origin`, as `(y, x)`.

    It has samples only where `inside` is 1.
    """

    def __init__(self, placement: Placement, grid: Grid, origin: tuple[int, int], inside: np.ndarray) -> None:
        self._grid, self._inside, step = grid, inside, CELL / placement.factor
        first_y, first_x = ((start + CELL / 2) / placement.factor - 0.5 for start in origin)
        flow = cv2.warpAffine(
            placement.flow,
            np.array([[step, 0, first_x], [0, step, first_y]]),
            (grid.shape[1] // CELL, grid.shape[0] // CELL),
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
        self._planes = [
            *map(np.ascontiguousarray, read_planes(placement.photograph, window, placement.tones))
        ]
        self._valid = placement.photograph.valid[window].copy()
        self._whole = self._valid.all()
        self._homography = (translation(-left, -top) @ homography).astype(np.float32)
        middle = np.array(grid.shape[::-1]) / 2
        self._backwards = np.linalg.pinv(jacobian(homography, middle)).astype(np.float32)
        coarse = np.empty((3, *grid.shape), np.float32)
        self.samples = Samples(np.empty(grid.shape, np.uint32), coarse[:2], coarse[2])
        self._snap()

    def _snap(self) -> None:
        maps = on_pixels(self._flow), self._homography, self._backwards
        self._grid.run((bind(_snap_band, *maps, self._valid.shape, self._inside, self.samples),))
        if not self._whole:
            self.samples.present[:] *= self._valid.take(self.samples.indices)

    def _compare(self, plane: int, predicted: np.ndarray, count: int) -> np.ndarray:
        sums = np.empty((count, *self._flow.shape[1:]), np.float32)
        self._grid.run((bind(compare_band, self._planes[plane], self.samples, predicted, sums),), rows=CELL)
        return sums

    def misfit(self, plane: int, predicted: np.ndarray, usual: np.ndarray) -> Misfit:
        """How a plane differs from what `Grid.sample` `predicted`, which is overwritten."""
        return Misfit.of(predicted[0], self._compare(plane, predicted, PLAIN_SUMS), usual)

    def track(self, predicted: np.ndarray, usual: np.ndarray, noise: float) -> None:
        """Follow the motion better, given what `Grid.sample` `predicted` with its gradient."""
        sums = self._compare(0, predicted, PLAIN_SUMS + SLOPE_SUMS)
        self._flow = better_flow(self._flow, sums, Misfit.of(predicted[0], sums, usual), noise)
        self._snap()
