"""The coarse image and the folds of its patches, which upscaling and training both start from."""

from collections.abc import Collection

from psyco_numba.engine.canvas import Canvas
from psyco_numba.engine.mixing import interpolate
from psyco_numba.fold.symmetry import choose_folds, dct_tests
from psyco_numba.fold.windows import Window, window
from psyco_numba.imaging.resample import phase_taps
from psyco_numba.runtime.driver import Step

INPUT, FOLDS, COARSE = 0, 1, 2
"""Planes of the canvas."""

_BACK_PROJECTIONS = 5  # one loses 0.07 dB, and more gain nothing
_RADIUS = 6
HALO = _RADIUS + 2


def patch_window(scale: int) -> Window:
    """A patch: the enlargement of 3x3 input pixels."""
    return window(scale, 3 * scale)


def coarse_steps(canvas: Canvas, scale: int, axes: Collection[str]) -> list[Step]:
    """Fill the coarse image and the folds, for every patch that touches the tile."""
    patch = patch_window(scale)
    offsets = patch.taps(canvas, COARSE).offsets
    return [
        interpolate(canvas, INPUT, COARSE, phase_taps(scale, _RADIUS, _BACK_PROJECTIONS), 2),
        choose_folds(canvas, canvas.span(1), offsets, dct_tests(patch), INPUT, FOLDS, axes),
    ]
