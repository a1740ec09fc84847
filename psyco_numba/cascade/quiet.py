"""Leaving to bicubic the pixels round which an 8-bit input has next to nothing but its rounding.

Each pixel decides by its own 5x5 neighbours, and a quiet one's corrections are multiplied by zero. The stages
then run only on runs of pixels that hold a busy one. Where those runs start changes no result.
"""

import numpy as np

from psyco_numba.engine.canvas import RUN, Canvas, Span
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.jit import band_kernel, inline, routine
from psyco_numba.runtime.products import BLOCK, own_scratch
from psyco_numba.runtime.vectors import (
    LANES,
    Pointer,
    Vector,
    advance,
    if_negative,
    load,
    splat,
    store,
    total_of,
)


def find_busy(canvas: Canvas, span: Span, threshold: float, strengths: int, runs: int) -> Step:
    """Fill plane `strengths` with 1 where plane 0 is busy, and list runs that cover those in plane `runs`.

    Busy is where, over 3x3 pixels, they lie further than `threshold` from their own 3x3 means, on average.
    The list is its length, then the runs' first positions, and then one more run beyond `span`.
    """
    planes = (canvas.at(plane) for plane in (0, canvas.spare, strengths, runs))
    return bind(_find_busy, canvas.scratch, span, canvas.stride, threshold, *planes)


@inline
def _sum_of_nine(centre: Pointer, stride: int) -> Vector:
    total = splat(0.0)
    for row in (-stride, 0, stride):
        total = total + (load(centre, row - 1) + load(centre, row) + load(centre, row + 1))
    return total


@band_kernel
def _find_busy(
    band: int,
    worker: int,
    scratch: np.ndarray,
    span: Span,
    stride: int,
    threshold: float,
    input: int,
    detail: int,
    strengths: int,
    runs: int,
) -> None:
    base, last = own_scratch(scratch, worker), span.first + span.blocks * BLOCK
    pixels, busy, listed = advance(base, input), advance(base, strengths), advance(base, runs)
    for at in range(span.first - stride - 1, last + stride + 1, LANES):
        store(
            base, detail + at, abs(splat(9.0) * load(pixels, at) - _sum_of_nine(advance(pixels, at), stride))
        )
    for at in range(span.first, last, LANES):
        excess = splat(81 * threshold) - _sum_of_nine(advance(base, detail + at), stride)
        store(busy, at, if_negative(excess, splat(1.0), splat(0.0)))
    count, at = 0, span.first
    while at < last:
        if busy[at]:
            count += 1
            listed[count], at = at, at + RUN
        elif total_of(load(busy, at)):
            while not busy[at]:
                at += 1
        else:
            at += LANES
    listed[0], listed[count + 1] = count, max(at, last)


@routine
def busy_runs(listed: Pointer, span: Span) -> tuple[Pointer, int]:
    """The first of the listed runs that reach into `span`, and how many blocks of two hold them all."""
    first, stop = 1, int(listed[0]) + 1
    while first < stop and listed[first] + RUN <= span.first:
        first += 1
    while first < stop and listed[stop - 1] >= span.first + span.blocks * BLOCK:
        stop -= 1
    return advance(listed, first), (stop - first + 1) // 2
