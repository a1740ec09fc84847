"""The kernel behind the resampler: separable weights, applied to bands of `LANES` output rows.

A band is filtered down, transposed so that its rows become lanes, filtered again and transposed back.
"""

import numpy as np

from psyco_numba.imaging.units import in_safe_units
from psyco_numba.runtime.driver import bind, run_bands, worker_count
from psyco_numba.runtime.integers import ceil_div, round_up
from psyco_numba.runtime.jit import band_kernel, inline, routine
from psyco_numba.runtime.products import aligned_empty, own_scratch
from psyco_numba.runtime.vectors import (
    HALF,
    LANES,
    Pointer,
    advance,
    load,
    multiply_add,
    pointer,
    splat,
    store,
    transpose_to_floats,
)

Table = tuple[np.ndarray, np.ndarray]
"""For each output along an axis, its first input index, in rising order, and its weights."""

_STRIP = 768  # numbers in a line of a band, so that its scratch stays in cache


@inline
def mirror(index: int, size: int) -> int:
    """The pixel that stands at `index` when a line of `size` is continued symmetrically."""
    if 0 <= index < size:
        return index
    index %= 2 * size
    return min(index, 2 * size - 1 - index)


@inline
def _filter(lines: Pointer, pitch: int, weights: Pointer, taps: int, target: Pointer) -> None:
    # Differences from the middle line keep a flat area exactly flat, whatever the rounding of the weights.
    for at in range(0, pitch, LANES):
        middle, total = load(lines, taps // 2 * pitch + at), splat(0.0)
        for tap in range(taps):
            total = multiply_add(total, splat(weights[tap]), load(lines, tap * pitch + at) - middle)
        store(target, at, middle + total)


@routine
def _transpose(source: Pointer, rows: int, columns: int, target: Pointer) -> None:
    for row in range(0, rows, HALF):
        for column in range(0, columns, HALF):
            square = advance(source, row * columns + column)
            transpose_to_floats(square, columns, advance(target, column * rows + row), rows)


@band_kernel
def _resample_band(
    band: int,
    worker: int,
    image: np.ndarray,
    result: np.ndarray,
    scratch: np.ndarray,
    strip: int,
    tops: np.ndarray,
    down: np.ndarray,
    lefts: np.ndarray,
    across: np.ndarray,
) -> None:
    """`tops` and `down` are one `Table`, and `lefts` and `across` the other. A band is `strip` wide."""
    (height, width, channels), strips = image.shape, (len(lefts) + strip - 1) // strip
    top, left = band // strips * LANES, band % strips * strip
    rows, columns = min(LANES, len(tops) - top), min(strip, len(lefts) - left)
    start, stop = lefts[left], lefts[left + columns - 1] + across.shape[1]
    first, last = min(max(start, 0), stop), max(min(stop, width), start)
    pitch = ((stop - start) * channels + LANES - 1) // LANES * LANES
    one = own_scratch(scratch, worker)
    other = advance(one, scratch.shape[1] // 2)

    for y in range(tops[top], tops[top + rows - 1] + down.shape[1]):
        row = advance(pointer(image), mirror(y, height) * width * channels)
        line = advance(one, (y - tops[top]) * pitch - start * channels)
        for at in range(first * channels, last * channels):
            line[at] = row[at]
        for side in ((start, first), (last, stop)):
            for x in range(side[0], side[1]):
                for channel in range(channels):
                    line[x * channels + channel] = row[mirror(x, width) * channels + channel]
    for y in range(rows):
        lines = advance(one, (tops[top + y] - tops[top]) * pitch)
        _filter(lines, pitch, pointer(down[top + y]), down.shape[1], advance(other, y * pitch))
    _transpose(other, LANES, pitch, one)
    pixel = channels * LANES
    for x in range(columns):
        lines = advance(one, (lefts[left + x] - start) * pixel)
        _filter(lines, pixel, pointer(across[left + x]), across.shape[1], advance(other, x * pixel))
    pitch = (columns * channels + HALF - 1) // HALF * HALF
    _transpose(other, pitch, LANES, one)
    for y in range(rows):
        target, line = pointer(result[top + y, left:]), advance(one, y * pitch)
        for at in range(columns * channels):
            target[at] = line[at]


def _reach(table: Table, outputs: int) -> int:
    """The most inputs that a band of `outputs` reads."""
    first, weights = table
    ends = np.minimum(np.arange(0, len(first), outputs) + outputs, len(first)) - 1
    return int((first[ends] - first[::outputs]).max()) + weights.shape[1]


def apply_weights(image: np.ndarray, down: Table, across: Table, threads: int | None = None) -> np.ndarray:
    """Apply a table to each axis of `(H, W)` or `(H, W, C)`, into float32 (float64 stays float64)."""

    def run(source: np.ndarray) -> np.ndarray:
        channels, size = source.shape[2], (len(down[0]), len(across[0]))
        result = np.empty((*size, channels), np.float64 if source.dtype == np.float64 else np.float32)
        strip = max(_STRIP // channels * size[1] // max(_reach(across, size[1]), size[1]), 1)
        bands = ceil_div(size[0], LANES) * ceil_div(size[1], strip)
        pitch = round_up(max(_reach(across, strip), strip) * channels, LANES)
        scratch = aligned_empty(
            min(worker_count(threads), bands), 2 * pitch * max(_reach(down, LANES), LANES)
        )
        tables = (
            part
            for first, weights in (down, across)
            for part in (first, weights.astype(np.float32, copy=False))
        )
        run_bands(bands, bind(_resample_band, source, result, scratch, strip, *tables), threads=threads)
        return result.reshape(*size, *image.shape[2:])

    dtype = image.dtype if image.dtype in (np.uint8, np.uint16, np.float64) else np.float32
    source = np.require(np.atleast_3d(image), dtype, ["C", "A"]).view()
    source.flags.writeable = False  # one compiled version then serves both kinds
    return in_safe_units(run, source, threads)
