"""Resampling a video's planes from integers to integers, each sample where its siting puts it."""

from typing import NamedTuple

import numpy as np

from psyco_numba.imaging.resample import axis_weights
from psyco_numba.imaging.separable import Table, apply_weights, mirror
from psyco_numba.runtime.driver import bind, run_bands, worker_count
from psyco_numba.runtime.integers import ceil_div
from psyco_numba.runtime.jit import band_kernel, inline
from psyco_numba.runtime.products import aligned_zeros, own_scratch
from psyco_numba.runtime.vectors import (
    LANES,
    Pointer,
    advance,
    load,
    multiply_add,
    pointer,
    splat,
    store,
    store_pixels,
)

_BAND_ROWS = 32
_TAPS, _MARGIN = 4, 4  # of bicubic enlargement, and the samples that it may read beyond a row's ends
_MOST_PHASES = 4


class Line(NamedTuple):
    """The samples of a plane along one axis."""

    pixels: int
    """The luma samples across the picture."""
    subsampling: int = 1
    siting: float = 0.5

    @property
    def samples(self) -> int:
        return ceil_div(self.pixels, self.subsampling)

    @property
    def first(self) -> float:
        """The distance of the first sample from the picture's edge, in luma samples."""
        return 0.5 + self.siting * (self.subsampling - 1)


def _weights(old: Line, new: Line, kernel: str) -> Table:
    """Most video has chroma off centre, which would drift if it were treated as an image."""
    places = (np.arange(new.samples) * new.subsampling + new.first) * old.pixels / new.pixels
    ratio = new.pixels * old.subsampling / (old.pixels * new.subsampling)
    # Rounded, so that outputs of one phase start at the same tap whatever the errors of the division.
    return axis_weights(np.round((places - old.first) / old.subsampling, 9), ratio, kernel)


class Resampler:
    """From planes with the `old` lines, down and across, to planes with the `new`, clipped to `white`."""

    def __init__(
        self, old: tuple[Line, Line], new: tuple[Line, Line], white: int, kernel: str = "bicubic"
    ) -> None:
        self._down, self._across = (_weights(*pair, kernel) for pair in zip(old, new, strict=True))
        self.shape, self._white, self._same = (new[0].samples, new[1].samples), white, old == new
        self._dtype = np.dtype(np.uint8 if white < 256 else np.uint16)
        phases, odd = divmod(new[1].pixels * old[1].subsampling, old[1].pixels * new[1].subsampling)
        short = self._down[1].shape[1] == self._across[1].shape[1] == _TAPS
        self._phases = phases if short and not odd and 1 < phases <= min(_MOST_PHASES, self.shape[1]) else 0
        self._scratch = np.empty((0, 0), np.float32)

    def __call__(self, plane: np.ndarray, threads: int, result: np.ndarray | None = None) -> np.ndarray:
        if self._same and result is None:
            return plane if self._white == 256**self._dtype.itemsize - 1 else np.minimum(plane, self._white)
        result = np.empty(self.shape, self._dtype) if result is None else result
        self._run(plane, result, np.ones(len(plane), np.bool_), 0, threads)
        return result

    def add(self, plane: np.ndarray, rows: np.ndarray, result: np.ndarray, threads: int) -> None:
        """Add the resampled int16 `plane` to `result`. It is zero but for the `rows` that are true."""
        self._run(plane, result, rows, 1, threads)

    def _run(self, plane: np.ndarray, result: np.ndarray, rows: np.ndarray, add: int, threads: int) -> None:
        plane = np.require(plane, requirements=["C", "W"])
        if self._phases:
            # A worker's scratch: a line of the input, a vector for each phase, and a line of the result.
            workers, length = worker_count(threads), plane.shape[1] + result.shape[1] + 12 * LANES
            if len(self._scratch) < workers:
                self._scratch = aligned_zeros(workers, ceil_div(length, LANES) * LANES)
            down = self._down[0], self._down[1].astype(np.float32)
            across = self._across[0][: self._phases], self._across[1][: self._phases].astype(np.float32)
            offsets = tuple(range(0, self._phases * LANES, LANES))
            step = bind(
                _enlarge_band, plane, rows, result, self._scratch, *down, *across, offsets, add, self._white
            )
        else:
            step = bind(
                _round_band, apply_weights(plane, self._down, self._across, threads), result, add, self._white
            )
        run_bands(ceil_div(len(result), _BAND_ROWS), step, threads=threads)


