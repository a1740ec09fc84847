"""Moving an image between one plane of a canvas and four phase planes of its half."""

from typing import NamedTuple

import numpy as np

from psyco_numba.engine.canvas import Canvas
from psyco_numba.engine.mixing import combine
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.jit import band_kernel
from psyco_numba.runtime.products import own_scratch
from psyco_numba.runtime.vectors import advance

PHASES = 4


class _Places(NamedTuple):
    whole: int
    phases: int
    plane_size: int
    rows: int
    columns: int


def _places(canvas: Canvas, plane: int, phases: int) -> _Places:
    half = canvas.half
    return _Places(canvas.at(plane), half.at(phases), half.plane_size, half.area // half.stride, half.stride)


def split(canvas: Canvas, plane: int, phases: int) -> Step:
    """Fill the planes of `canvas.half` from `phases` on with the four phases of `plane`."""
    return bind(_move, canvas.scratch, _places(canvas, plane, phases), 0)


def join(canvas: Canvas, phases: int, plane: int) -> Step:
    """The inverse of `split`, which is also its adjoint."""
    return bind(_move, canvas.scratch, _places(canvas, plane, phases), 1)


def cell_means(half: Canvas, phases: int, target: int) -> Step:
    """Fill plane `target` with the mean of the four planes from `phases` on."""
    return combine(half, target, [(phases + phase, 1 / PHASES) for phase in range(PHASES)])


@band_kernel
def _move(band: int, worker: int, scratch: np.ndarray, places: _Places, joining: int) -> None:
    base = own_scratch(scratch, worker)
    for y in range(2 * places.rows):
        line = advance(base, places.whole + 2 * y * places.columns)
        even = advance(base, places.phases + y % 2 * 2 * places.plane_size + y // 2 * places.columns)
        odd = advance(even, places.plane_size)
        if joining:
            for x in range(places.columns):
                line[2 * x], line[2 * x + 1] = even[x], odd[x]
        else:
            for x in range(places.columns):
                even[x], odd[x] = line[2 * x], line[2 * x + 1]
