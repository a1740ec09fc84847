"""One plane of a scene as a reference shows it: cut out and aligned with the input."""

from collections.abc import Callable
from math import ceil, floor
from typing import NamedTuple

import cv2
import numpy as np

from psyco_numba.align import flow as alignment
from psyco_numba.align.homography import corners, jacobian, project, scaling, translation
from psyco_numba.align.photograph import Photograph, Window
from psyco_numba.align.registration import Match
from psyco_numba.align.warp import warp
from psyco_numba.imaging.resample import reduce, resize
from psyco_numba.references import optics
from psyco_numba.references.quantisation import BLOCK

MARGIN = 8  # input pixels of context round a reference's outline


class Aligned(NamedTuple):
    """A plane of the reference on the result's grid, and maps on the input's.

    `weights` say where it is fit to measure from, and `inside` is 1 where it shows the scene, else 0.
    """

    plane: np.ndarray
    spread: np.ndarray
    weights: np.ndarray
    inside: np.ndarray


def zoom_of(match: Match) -> float:
    """Reference pixels for each input pixel, along the direction in which there are most."""
    return float(np.linalg.svdvals(jacobian(match.homography, match.points.mean(axis=0)))[0])


def _bounds(points: np.ndarray, margin: float, shape: tuple[int, int]) -> Window:
    """The part of an image round `points`, from a JPEG block's corner; all if one is past the horizon."""
    if np.isnan(points).any():
        return slice(0, shape[0]), slice(0, shape[1])
    (left, top), (right, bottom) = points.min(axis=0) - margin, points.max(axis=0) + margin
    return (
        slice(max(floor(top / BLOCK) * BLOCK, 0), min(ceil(bottom), shape[0])),
        slice(max(floor(left / BLOCK) * BLOCK, 0), min(ceil(right), shape[1])),
    )


class View:
    """The `window` of an image that a reference covers under one homography."""

    def __init__(
        self, image: Photograph, reference: Photograph, match: Match, scale: int, threads: int | None
    ) -> None:
        self._reference, self._scale, self._threads = reference, scale, threads
        outline = project(np.linalg.inv(match.homography), corners(reference.shape))
        self.window = rows, columns = _bounds(outline, MARGIN, image.shape)
        self._shape = rows.stop - rows.start, columns.stop - columns.start
        self._to_reference = match.homography @ translation(columns.start, rows.start)
        zoom = zoom_of(match)
        self._source = _bounds(
            project(self._to_reference, corners(self._shape)), 4 * MARGIN * zoom, reference.shape
        )
        self._shrink = min(2 * scale / zoom, 1)
        self._valid = cv2.erode(image.valid[self.window].astype(np.uint8), np.ones((5, 5), np.uint8))
        self._flow = np.zeros((*self._shape, 2), np.float32)
        self.inside = self._covered()
        """1 where both photographs show the scene, and 0 elsewhere."""

    def _covered(self) -> np.ndarray:
        grid = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in self._shape[::-1])))
        places = np.nan_to_num(project(self._to_reference, grid + self._flow), nan=-1).clip(-1, 2**30)
        x, y = np.moveaxis(np.rint(places).astype(np.intp), 2, 0)
        height, width = self._reference.shape
        shown = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        shown[shown] = self._reference.valid[y[shown], x[shown]]
        return (cv2.erode(shown.astype(np.uint8), np.ones((3, 3), np.uint8)) * self._valid).astype(np.float32)

    def _warper(self, index: int | None) -> Callable[[], np.ndarray]:
        """A function that warps a plane of the reference, or its overall plane, by the latest flow."""
        rows, columns = self._source
        source = (
            self._reference.overall(self._source)
            if index is None
            else self._reference.plane(index, self._source)
        )
        before = source.shape
        if self._shrink < 1:
            source = resize(
                source,
                (ceil(before[0] * self._shrink), ceil(before[1] * self._shrink)),
                "lanczos",
                self._threads,
            )
        homography = (
            scaling(source.shape[1] / before[1], source.shape[0] / before[0])
            @ translation(-columns.start, -rows.start)
            @ self._to_reference
            @ scaling(1 / self._scale, 1 / self._scale)
        )
        size = self._shape[0] * self._scale, self._shape[1] * self._scale
        return lambda: warp(source, homography, size, flow=self._flow, threads=self._threads)

    def align(self, low: np.ndarray) -> Aligned:
        """Fit the flow and the blur to `low`, the overall plane of the window, and warp the reference's."""
        scale, threads, warped = self._scale, self._threads, self._warper(None)
        unmoved = warped()
        self._flow = alignment.align(low, alignment.as_reduced(unmoved, scale), self.inside, threads)
        moved = warped()
        weights = self._trust(low, moved)
        tone = optics.fit_tone(low, moved, weights, threads)
        spread = optics.fit_spread(low, tone(moved), weights, threads)
        del moved
        dense = alignment.as_reduced(optics.respread(tone(unmoved), spread, scale), scale)
        del unmoved
        self._flow = alignment.refine(low, dense, self.inside, self._flow, alignment.FINE_WINDOWS, threads)
        del dense
        moved = tone(warped())
        weights = self._trust(low, optics.respread(moved, spread, scale))
        return Aligned(moved, optics.fit_spread(low, moved, weights, threads), weights, self._covered())

    def _trust(self, low: np.ndarray, warped: np.ndarray) -> np.ndarray:
        seen = reduce(warped, self._scale, threads=self._threads)
        weights = alignment.trust(alignment.misfit(low, seen, self.inside)[0], self.inside)
        return cv2.erode(weights, np.ones((5, 5), np.uint8))  # filters carry an error this far

    def warp(self, index: int) -> np.ndarray:
        """A plane of the reference, moved as `align` moved the overall one."""
        return self._warper(index)()
