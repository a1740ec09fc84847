"""How well a frame agrees with a prediction, cell by cell, and how far it is therefore trusted."""

from typing import NamedTuple

import numpy as np

from psyco_numba.align.statistics import TINY, block_mean, local_mean, on_fine_grid
from psyco_numba.merging.cells import CELL, PLAIN_SUMS, around, on_cells, on_pixels

WINDOW = 1.7
"""The sigma, in input pixels, over which agreement is judged."""
LIGHTING_WINDOW = 8.0
"""A difference smoother than this is one of lighting, flicker or vignetting, and is taken out."""
ENERGY_LIMIT = 8.0
BIAS_LIMIT = 16.0
BLUR_SIGMA, BLUR_WINDOW, BLUR_DOUBT, BLUR_LIMIT = 0.7, 8.0, 0.3, 0.2
COPY_SHARE, COPY_FLOOR = 0.2, 0.02
_LEAST_TRUST = 0.01
_LIGHTING_STEP = 2  # cells; it divides a tile's sides, and OpenCV halves fastest


class Tolerance(NamedTuple):
    """The `energy` and `bias` of a `Misfit` that noise and unresolved detail would explain."""

    energy: np.ndarray
    bias: np.ndarray


class Misfit(NamedTuple):
    """What a prediction leaves unexplained in a frame. All but `raw` are on cells."""

    raw: np.ndarray
    """At each pixel, before `lighting` is taken out."""
    lighting: np.ndarray
    mean: np.ndarray
    """Of the residual."""
    energy: np.ndarray
    """The local mean of the residual's square."""
    present: np.ndarray
    """The share of the cell at which the frame has a sample that can be predicted."""

    @classmethod
    def of(cls, raw: np.ndarray, sums: np.ndarray, usual: np.ndarray) -> Misfit:
        """From `sums` of `compare_band`. Energy far over `usual` is no guide to lighting."""
        present, mean, square = sums[:PLAIN_SUMS] * np.float32(1 / CELL**2)
        calm = usual / (usual + 0.25 * square)
        lighting = on_fine_grid(_widely(calm * mean) / (_widely(calm * present) + 1e-3), _LIGHTING_STEP)
        unlit = mean - lighting * present
        return cls(raw, lighting, unlit, around(np.abs(square - lighting * (mean + unlit)), WINDOW), present)

    @property
    def residual(self) -> np.ndarray:
        """At each pixel. It means nothing where the frame has no sample."""
        return self.raw - on_pixels(self.lighting)

    @property
    def bias(self) -> np.ndarray:
        """The square of the residual's local mean. It shows a faint subject that noise hides in `energy`."""
        return np.square(around(self.mean, WINDOW))

    def trust(self, tolerance: Tolerance) -> np.ndarray:
        """From 1 where the misfit is tolerable, to 0 where the frame shows something else."""
        excess = self.energy / (ENERGY_LIMIT * tolerance.energy) + self.bias / (BIAS_LIMIT * tolerance.bias)
        return self.present * _falloff(excess)


def _widely(plane: np.ndarray) -> np.ndarray:
    return local_mean(block_mean(plane, _LIGHTING_STEP), LIGHTING_WINDOW / (CELL * _LIGHTING_STEP))


def sharpness(misfit: Misfit, blurring: np.ndarray, clear: np.ndarray, noise: float) -> np.ndarray:
    """1 where a frame is as sharp as the base, and 0 where it is blurred.

    `blurring` is what a Gaussian of `BLUR_SIGMA` would change in each of the frame's samples, and the
    residual is fitted as a multiple of it. Only places where the base is `clear` of noise can tell; the rest
    follow them.
    """
    weights = clear / (noise + misfit.energy)
    shown, evidence = (
        around(weights * on_cells(blurring * each), BLUR_WINDOW) for each in (misfit.residual, blurring)
    )
    overall = shown.mean() / (evidence.mean() + BLUR_DOUBT / 20)
    blur = (shown + BLUR_DOUBT * overall) / (evidence + BLUR_DOUBT)
    return _falloff(blur / BLUR_LIMIT)


def _falloff(excess: np.ndarray) -> np.ndarray:
    """1 up to 0, a half at 1, and exactly 0 from about 3."""
    share = 1 / (1 + np.square(np.square(excess.clip(0, 10))))
    return np.maximum(share - _LEAST_TRUST, 0) / (1 - _LEAST_TRUST)


def novelty(to_scene: Misfit, to_base: Misfit) -> np.ndarray:
    """1 where a frame is a new look at the scene, and 0 where it is a copy of the base, moved or not.

    A codec's copy carries the base's own noise and aliasing, so interpolating the base explains it far
    better than the scene does. For a new look it is the other way round.
    """
    return _falloff((COPY_SHARE * to_scene.energy + COPY_FLOOR) / (to_base.energy + TINY))
