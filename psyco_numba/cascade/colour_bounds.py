"""Holding the colours of a result to those of its input.

Luma and chroma are restored apart, and where they disagree a channel can move that never varied: a red
line on white, whose red is 255 throughout, would turn maroon.
"""

import numpy as np

from psyco_numba.engine.canvas import Canvas
from psyco_numba.engine.chroma import above_green
from psyco_numba.engine.method import (
    BLUR,
    CHROMA_GAIN,
    CHROMA_NOISE,
    CHROMA_STEP,
    DEBLOCKED_STEP,
    NOISE,
    SUBSAMPLED,
    Planes,
)
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.jit import band_kernel, inline
from psyco_numba.runtime.products import own_scratch
from psyco_numba.runtime.vectors import LANES, Pointer, Vector, advance, larger, load, smaller, splat, store

_CHROMA_SLACK = 5.0  # steps and sigmas
_WIDENING = 3.0  # times a channel's range, and its noise

Three = tuple[Vector, Vector, Vector]
Places = tuple[int, int, int]
"""Of luma, R - G and B - G."""


def hold_channels(canvas: Canvas, planes: Planes, phases: int) -> Step:
    """Keep each of red, green and blue near its own range over the 3x3 input pixels. YCbCr is left alone."""
    sources, targets = (
        tuple(map(canvas.at, each)) for each in ((0, *planes.chroma), (planes.target, *planes.chroma_targets))
    )
    shape = canvas.span(0).first, canvas.area, canvas.stride, canvas.plane_size, phases
    return bind(_hold_channels, canvas.scratch, sources, targets, *shape, canvas.told)


@inline
def _rgb(pixel: Pointer, places: Places, numbers: Pointer) -> Three:
    red, blue = load(pixel, places[1]), load(pixel, places[2])
    green = load(pixel, places[0]) - above_green(red, blue, numbers)
    return green + red, green, green + blue


@inline
def _excess(value: Vector, low: Vector, high: Vector, noise: Vector) -> Vector:
    slack = splat(_WIDENING) * (high - low + noise)
    return value - smaller(larger(value, low - slack), high + slack)


@band_kernel
def _hold_channels(
    band: int,
    worker: int,
    scratch: np.ndarray,
    sources: Places,
    targets: Places,
    first: int,
    area: int,
    stride: int,
    plane_size: int,
    phases: int,
    told: int,
) -> None:
    base = own_scratch(scratch, worker)
    numbers = advance(base, told)
    if numbers[CHROMA_GAIN] != 1:
        return
    noise = splat(numbers[NOISE] + numbers[CHROMA_NOISE])
    for at in range(first, area - first, LANES):
        low = high = _rgb(advance(base, at), sources, numbers)
        for row in range(at - stride, at + stride + 1, stride):
            for near in range(row - 1, row + 2):
                r, g, b = _rgb(advance(base, near), sources, numbers)
                low = smaller(low[0], r), smaller(low[1], g), smaller(low[2], b)
                high = larger(high[0], r), larger(high[1], g), larger(high[2], b)
        for phase in range(phases):
            pixel = advance(base, at + phase * plane_size)
            r, g, b = _rgb(pixel, targets, numbers)
            green = _excess(g, low[1], high[1], noise)
            red, blue = _excess(r, low[0], high[0], noise) - green, _excess(b, low[2], high[2], noise) - green
            luma = green + above_green(red, blue, numbers)
            store(pixel, targets[0], load(pixel, targets[0]) - luma)
            store(pixel, targets[1], load(pixel, targets[1]) - red)
            store(pixel, targets[2], load(pixel, targets[2]) - blue)


def hold_chroma(canvas: Canvas, source: int, result: int) -> Step:
    """At scale 1, keep a plane of chroma as near its `source` as the damage told could have left it."""
    return bind(_hold, canvas.scratch, canvas.area, canvas.at(source), canvas.at(result), canvas.told)


@band_kernel
def _hold(
    band: int, worker: int, scratch: np.ndarray, area: int, source: int, result: int, told: int
) -> None:
    base = own_scratch(scratch, worker)
    numbers = advance(base, told)
    if numbers[SUBSAMPLED] or numbers[BLUR]:  # whose harm grows with the contrast
        return
    slack = splat(_CHROMA_SLACK * (numbers[CHROMA_STEP] + numbers[DEBLOCKED_STEP] + numbers[CHROMA_NOISE]))
    for at in range(0, area, LANES):
        value = load(base, source + at)
        store(base, result + at, smaller(larger(load(base, result + at), value - slack), value + slack))
