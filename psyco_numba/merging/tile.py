"""Merging one tile: track each frame, weight its pixels and solve, in rounds."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from psyco_numba.align.photograph import Photograph
from psyco_numba.imaging.damage import Damage
from psyco_numba.merging.agreement import BLUR_SIGMA, WINDOW, Misfit, Tolerance, novelty, sharpness
from psyco_numba.merging.averaging import averaged
from psyco_numba.merging.camera import Camera, blur_taps, coding_error
from psyco_numba.merging.cells import CELL, around, on_cells, on_pixels
from psyco_numba.merging.filters import smoothed
from psyco_numba.merging.grid import COLUMN_MULTIPLE, RIM, ROW_MULTIPLE, Grid
from psyco_numba.merging.placement import Placement
from psyco_numba.merging.prior import Expectation
from psyco_numba.merging.solver import Evidence, solve
from psyco_numba.merging.view import View, read_planes
from psyco_numba.runtime.integers import round_up

MARGIN = 8
"""Input pixels of context on each side of a tile."""
LEAST_ROUNDS = 2
"""There is otherwise one for each unit of the scale, since a finer grid needs motion more exactly."""
STEPS, DETAILED_STEPS, CHROMA_STEPS = 6, 4, 2
"""Of the solver in each round, for each unit of the scale: a finer grid converges more slowly."""
UNRESOLVED = 0.2, 0.02
"""The share of the base's fine contrast that a true frame may leave unexplained: at first, and later."""
UNRESOLVED_BIAS = 0.002
GRAIN = 0.1
NOISE_FLOOR = 0.5
"""A frame's variance is its misfit's energy plus this share of the noise, so that luck earns no weight."""
BASE_WEIGHT = 0.7
MODEL_ERROR = 0.004
"""The share of the fine contrast that no fit explains, because blur and motion are not known exactly."""
LEAST_NOVELTY = 0.2
"""A frame is left out of a tile if no more than this share of it is new."""
_GRAIN_TAPS = np.array([1, -2, 1], np.float32) / np.float32(np.sqrt(6))


class Scene(NamedTuple):
    """The base frame, its single-frame enlargement by a whole `scale`, and the other frames."""

    base: Photograph
    estimate: Photograph
    scale: int
    placements: Sequence[Placement]
    damage: Damage
    """What a codec did to the base, in levels. The other frames are taken to have as much."""


class Merged(NamedTuple):
    """What the frames add to a tile, margins included."""

    corrections: np.ndarray
    """`(planes, scale * h, scale * w)`, to add to the estimate's planes."""
    support: np.ndarray
    """For each cell, from 0 where only the base shows the place, to 1."""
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


def _shifts(views: Sequence[View]) -> list[np.ndarray]:
    return [view.samples.shifts for view in views]


class _Plane:
    """One plane of a tile as it is solved for: the estimate, its correction and the patches of their sum."""

    def __init__(self, grid: Grid, estimate: np.ndarray, camera: Camera) -> None:
        self._grid, self.camera, self.correction = grid, camera, grid.zeros()
        self.expectation = Expectation(grid, estimate, camera.noise)
        self.predict()
        self.estimated = grid.centres(self.patches).copy()
        """What the base frame would show of the estimate."""

    def predict(self) -> None:
        """Bring `patches` up to date with the correction."""
        picture = self.expectation.estimate + self.correction
        self.patches = self._grid.patches(picture, self.camera.blur(self._grid.scale))


