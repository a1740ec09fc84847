"""Merging one tile: track each frame, weight its pixels and solve, in rounds."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from psyco_numba.align.photograph import Photograph
from psyco_numba.align.statistics import TINY, high_pass, local_mean
from psyco_numba.merging.agreement import WINDOW, Misfit, Tolerance, novelty
from psyco_numba.merging.camera import Camera, blur_taps
from psyco_numba.merging.grid import COLUMN_MULTIPLE, ROW_MULTIPLE, Grid, rim
from psyco_numba.merging.placement import Placement
from psyco_numba.merging.prior import prior_for
from psyco_numba.merging.solver import Evidence, solve
from psyco_numba.merging.view import View, read_planes
from psyco_numba.runtime.integers import round_up

MARGIN = 12
"""Input pixels of context on each side of a tile."""
ROUNDS = 3
STEPS, CHROMA_STEPS = 16, 8
UNRESOLVED = 0.2, 0.02
"""The share of the base's fine contrast that a true frame may leave unexplained: at first, and later."""
UNRESOLVED_BIAS = 0.002
GRAIN = 0.1
NOISE_FLOOR = 0.5
BASE_WEIGHT = 0.33
MODEL_ERROR = 0.007
LEAST_NOVELTY = 0.2
"""A frame is left out of a tile if no more than this share of it is new."""
_GRAIN_TAPS = np.array([1, -2, 1], np.float32) / np.float32(np.sqrt(6))


class Scene(NamedTuple):
    """The base frame, its single-frame enlargement by a whole `scale`, and the other frames."""

    base: Photograph
    estimate: Photograph
    scale: int
    placements: Sequence[Placement]


class Merged(NamedTuple):
    """What the frames add to a tile, margins included."""

    corrections: np.ndarray
    """`(planes, scale * h, scale * w)`, to add to the estimate's planes."""
    support: np.ndarray
    """`(h, w)`, from 0 where only the base shows the place, to 1."""
    served: np.ndarray
    """For each frame, the number of the tile's own pixels at which it was used."""
    copied: np.ndarray
    """And at which it only repeated the base."""
    misfits: list[Misfit]
    """Of the frames' overall planes, before the last round."""


def _read_mirrored(
    photograph: Photograph, origin: tuple[int, int], shape: tuple[int, int], scale: int = 1
) -> tuple[list[np.ndarray], np.ndarray]:
    """The planes under a tile, mirrored beyond the image; and 1 where they are clear of holes."""
    starts, lengths = np.multiply(origin, scale), np.multiply(shape, scale)
    (top, left), (bottom, right) = np.maximum(starts, 0), np.minimum(starts + lengths, photograph.shape)
    window = np.s_[top:bottom, left:right]
    margins = np.transpose([(top, left) - starts, starts + lengths - (bottom, right)])
    clear = cv2.erode(photograph.valid[window].astype(np.uint8), np.ones((5, 5), np.uint8))
    planes = [np.pad(plane, margins, "symmetric") for plane in read_planes(photograph, window)]
    return planes, np.pad(clear, margins)


