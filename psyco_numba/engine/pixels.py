"""Reading a tile of an image into a canvas, and writing a finished one into the result."""

from typing import NamedTuple

import numpy as np

from psyco_numba.engine.canvas import TOLD, Canvas
from psyco_numba.imaging.colour import Shares
from psyco_numba.imaging.separable import mirror
from psyco_numba.runtime.driver import Step, bind
from psyco_numba.runtime.integers import ceil_div
from psyco_numba.runtime.jit import band_kernel, inline
from psyco_numba.runtime.products import own_scratch
from psyco_numba.runtime.vectors import LANES, Pointer, advance, pointer, retype, store_pixels


class Mix(NamedTuple):
    """A plane made of RGB: `green * G + red * (R - G) + blue * (B - G)`."""

    red: float = 0.0
    green: float = 0.0
    blue: float = 0.0


def rgb_mixes(shares: Shares) -> tuple[Mix, Mix, Mix]:
    """R - G, luma and B - G."""
    return Mix(red=1.0), Mix(shares[0], 1.0, shares[1]), Mix(blue=1.0)


class _Grid(NamedTuple):
    """Tiles are numbered row by row, `across` to a row."""

    across: int
    height: int
    width: int
    halo: int

    @classmethod
    def of(cls, canvas: Canvas, image_width: int) -> _Grid:
        return cls(ceil_div(image_width, canvas.width), canvas.height, canvas.width, canvas.halo)


def read(canvas: Canvas, plane: int, image: np.ndarray, channel: int, mix: Mix) -> Step:
    """Fill `plane` with a mix of the first three channels or, if that is `Mix()`, with `channel`."""
    # Kernels only read the image. One read-only view of it spares them a version for each memory layout.
    corner = image[:1, 0, 0]
    corner.flags.writeable = False
    strides = tuple(stride // image.itemsize for stride in image.strides)
    grid = _Grid.of(canvas, image.shape[1])
    return bind(_read, canvas.scratch, canvas.at(plane), grid, corner, image.shape, strides, channel, mix)


def tell(canvas: Canvas, numbers: np.ndarray) -> Step:
    """Give every tile the same numbers, or with one row for each, its own."""
    return bind(_tell, canvas.scratch, canvas.told, numbers.reshape(-1, TOLD))


def write(canvas: Canvas, first: int, scale: int, result: np.ndarray) -> Step:
    """Interleave the phase planes from `first` on, channel after channel, into the contiguous `result`."""
    offsets = tuple(
        (channel * scale * scale + phase) * canvas.plane_size
        for phase in range(scale)
        for channel in range(result.shape[2])
    )
    grid = _Grid.of(canvas, result.shape[1] // scale)
    return bind(_write, canvas.scratch, canvas.at(first), scale * canvas.plane_size, offsets, grid, result)


@band_kernel
def _tell(band: int, worker: int, scratch: np.ndarray, told: int, numbers: np.ndarray) -> None:
    for index in range(TOLD):
        scratch[worker, told + index] = numbers[band % len(numbers), index]


@inline
def _mix_colours(row: Pointer, line: Pointer, count: int, step: int, band: int, mix: Mix) -> None:
    red, green, blue = np.float32(mix.red), np.float32(mix.green), np.float32(mix.blue)
    for x in range(count):
        pixel = advance(row, x * step)
        r, g, b = np.float32(pixel[0]), np.float32(pixel[band]), np.float32(pixel[2 * band])
        line[x] = green * g + (red * (r - g) + blue * (b - g))


@band_kernel
def _read(
    band: int,
    worker: int,
    scratch: np.ndarray,
    plane: int,
    grid: _Grid,
    corner: np.ndarray,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    channel: int,
    mix: Mix,
) -> None:
    across, height, width, halo = grid.across, grid.height, grid.width, grid.halo
    top, left, stride = band // across * height - halo, band % across * width - halo, width + 2 * halo
    step, first, last = strides[1], max(-left, 0), min(stride, shape[1] - left)
    for y in range(height + 2 * halo):
        row = advance(pointer(corner), mirror(top + y, shape[0]) * strides[0] + left * step)
        line = advance(own_scratch(scratch, worker), plane + y * stride)
        if mix.red or mix.blue:
            source, target = advance(row, first * step), advance(line, first)
            if step == 3 and strides[2] == 1:  # constant strides let the loop vectorise
                _mix_colours(source, target, last - first, 3, 1, mix)
            else:
                _mix_colours(source, target, last - first, step, strides[2], mix)
        else:
            for x in range(first, last):
                line[x] = row[x * step + channel * strides[2]]
        for x in range(first):
            line[x] = line[mirror(left + x, shape[1]) - left]
        for x in range(last, min(stride, last + halo)):
            line[x] = line[mirror(left + x, shape[1]) - left]


@band_kernel
def _write(
    band: int,
    worker: int,
    scratch: np.ndarray,
    planes: int,
    phase_step: int,
    offsets: tuple[int, ...],
    grid: _Grid,
    result: np.ndarray,
) -> None:
    across, height, width, halo = grid.across, grid.height, grid.width, grid.halo
    base, group = own_scratch(scratch, worker), len(offsets)
    scale, spill = group // result.shape[2], retype(base, pointer(result))
    top, left = band // across * height, band % across * width
    count, row_length = min(width, result.shape[1] // scale - left), result.shape[1] * result.shape[2]
    for y in range(min(height * scale, len(result) - top * scale)):
        source = advance(
            base, planes + y % scale * phase_step + (y // scale + halo) * (width + 2 * halo) + halo
        )
        row = advance(pointer(result), (top * scale + y) * row_length + left * group)
        for x in range(0, count, LANES):
            whole = x + LANES <= count
            store_pixels(advance(row, x * group) if whole else spill, advance(source, x), offsets)
            if not whole:
                for at in range((count - x) * group):
                    row[x * group + at] = spill[at]
