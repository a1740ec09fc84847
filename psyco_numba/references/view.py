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
from psyco_numba.align.statistics import high_pass, local_mean, on_fine_grid
from psyco_numba.align.warp import warp
from psyco_numba.imaging.quantisation import BLOCK
from psyco_numba.imaging.resample import reduce, resize
from psyco_numba.references import optics

MARGIN = 8  # input pixels of context round a reference's outline
WIDE_WINDOWS, NARROW_WINDOWS = (2.5,), (1.4, 1.0)  # sigmas of the last steps of the flow
DOUBLED_FROM = 1.25  # result pixels for each of a reference's


class Aligned(NamedTuple):
    """A plane of the reference on the result's grid, and maps on the input's.

    `weights` say where it is fit to measure from, and `inside` is 1 where it shows the scene, else 0.
    `stretch` is the number of result pixels for each of the reference's. `roughness` is how far the flow
    strays from a smooth one, in result pixels.
    """

    plane: np.ndarray
    spread: np.ndarray
    weights: np.ndarray
    inside: np.ndarray
    stretch: float
    roughness: np.ndarray


def zoom_of(match: Match) -> float:
    """Reference pixels for each input pixel, along the direction in which there are most."""
    return float(np.linalg.svdvals(jacobian(match.homography, match.points.mean(axis=0)))[0])


def padded(plane: np.ndarray, multiple: int) -> np.ndarray:
    """`plane`, mirrored at its right and bottom until `multiple` divides its sides."""
    return np.pad(plane, [(0, -side % multiple) for side in plane.shape], "symmetric")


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
    """The `window` of an image that a reference covers under one homography.

    It is looked at on a grid that is `coarsening` times as coarse as the image's own. A reference with far
    fewer pixels than the result goes through `double`, if given, before it is warped.
    """

    def __init__(
        self,
        image: Photograph,
        reference: Photograph,
        match: Match,
        scale: int,
        threads: int | None,
        *,
        coarsening: int = 1,
        double: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        self._reference, self._threads, self.coarsening = reference, threads, coarsening
        self.scale = scale * coarsening
        """Result pixels for each of the view's."""
        outline = project(np.linalg.inv(match.homography), corners(reference.shape))
        self.window = rows, columns = _bounds(outline, MARGIN * coarsening, image.shape)
        valid = self.coarsen(image.valid[self.window].astype(np.float32)) > 0.99
        self._shape = valid.shape
        self._to_reference = (
            match.homography @ translation(columns.start, rows.start) @ scaling(coarsening, coarsening)
        )
        zoom = zoom_of(match) * coarsening
        self._source = _bounds(
            project(self._to_reference, corners(self._shape)), 4 * MARGIN * zoom, reference.shape
        )
        self._stretch = self.scale / zoom
        self._shrink = min(2 * self._stretch, 1)
        self._double = double if self._stretch > DOUBLED_FROM else None
        self._valid = cv2.erode(valid.astype(np.uint8), np.ones((5, 5), np.uint8))
        self._flow = np.zeros((*self._shape, 2), np.float32)
        self.inside = self._covered()
        """1 where both photographs show the scene, and 0 elsewhere."""

    def coarsen(self, plane: np.ndarray) -> np.ndarray:
        """A plane of the window on the view's grid."""
        if self.coarsening == 1:
            return plane
        return reduce(padded(plane, self.coarsening), self.coarsening, threads=self._threads)

    def on_image_grid(self, plane: np.ndarray) -> np.ndarray:
        """A map on the view's grid as one of the window."""
        rows, columns = self.window
        fine = on_fine_grid(plane.astype(np.float32, copy=False), self.coarsening)
        return fine[: rows.stop - rows.start, : columns.stop - columns.start]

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
        if self._double and index is None:
            source = self._double(source)
        elif self._shrink < 1:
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
            @ scaling(1 / self.scale, 1 / self.scale)
        )
        size = self._shape[0] * self.scale, self._shape[1] * self.scale
        return lambda: warp(source, homography, size, flow=self._flow, threads=self._threads)

    def align(self, low: np.ndarray) -> Aligned:
        """Fit the flow and the blur to `low`, the overall plane of the window, and warp the reference's."""
        scale, threads, warped = self.scale, self._threads, self._warper(None)
        unmoved = warped()
        self._flow = alignment.align(low, alignment.as_reduced(unmoved, scale), self.inside, threads)
        moved = warped()
        weights = self._trust(low, moved)
        tone = optics.fit_tone(low, moved, weights, threads)
        spread = optics.fit_spread(low, tone(moved), weights, threads)
        del moved
        dense = alignment.as_reduced(optics.respread(tone(unmoved), spread, scale), scale)
        del unmoved
        self._flow = self._refined(low, dense)
        del dense
        moved = tone(warped())
        weights = self._trust(low, optics.respread(moved, spread, scale))
        spread = optics.fit_spread(low, moved, weights, threads)
        roughness = scale * np.sqrt(local_mean((high_pass(self._flow, 3) ** 2).sum(axis=2), 2))
        return Aligned(moved, spread, weights, self._covered(), self._stretch, roughness)

    def _refined(self, low: np.ndarray, dense: np.ndarray) -> np.ndarray:
        """The flow from narrow windows where they fit better than chance would, else from a wide one."""
        inside, threads = self.inside, self._threads
        wide = alignment.refine(low, dense, inside, self._flow, WIDE_WINDOWS, threads)
        narrow = alignment.refine(low, dense, inside, wide, NARROW_WINDOWS, threads)
        seen = (alignment.sample(dense, flow, threads)[0] for flow in (wide, narrow))
        before, after = (local_mean(inside * alignment.misfit(low, each, inside)[0] ** 2, 3) for each in seen)
        share = ((np.log((before + 1e-3) / (after + 1e-3)) - 0.15) / 0.3).clip(0, 1)
        return wide + share[..., None] * (narrow - wide)

    def _trust(self, low: np.ndarray, warped: np.ndarray) -> np.ndarray:
        seen = reduce(warped, self.scale, threads=self._threads)
        weights = alignment.trust(alignment.misfit(low, seen, self.inside)[0], self.inside)
        return cv2.erode(weights, np.ones((5, 5), np.uint8))  # filters carry an error this far

    def warp(self, index: int | None) -> np.ndarray:
        """A plane of the reference, or its overall one, moved by the flow that `align` found, if any."""
        return self._warper(index)()
