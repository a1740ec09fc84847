"""The steps that interpolate chroma, and turn it and luma back into RGB."""

from typing import Any

from psyco_numba.engine.canvas import Canvas
from psyco_numba.engine.mixing import interpolate
from psyco_numba.imaging.colour import BLUE, RED
from psyco_numba.imaging.resample import phase_taps
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.jit import band_kernel
from psyco_numba.runtime.products import own_scratch
from psyco_numba.runtime.vectors import LANES, load, splat, store


def bicubic(canvas: Canvas, scale: int, target: int) -> Step:
    """Interpolate plane 0 into the phase planes from `target` on."""
    return interpolate(canvas, 0, target, phase_taps(scale), 0)


def restore_rgb(canvas: Canvas, first: int, phases: int) -> Step:
    """Turn three sets of phase planes from red chroma, luma and blue chroma into red, green and blue."""
    return bind(_restore, canvas.scratch, canvas.at(first), phases, canvas.plane_size, canvas.area)


@band_kernel
def _restore(
    band: int, worker: int, scratch: Any, first: Any, phases: Any, plane_size: Any, area: Any
) -> None:
    base, step = own_scratch(scratch, worker), phases * plane_size
    for start in range(first, first + step, plane_size):
        for at in range(start, start + area, LANES):
            red, blue = load(base, at), load(base, at + 2 * step)
            green = load(base, at + step) - (splat(RED) * red + splat(BLUE) * blue)
            store(base, at, green + red)
            store(base, at + step, green)
            store(base, at + 2 * step, green + blue)
