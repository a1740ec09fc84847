"""How well a frame agrees with a prediction, cell by cell, and how far it is therefore trusted."""

from typing import NamedTuple

import numpy as np

from psyco_numba.align.statistics import TINY
from psyco_numba.merging.cells import CELL, area, around, get, halved, on_cells, on_pixels, put
from psyco_numba.merging.filters import doubled, smoothed
from psyco_numba.runtime.jit import kernel, leaf_kernel
from psyco_numba.runtime.vectors import LANES, larger, smaller, splat

WINDOW = 1.7
"""The sigma, in input pixels, over which agreement is judged."""
LIGHTING_WINDOW = 8.0
"""A difference smoother than this is one of lighting, flicker or vignetting, and is taken out."""
ENERGY_LIMIT = 8.0
BIAS_LIMIT = 16.0
BLUR_SIGMA, BLUR_WINDOW, BLUR_DOUBT, BLUR_LIMIT = 0.7, 8.0, 0.3, 0.2
COPY_SHARE, COPY_FLOOR = 0.2, 0.02
_LEAST_TRUST = 0.01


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
        calm, unlit = (np.empty((count, *usual.shape), np.float32) for count in (2, 3))
        _weigh_by_calm(sums, usual, calm)
        present, mean = smoothed(halved(calm), LIGHTING_WINDOW / (2 * CELL))
        lighting = doubled(mean / (present + 1e-3))
        _take_out(sums, lighting, unlit)
        return cls(raw, lighting, unlit[1], around(unlit[2], WINDOW), unlit[0])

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


@leaf_kernel
def _weigh_by_calm(sums: np.ndarray, usual: np.ndarray, result: np.ndarray) -> None:
    """Overwrite `result` with each cell's presence and mean residual, less where its energy is unusual."""
    for at in range(0, area(usual), LANES):
        calm = get(usual, at) / (splat(float(CELL**2)) * get(usual, at) + splat(0.25) * get(sums, at, 2))
        for plane in range(2):
            put(result, at, plane, calm * get(sums, at, plane))


@leaf_kernel
def _take_out(sums: np.ndarray, lighting: np.ndarray, result: np.ndarray) -> None:
    """Overwrite `result` with each cell's presence, and its residual's mean and square without `lighting`."""
    for at in range(0, area(lighting), LANES):
        present, mean, light = get(sums, at, 0), get(sums, at, 1), get(lighting, at)
        unlit = mean - light * present
        for plane, total in enumerate((present, unlit, abs(get(sums, at, 2) - light * (mean + unlit)))):
            put(result, at, plane, total * splat(1 / CELL**2))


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


@kernel
def _falloff(excess: np.ndarray) -> np.ndarray:
    """1 up to 0, a half at 1, and exactly 0 from about 3."""
    result, zero, one = np.empty_like(excess), splat(0.0), splat(1.0)
    for at in range(0, area(excess), LANES):
        held = smaller(larger(get(excess, at), zero), splat(10.0))
        share = one / (one + (held * held) * (held * held)) - splat(_LEAST_TRUST)
        put(result, at, 0, larger(share, zero) / (one - splat(_LEAST_TRUST)))
    return result


def novelty(to_scene: Misfit, to_base: Misfit) -> np.ndarray:
    """1 where a frame is a new look at the scene, and 0 where it is a copy of the base, moved or not.

    A codec's copy carries the base's own noise and aliasing, so interpolating the base explains it far
    better than the scene does. For a new look it is the other way round.
    """
    return _falloff((COPY_SHARE * to_scene.energy + COPY_FLOOR) / (to_base.energy + TINY))