@inline
def _round_row(values: Pointer, row: Pointer, count: int, add: int, white: int) -> None:
    top = np.float32(white)
    if add:
        for x in range(count):
            row[x] = np.int32(min(max(values[x] + np.float32(row[x]), np.float32(0)), top) + np.float32(0.5))
    else:
        for x in range(count):
            row[x] = np.int32(min(max(values[x], np.float32(0)), top) + np.float32(0.5))


@band_kernel
def _round_band(band: int, worker: int, values: np.ndarray, result: np.ndarray, add: int, white: int) -> None:
    for y in range(band * _BAND_ROWS, min((band + 1) * _BAND_ROWS, len(result))):
        _round_row(pointer(values[y]), pointer(result[y]), result.shape[1], add, white)


@band_kernel
def _enlarge_band(
    band: int,
    worker: int,
    plane: np.ndarray,
    rows: np.ndarray,
    result: np.ndarray,
    scratch: np.ndarray,
    tops: np.ndarray,
    down: np.ndarray,
    lefts: np.ndarray,
    across: np.ndarray,
    offsets: tuple[int, ...],
    add: int,
    white: int,
) -> None:
    """Enlarge by a whole factor across, where each phase is one filter that runs along the line."""
    (height, width), phases = plane.shape, len(offsets)
    vectors = own_scratch(scratch, worker)
    line = advance(vectors, (_MOST_PHASES + 1) * LANES)
    values = advance(line, width + 2 * LANES)
    for y in range(band * _BAND_ROWS, min((band + 1) * _BAND_ROWS, len(result))):
        a, b = mirror(tops[y], height), mirror(tops[y] + 1, height)
        c, d = mirror(tops[y] + 2, height), mirror(tops[y] + 3, height)
        if not (rows[a] or rows[b] or rows[c] or rows[d]):
            continue
        first, second, third, fourth = (
            pointer(plane[a]),
            pointer(plane[b]),
            pointer(plane[c]),
            pointer(plane[d]),
        )
        wa, wb, wc, wd = down[y, 0], down[y, 1], down[y, 2], down[y, 3]
        for x in range(width):
            outer = wa * np.float32(first[x]) + wd * np.float32(fourth[x])
            line[x] = outer + (wb * np.float32(second[x]) + wc * np.float32(third[x]))
        for x in range(_MARGIN):
            line[-1 - x], line[width + x] = line[mirror(-1 - x, width)], line[mirror(width + x, width)]
        for x in range(0, width, LANES):
            for phase in range(phases):
                total = splat(0.0)
                for tap in range(_TAPS):
                    total = multiply_add(total, splat(across[phase, tap]), load(line, x + lefts[phase] + tap))
                store(vectors, phase * LANES, total)
            store_pixels(advance(values, x * phases), vectors, offsets)
        _round_row(values, pointer(result[y]), result.shape[1], add, white)


def split_channels(image: np.ndarray, threads: int) -> np.ndarray:
    """The contiguous `(H, W, 3)` image as `(3, H, W)`."""
    planes = np.empty((3, *image.shape[:2]), image.dtype)
    run_bands(ceil_div(len(image), _BAND_ROWS), bind(_split_band, image, planes), threads=threads)
    return planes


@band_kernel
def _split_band(band: int, worker: int, image: np.ndarray, planes: np.ndarray) -> None:
    top = band * _BAND_ROWS
    pixels = pointer(image[top])
    first, second, third = pointer(planes[0, top]), pointer(planes[1, top]), pointer(planes[2, top])
    for at in range(min(_BAND_ROWS, len(image) - top) * image.shape[1]):
        first[at], second[at], third[at] = pixels[3 * at], pixels[3 * at + 1], pixels[3 * at + 2]
