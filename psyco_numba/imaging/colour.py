"""Luma and chroma. Luma is BT.601 at full range; chroma is red less green and blue less green.

Grey has zero chroma exactly, so it stays grey through any rounding.
"""

from typing import Any

import numpy as np

from psyco_numba.imaging.canvas import Canvas, own_scratch
from psyco_numba.imaging.mixing import interpolate
from psyco_numba.imaging.resample import phase_taps
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.jit import lean
from psyco_numba.runtime.vectors import LANES, load, splat, store

RED, BLUE = 0.299, 0.114


def luma(rgb: np.ndarray) -> np.ndarray:
    """The float32 luma of `(H, W, 3)`, in the same units."""
    return rgb[..., :3].astype(np.float32) @ np.array([RED, 1 - RED - BLUE, BLUE], np.float32)


def bicubic(canvas: Canvas, scale: int, target: int) -> Step:
    """Interpolate plane 0 into the phase planes from `target` on."""
    return interpolate(canvas, 0, target, phase_taps(scale), 0)


def restore_rgb(canvas: Canvas, first: int, phases: int) -> Step:
    """Turn three sets of phase planes from red chroma, luma and blue chroma into red, green and blue."""
    return bind(_restore, canvas.scratch, canvas.at(first), phases, canvas.plane_size, canvas.area)


@lean
def _restore(job: Any, band: int, worker: int) -> None:
    scratch, first, phases, plane_size, area = job[0]
    base, step = own_scratch(scratch, worker), phases * plane_size
    for start in range(first, first + step, plane_size):
        for at in range(start, start + area, LANES):
            red, blue = load(base, at), load(base, at + 2 * step)
            green = load(base, at + step) - (splat(RED) * red + splat(BLUE) * blue)
            store(base, at, green + red)
            store(base, at + step, green)
            store(base, at + 2 * step, green + blue)
