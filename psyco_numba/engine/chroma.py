"""The steps that interpolate chroma, and turn it and luma back into RGB."""

import numpy as np

from psyco_numba.engine.canvas import Canvas
from psyco_numba.engine.method import BLUE_SHARE, RED_SHARE, Planes
from psyco_numba.engine.mixing import interpolate
from psyco_numba.imaging.resample import phase_taps
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.jit import band_kernel, inline
from psyco_numba.runtime.products import own_scratch
from psyco_numba.runtime.vectors import LANES, Pointer, Vector, advance, load, splat, store


def interpolate_chroma(canvas: Canvas, planes: Planes, scale: int) -> list[Step]:
    """The steps of a method that leaves chroma to bicubic."""
    pairs = zip(planes.chroma, planes.chroma_targets, strict=True)
    return [interpolate(canvas, source, target, phase_taps(scale), 0) for source, target in pairs]


def restore_rgb(canvas: Canvas, first: int, phases: int) -> Step:
    """Turn three sets of phase planes from red chroma, luma and blue chroma into red, green and blue."""
    return bind(
        _restore, canvas.scratch, canvas.at(first), phases, canvas.plane_size, canvas.area, canvas.told
    )


@inline
def above_green(red: Vector, blue: Vector, numbers: Pointer) -> Vector:
    """Luma less green, from R - G, B - G and the numbers that the tile is told."""
    return splat(numbers[RED_SHARE]) * red + splat(numbers[BLUE_SHARE]) * blue


@band_kernel
def _restore(
    band: int,
    worker: int,
    scratch: np.ndarray,
    first: int,
    phases: int,
    plane_size: int,
    area: int,
    told: int,
) -> None:
    base, step = own_scratch(scratch, worker), phases * plane_size
    for start in range(first, first + step, plane_size):
        for at in range(start, start + area, LANES):
            red, blue = load(base, at), load(base, at + 2 * step)
            green = load(base, at + step) - above_green(red, blue, advance(base, told))
            store(base, at, green + red)
            store(base, at + step, green)
            store(base, at + 2 * step, green + blue)
