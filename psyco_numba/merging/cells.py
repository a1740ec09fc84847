"""Comparing a frame with a prediction, in sums over *cells* of 2x2 input pixels.

Motion and agreement are judged over windows several pixels wide, so cells serve as well as pixels, at a
quarter of the cost.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from psyco_numba.align.statistics import block_mean
from psyco_numba.merging.filters import doubled, smoothed
from psyco_numba.runtime.jit import band_kernel, inline
from psyco_numba.runtime.vectors import LANES, Pointer, Vector, advance, load, pointer, store, sums_of_two

CELL = 2
PLAIN_SUMS, SLOPE_SUMS = 3, 7


class Samples(NamedTuple):
    """For each pixel of a tile, the nearest pixel of a frame's window."""

    indices: np.ndarray
    shifts: np.ndarray
    """`(2, h, w)`: where it lies, from the tile's pixel."""
    present: np.ndarray
    """1 where there is one that can be predicted, else 0."""


def on_cells(plane: np.ndarray) -> np.ndarray:
    """The mean of each cell."""
    return block_mean(plane, CELL)


def on_pixels(cells: np.ndarray) -> np.ndarray:
    """Cells interpolated back."""
    return doubled(cells)


def around(cells: np.ndarray, sigma: float) -> np.ndarray:
    """The mean over a window of `sigma` pixels, counting the width that `on_cells` and `on_pixels` add."""
    return smoothed(cells, sqrt(sigma**2 - 0.75) / CELL)


def halved(planes: np.ndarray) -> np.ndarray:
    """The means of 2x2 cells, for `(count, h, w)` at once."""
    return block_mean(planes.reshape(-1, planes.shape[2]), 2).reshape(len(planes), planes.shape[1] // 2, -1)


# Arithmetic on cells goes into kernels where it would take many calls of NumPy: after each of those,
# threads that merge other tiles queue for Python's lock.


@inline
def area(planes: np.ndarray) -> int:
    """The numbers in one plane. They must fill a vector, as the halved cells of the smallest tile do."""
    return planes.shape[-2] * planes.shape[-1]


@inline
def get(planes: np.ndarray, at: int, plane: int = 0) -> Vector:
    """A vector of a contiguous plane. The last one overlaps the one before."""
    return load(pointer(planes), plane * area(planes) + min(at, area(planes) - LANES))


@inline
def put(planes: np.ndarray, at: int, plane: int, value: Vector) -> None:
    """The reverse of `get`."""
    store(pointer(planes), plane * area(planes) + min(at, area(planes) - LANES), value)


Rows = tuple[Vector, Vector]


@inline
def _rows(plane: Pointer, width: int) -> Rows:
    return load(plane, 0), load(plane, width)


@inline
def _times(first: Rows, second: Rows) -> Rows:
    return first[0] * second[0], first[1] * second[1]


@band_kernel
def compare_band(
    band: int, worker: int, plane: np.ndarray, samples: Samples, predicted: np.ndarray, sums: np.ndarray
) -> None:
    """Overwrite `predicted[0]` with the residual `r` of `plane`, and `sums` with each cell's of 1, r and r².

    If the slopes `x` and `y` follow the prediction, the sums of x, y, x², xy, y², xr and yr follow those.
    Absent samples count as zero, and every array is contiguous.
    """
    width, size, step = predicted.shape[2], predicted[0].size, sums[0].size
    first = CELL * band * width
    values, indices, present = pointer(plane), pointer(samples.indices), pointer(samples.present)
    residual = pointer(predicted)
    for at in range(first, first + CELL * width):
        residual[at] = (values[indices[at]] - residual[at]) * present[at]
    for column in range(0, width, LANES):
        here, out = advance(residual, first + column), advance(pointer(sums), (band * width + column) // CELL)
        one, r = _rows(advance(present, first + column), width), _rows(here, width)
        for index, rows in enumerate((one, r, _times(r, r))):
            store(out, index * step, sums_of_two(rows[0] + rows[1]))
        if len(predicted) > 1:
            x = _times(_rows(advance(here, size), width), one)
            y = _times(_rows(advance(here, 2 * size), width), one)
            terms = x, y, _times(x, x), _times(x, y), _times(y, y), _times(x, r), _times(y, r)
            for index, rows in enumerate(terms):
                store(out, (PLAIN_SUMS + index) * step, sums_of_two(rows[0] + rows[1]))