class Tile:
    """The base's `rows` and `columns`, with a margin, and what each frame shows of them."""

    def __init__(self, scene: Scene, rows: range, columns: range, threads: int | None) -> None:
        origin = rows.start - MARGIN, columns.start - MARGIN
        height, width = len(rows) + 2 * MARGIN, len(columns) + 2 * MARGIN
        shape = round_up(height, ROW_MULTIPLE), round_up(width, COLUMN_MULTIPLE)
        own = np.zeros(shape, np.float32)
        own[MARGIN : height - MARGIN, MARGIN : width - MARGIN] = CELL**2
        self._own = on_cells(own)
        self.grid, self._coarse_grid = Grid(shape, scene.scale, threads), Grid(shape, 1, threads)
        self._rgb, self._halved_chroma = scene.base.rgb, scene.base.rgb and scene.damage.subsampled
        self.base, clear = _read_mirrored(scene.base, origin, shape)
        self.estimate, _ = _read_mirrored(scene.estimate, origin, shape, scene.scale)
        self.inside = np.pad(clear[RIM:-RIM, RIM:-RIM], RIM).astype(np.float32)
        self.views = [View(placement, self.grid, origin, self.inside) for placement in scene.placements]
        self.contrast = [
            around(on_cells(np.square(plane - smoothed(plane, 1))), WINDOW) for plane in self.base
        ]
        """For each plane and cell, the mean square of the base's fine detail."""
        self._coding = [
            coding_error(scene.damage, each, chroma=self._rgb and plane > 0)
            for plane, each in enumerate(self.contrast)
        ]
        # Noise varies with brightness. What the base has at the highest frequencies bounds it locally.
        self._grain = [
            around(on_cells(np.square(cv2.sepFilter2D(plane, -1, _GRAIN_TAPS, _GRAIN_TAPS))), 3)
            for plane in self.base
        ]

    def patches(self, picture: np.ndarray, camera: Camera) -> np.ndarray:
        """What frames would record of an ordinary array on the fine grid."""
        return self.grid.patches(self.grid.split(picture), camera.blur(self.grid.scale))

    def _tolerance(self, plane: int, camera: Camera, *, first: bool) -> Tolerance:
        # An edge in luma also disturbs the chroma of a real camera.
        contrast = self.contrast[plane] + (0.1 * self.contrast[0] if plane else 0)
        energy = camera.noise + UNRESOLVED[not first] * contrast + GRAIN * self._grain[plane]
        coding = self._coding[plane]
        return Tolerance(energy + 3 * coding, camera.mottle + UNRESOLVED_BIAS * contrast + 0.2 * coding)

    def _misfits(
        self, views: Sequence[View], plane: int, grid: Grid, patches: np.ndarray, tolerance: Tolerance
    ) -> list[Misfit]:
        pairs = zip(views, grid.sample(patches, _shifts(views)), strict=True)
        return [view.misfit(plane, predicted, tolerance.energy) for view, predicted in pairs]

    def _from_base(self, views: Sequence[View], plane: int, tolerance: Tolerance) -> list[Misfit]:
        grid = self._coarse_grid
        patches = grid.patches(grid.split(self.base[plane]), blur_taps(1))
        return self._misfits(views, plane, grid, patches, tolerance)

    def differences(self, plane: int, camera: Camera) -> list[Misfit]:
        """How each frame differs from the base's own pixels, interpolated."""
        return self._from_base(self.views, plane, self._tolerance(plane, camera, first=True))

    def track(self, views: Sequence[View], patches: np.ndarray, camera: Camera, *, first: bool) -> None:
        """Fit each view better to `patches`, which are of the estimate if `first`."""
        tolerance = self._tolerance(0, camera, first=first)
        for view, predicted in zip(
            views, self.grid.sample(patches, _shifts(views), gradient=True), strict=True
        ):
            view.track(predicted, tolerance.energy, camera.noise)

    def merge(self, cameras: Sequence[Camera]) -> Merged:
        """Solve for each plane, given how each was recorded."""
        grid, camera = self.grid, cameras[0]
        overall = _Plane(grid, self.estimate[0], camera)
        self.track(self.views, overall.patches, camera, first=True)
        misfits = self._misfits(self.views, 0, grid, overall.patches, self._tolerance(0, camera, first=True))
        novelties = np.array([*map(novelty, misfits, self.differences(0, camera))])
        present = np.array([misfit.present for misfit in misfits])
        copied = self._count(present * (1 - novelties))
        kept = np.flatnonzero(self._count(present * novelties) > LEAST_NOVELTY * self._count(present))
        served, views = np.zeros(len(self.views)), [self.views[index] for index in kept]
        if not views:
            nothing = np.zeros((len(cameras), *self.estimate[0].shape), np.float32)
            return Merged(nothing, np.zeros_like(self._own), served, self._count(present), [])

        misfits, planes = [misfits[index] for index in kept], [overall]
        merits = novelties[kept] * self._sharpnesses(views, misfits, camera)
        rounds = max(grid.scale, LEAST_ROUNDS)
        for number in range(rounds):
            tolerance = self._tolerance(0, camera, first=not number)
            if number:
                overall.predict()
                self.track(views, overall.patches, camera, first=False)
                misfits = self._misfits(views, 0, grid, overall.patches, tolerance)
            trusts, judged = merits * [misfit.trust(tolerance) for misfit in misfits], [misfits]
            if number == rounds - 1:  # motion is settled, so the other planes can have their say
                for index, own in enumerate(cameras[1:], 1):
                    tolerance = self._tolerance(index, own, first=True)
                    if self._halved_chroma:
                        judged.append(self._from_base(views, index, tolerance))
                    else:
                        planes.append(_Plane(grid, self.estimate[index], own))
                        judged.append(self._misfits(views, index, grid, planes[-1].patches, tolerance))
                    trusts *= [each.trust(tolerance) for each in judged[-1]]
            total = np.square(trusts.sum(axis=0))
            support = total / (total + 0.5)
            samples = grid.pack([np.zeros((2, *grid.shape), np.float32), *_shifts(views)])
            for index, plane in enumerate(planes):
                self._improve(views, samples, index, plane, judged[index], trusts, support)
        served[kept] = self._count(trusts)
        corrections = [grid.join(plane.correction) for plane in planes]
        for index in range(len(planes), len(cameras)):
            noisy = cameras[index].noise / (cameras[index].noise + self._coding[index] / 2)
            corrections.append(averaged(self.base[index], self.estimate[index], judged[index], trusts, noisy))
        return Merged(np.array(corrections), support, served, copied, misfits)

    def clear(self, plane: int, camera: Camera) -> np.ndarray:
        """For each cell, from 0 where the base's fine contrast is only noise, to 1 where it is far more."""
        return np.square(self.contrast[plane] / (self.contrast[plane] + 8 * camera.noise))

    def _sharpnesses(
        self, views: Sequence[View], misfits: Sequence[Misfit], camera: Camera
    ) -> list[np.ndarray]:
        grid, clear = self.grid, self.clear(0, camera)
        blurring = self.patches(
            smoothed(self.estimate[0], BLUR_SIGMA * grid.scale) - self.estimate[0], camera
        )
        return [
            sharpness(misfit, change[0] * view.samples.present, clear, camera.noise)
            for view, misfit, change in zip(
                views, misfits, grid.sample(blurring, _shifts(views)), strict=True
            )
        ]

    def _count(self, shares: np.ndarray) -> np.ndarray:
        return (shares * self._own).sum(axis=(1, 2), dtype=float)

    def _improve(
        self,
        views: Sequence[View],
        samples: np.ndarray,
        index: int,
        plane: _Plane,
        misfits: Sequence[Misfit],
        trusts: np.ndarray,
        support: np.ndarray,
    ) -> None:
        """Add to a plane's correction. `samples` are the base's and then each frame's."""
        grid, camera, coding = self.grid, plane.camera, self._coding[index]
        # The estimate has heard the base already, and has less of a codec's errors. Unless other frames
        # can outvote the base's noise, the base only holds the picture where it is.
        doubt = on_pixels(support * camera.noise / (camera.noise + 2 * coding))
        wanted = plane.estimated + doubt * (self.base[index] - plane.estimated)
        noise = camera.noise + MODEL_ERROR * self.contrast[index]
        weights = (
            view.samples.present * on_pixels(trust / (NOISE_FLOOR * noise + misfit.energy + coding))
            for view, trust, misfit in zip(views, trusts, misfits, strict=True)
        )
        evidence = Evidence(
            samples,
            [self.inside * on_pixels(BASE_WEIGHT / (noise + BASE_WEIGHT * coding)), *weights],
            [wanted - grid.centres(plane.patches), *(misfit.residual for misfit in misfits)],
        )
        prior = plane.expectation.prior(plane.correction, doubt)
        chroma = bool(index and self._rgb)
        detailed = grid.scale == 2 and not chroma  # at other scales, that preconditioner gives worse pictures
        steps = (DETAILED_STEPS if detailed else CHROMA_STEPS if chroma else STEPS) * max(grid.scale, 2)
        plane.correction += solve(grid, camera.blur(grid.scale), evidence, prior, steps, detailed=detailed)