class Tile:
    """The base's `rows` and `columns`, with a margin, and what each frame shows of them."""

    def __init__(self, scene: Scene, rows: range, columns: range, threads: int | None) -> None:
        origin = rows.start - MARGIN, columns.start - MARGIN
        height, width = len(rows) + 2 * MARGIN, len(columns) + 2 * MARGIN
        shape = round_up(height, ROW_MULTIPLE), round_up(width, COLUMN_MULTIPLE)
        self._own = np.s_[MARGIN : height - MARGIN, MARGIN : width - MARGIN]
        self.grid, self._coarse_grid = Grid(shape, scene.scale, threads), Grid(shape, 1, threads)
        self._rgb = scene.base.rgb
        self.base, clear = _read_mirrored(scene.base, origin, shape)
        self.estimate, _ = _read_mirrored(scene.estimate, origin, shape, scene.scale)
        edge = rim(scene.scale)
        self.inside = np.pad(clear[edge:-edge, edge:-edge], edge).astype(np.float32)
        self.views = [View(placement, self.grid, origin) for placement in scene.placements]
        self.contrast = [local_mean(np.square(high_pass(plane, 1)), WINDOW) for plane in self.base]
        # Noise varies with brightness. What the base has at the highest frequencies bounds it locally.
        self._grain = [
            local_mean(np.square(cv2.sepFilter2D(plane, -1, _GRAIN_TAPS, _GRAIN_TAPS)), 3)
            for plane in self.base
        ]

    def _spline(self, fine: np.ndarray, camera: Camera) -> np.ndarray:
        return self.grid.filter(fine, blur_taps(self.grid.scale, camera.aliasing, camera.softness))

    def _tolerance(self, plane: int, camera: Camera, *, first: bool) -> Tolerance:
        # An edge in luma also disturbs the chroma of a real camera.
        contrast = self.contrast[plane] + (0.1 * self.contrast[0] if plane else 0)
        energy = camera.noise + UNRESOLVED[not first] * contrast + GRAIN * self._grain[plane]
        return Tolerance(energy, camera.mottle + UNRESOLVED_BIAS * contrast)

    def _misfit(self, view: View, plane: int, predicted: np.ndarray, tolerance: Tolerance) -> Misfit:
        return Misfit.of(view.values(plane) - predicted, view.samples.present * self.inside, tolerance.energy)

    def _misfits(
        self, views: Sequence[View], plane: int, grid: Grid, spline: np.ndarray, tolerance: Tolerance
    ) -> list[Misfit]:
        return [
            self._misfit(view, plane, grid.sample(spline, view.samples.shifts)[0], tolerance)
            for view in views
        ]

    def differences(self, plane: int, camera: Camera) -> list[Misfit]:
        """How each frame differs from the base's own pixels, interpolated."""
        grid = self._coarse_grid
        spline = grid.filter(grid.split(self.base[plane]), blur_taps(1))
        return self._misfits(self.views, plane, grid, spline, self._tolerance(plane, camera, first=True))

    def track(
        self, views: Sequence[View], camera: Camera, correction: np.ndarray | None = None
    ) -> np.ndarray:
        """Fit each view better to the estimate plus `correction`, and return the spline of that."""
        tolerance, fine = (
            self._tolerance(0, camera, first=correction is None),
            self.grid.split(self.estimate[0]),
        )
        spline = self._spline(fine if correction is None else fine + correction, camera)
        for view in views:
            predicted = self.grid.sample(spline, view.samples.shifts, gradient=True)
            misfit = self._misfit(view, 0, predicted[0], tolerance)
            view.track(misfit.residual, predicted[1:], misfit.present / (camera.noise + misfit.energy))
        return spline

    def merge(self, cameras: Sequence[Camera]) -> Merged:
        """Solve for each plane, given how each was recorded."""
        grid, camera, correction = self.grid, cameras[0], self.grid.zeros()
        self.track(self.views, camera)
        spline = self.track(self.views, camera)
        misfits = self._misfits(self.views, 0, grid, spline, self._tolerance(0, camera, first=True))
        novelties = np.array([*map(novelty, misfits, self.differences(0, camera))])
        present = np.array([misfit.present for misfit in misfits])
        copied = self._count(present * (1 - novelties))
        kept = np.flatnonzero(self._count(present * novelties) > LEAST_NOVELTY * self._count(present))
        served, views = np.zeros(len(self.views)), [self.views[index] for index in kept]
        if not views:
            nothing = np.zeros((len(cameras), *self.estimate[0].shape), np.float32)
            return Merged(nothing, np.zeros_like(self.inside), served, self._count(present), [])

        misfits, novelties, others = [misfits[index] for index in kept], novelties[kept], []
        for number in range(ROUNDS):
            tolerance = self._tolerance(0, camera, first=not number)
            if number:
                misfits = self._misfits(views, 0, grid, self.track(views, camera, correction), tolerance)
            trusts = novelties * [misfit.trust(tolerance) for misfit in misfits]
            if number == ROUNDS - 1:  # motion is settled, so the other planes can have their say
                others = [
                    self._judge(views, plane, cameras[plane], trusts) for plane in range(1, len(cameras))
                ]
            total = np.square(local_mean(trusts.sum(axis=0), 1))
            support = total / (total + 0.5)
            correction += self._improve(views, 0, camera, correction, misfits, trusts, support)
        corrections = [correction] + [
            self._improve(views, plane, cameras[plane], grid.zeros(), each, trusts, support)
            for plane, each in enumerate(others, 1)
        ]
        served[kept] = self._count(trusts)
        return Merged(np.array([*map(grid.join, corrections)]), support, served, copied, misfits)

    def _count(self, shares: np.ndarray) -> np.ndarray:
        return shares[:, *self._own].sum(axis=(1, 2), dtype=float)

    def _judge(self, views: Sequence[View], plane: int, camera: Camera, trusts: np.ndarray) -> list[Misfit]:
        """The misfits of a further plane. Lowers `trusts` where a frame differs in it."""
        tolerance = self._tolerance(plane, camera, first=True)
        spline = self._spline(self.grid.split(self.estimate[plane]), camera)
        misfits = self._misfits(views, plane, self.grid, spline, tolerance)
        for trust, misfit in zip(trusts, misfits, strict=True):
            trust *= misfit.trust(tolerance)
        return misfits

    def _improve(
        self,
        views: Sequence[View],
        plane: int,
        camera: Camera,
        correction: np.ndarray,
        misfits: Sequence[Misfit],
        trusts: np.ndarray,
        support: np.ndarray,
    ) -> np.ndarray:
        """What to add to a plane's `correction`."""
        grid, centred = self.grid, np.zeros((2, *self.grid.shape), np.float32)
        estimated, corrected = (
            grid.sample(self._spline(fine, camera), centred)[0]
            for fine in (grid.split(self.estimate[plane]), correction)
        )
        # The estimate has heard the base already. With no other frame, the base only holds it where it is.
        base_residual = support * (self.base[plane] - estimated) - corrected
        noise = camera.noise + MODEL_ERROR * self.contrast[plane]
        weights = (
            trust / (NOISE_FLOOR * noise + misfit.energy + TINY)
            for trust, misfit in zip(trusts, misfits, strict=True)
        )
        evidence = Evidence(
            [centred, *(view.samples.shifts for view in views)],
            [self.inside * BASE_WEIGHT / noise, *weights],
            [base_residual, *(misfit.residual for misfit in misfits)],
        )
        prior = prior_for(grid, self.estimate[plane], correction, camera.noise, support)
        blur = blur_taps(grid.scale, camera.aliasing, camera.softness)
        return solve(grid, blur, evidence, prior, CHROMA_STEPS if plane and self._rgb else STEPS)
