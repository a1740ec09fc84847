"""Giving transparent and missing pixels the colour of what is round them, before a model sees them.

Premultiplying would fringe: a model is not linear, and treats luma and chroma apart. Here each pixel that
weighs less than its surroundings moves toward their weighted mean instead. Weights fall by a third with each
pixel, which gives a faint pixel about the say that premultiplied interpolation would.
"""

import math
from typing import NamedTuple

import numpy as np

from psyco_numba.imaging.extremes import extremes
from psyco_numba.runtime.driver import bind, run_bands
from psyco_numba.runtime.integers import ceil_div
from psyco_numba.runtime.jit import band_kernel, routine
from psyco_numba.runtime.vectors import pointer

_BAND_ROWS = 16
_FALLOFF = 1 / 3
_NEAR = 16  # pixels; further into a hole a colour hardly matters, and the nearest is copied
_LEVEL = 0.98  # a pixel with this share of its surroundings' weight is left as it is


class _Rule(NamedTuple):
    """What gives a pixel its weight."""

    opaque: float
    """The alpha of full weight, or 0 if alpha does not count."""
    channel: int
    """The channel whose missing samples have none, or -1."""
    nodata: float


def opaque_value(dtype: np.dtype) -> float:
    """The alpha of an opaque pixel."""
    return 1.0 if dtype.kind == "f" else float(np.iinfo(dtype).max)


def has_missing(pixels: np.ndarray, threads: int | None = None) -> bool:
    """Whether any sample is NaN or infinite."""
    return pixels.dtype.kind == "f" and not all(map(math.isfinite, extremes(pixels, threads)))


def fill_holes(
    source: np.ndarray,
    radii: tuple[int, int],
    *,
    alpha: bool,
    missing: bool,
    nodata: float | None,
    threads: int,
) -> np.ndarray:
    """Return contiguous `(H, W, C)` `source` with its holes filled from up to `radii` pixels away.

    Holes are transparent pixels if `alpha`, and non-finite or `nodata` samples if `missing`. Beyond the
    radii they are blanked. An alpha channel that is the same everywhere is left off, to save upscaling it.
    """
    colours, filled = source.shape[2] - alpha, np.empty(source.shape, source.dtype)
    weights, even = np.empty(source.shape[:2], np.float32), False
    # Missing samples give each channel its own weights. Alpha's own are not scaled by alpha.
    groups = [range(k, k + 1) for k in range(source.shape[2])] if missing else [range(colours)]
    for group in groups:
        colour = group.start < colours
        rule = _Rule(
            opaque_value(source.dtype) if alpha and colour else 0.0,
            group.start if missing else -1,
            nodata if nodata is not None and colour else np.nan,
        )
        bands = ceil_div(len(source), _BAND_ROWS)
        varies, present = np.zeros(bands, bool), np.full(bands, np.nan)
        copy = filled if group.start == 0 else filled[:0]
        run_bands(bands, bind(_weights_band, source, copy, weights, rule, varies, present), threads=threads)
        if alpha and group.start == 0:
            even = not varies.any() and np.isfinite(source[0, 0, -1])
            if even and source[0, 0, -1] > 0 and not missing:
                return source[..., :colours]
        # No visible pixel reads the blank. A sample keeps the range as narrow as the data's, for float64.
        blank = 0.0 if alpha else float(np.nan_to_num(np.fmax.reduce(present)))
        _fill(filled, source, group, weights, radii, blank, threads)
    return filled[..., :colours] if even else filled


@band_kernel
def _weights_band(
    band: int,
    worker: int,
    source: np.ndarray,
    copy: np.ndarray,
    weights: np.ndarray,
    rule: _Rule,
    alpha_varies: np.ndarray,
    present: np.ndarray,
) -> None:
    """Overwrite `weights`, and `copy` if it has rows. Note if alpha varies, and a sample that is present."""
    opaque, channel, nodata = rule.opaque, rule.channel, rule.nodata
    first, last, varies = band * _BAND_ROWS, source.shape[2] - 1, False
    for y in range(first, min(first + _BAND_ROWS, len(source))):
        row, line = source[y], weights[y]
        if len(copy):
            samples, copies = row.reshape(-1), copy[y].reshape(-1)
            for at in range(len(samples)):
                copies[at] = samples[at]
        if opaque:
            corner, full = source[0, 0, last], np.float32(opaque)
            for x in range(len(line)):
                cover = np.float32(row[x, last])
                varies |= row[x, last] != corner
                line[x] = min(cover, full) / full if cover > 0 else 0
        else:
            line[:] = 1
        for x in range(len(line) if channel >= 0 else 0):
            if np.isfinite(row[x, channel]) and row[x, channel] != nodata:
                present[band] = row[x, channel]
            else:
                line[x] = 0
    alpha_varies[band] = varies


def _fill(
    filled: np.ndarray,
    source: np.ndarray,
    channels: range,
    weights: np.ndarray,
    radii: tuple[int, int],
    blank: float,
    threads: int,
) -> None:
    near = [min(radius, _NEAR) for radius in radii]
    falls = (_FALLOFF ** np.abs(np.arange(-radius, radius + 1)) for radius in near)
    down, across = ((taps / taps.sum()).astype(np.float32) for taps in falls)
    width, reached = source.shape[1] + 2 * near[1], np.ones(weights.shape, bool)
    lines, sums = np.zeros((threads, 2, width), np.float32), np.empty((threads, width, len(channels) + 1))
    rounding = int(source.dtype.kind != "f")
    step = bind(
        _fill_band,
        filled,
        source,
        channels.start,
        weights,
        down,
        across,
        lines,
        sums,
        reached,
        blank,
        rounding,
    )
    run_bands(ceil_div(len(source), _BAND_ROWS), step, threads=threads)
    for axis in (1, 0) if max(radii) > _NEAR and not reached.all() else ():
        further = radii[axis] - near[axis]
        step = bind(_spread_band, filled, channels.start, channels.stop, reached, axis, further)
        run_bands(ceil_div(source.shape[1 - axis], _BAND_ROWS), step, threads=threads)


@routine
def _blur_row(
    weights: np.ndarray, y: int, down: np.ndarray, across: np.ndarray, padded: np.ndarray, blurred: np.ndarray
) -> None:
    """Overwrite `blurred` with row `y` of the blurred weights. The margins of `padded` stay zero."""
    height, width = weights.shape
    column = padded[len(across) // 2 :]
    column[:width] = 0
    blurred[:] = 0
    top = y - len(down) // 2
    for row in range(max(top, 0), min(top + len(down), height)):
        tap, line = down[row - top], weights[row]
        for x in range(width):
            column[x] += tap * line[x]
    for offset in range(len(across)):
        tap, line = across[offset], padded[offset:]
        for x in range(width):
            blurred[x] += tap * line[x]


@routine
def _sum_column(
    source: np.ndarray, first: int, weights: np.ndarray, y: int, x: int, down: np.ndarray, sums: np.ndarray
) -> None:
    """Overwrite `sums` with the weighted samples above and below a pixel, and last their weight."""
    sums[:] = 0
    top = y - len(down) // 2
    for row in range(max(top, 0), min(top + len(down), len(source))):
        if weights[row, x] > 0:  # which also keeps NaN out
            weight = np.float64(down[row - top]) * weights[row, x]
            for channel in range(len(sums) - 1):
                sums[channel] += weight * source[row, x, first + channel]
            sums[-1] += weight


@band_kernel
def _fill_band(
    band: int,
    worker: int,
    filled: np.ndarray,
    source: np.ndarray,
    first: int,
    weights: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    lines: np.ndarray,
    sums: np.ndarray,
    reached: np.ndarray,
    blank: float,
    rounding: int,
) -> None:
    """Fill the channels from `first`, and clear `reached` where there is nothing near to fill from."""
    height, width = weights.shape
    around, columns = lines[worker, 1], sums[worker]
    channels = columns.shape[1] - 1
    for y in range(band * _BAND_ROWS, min((band + 1) * _BAND_ROWS, height)):
        light = False
        for x in range(width):
            light |= weights[y, x] < 1
        if not light:
            continue
        _blur_row(weights, y, down, across, lines[worker, 0], around)
        summed = 0
        for x in range(width):
            if around[x] == 0:
                filled[y, x, first : first + channels] = blank
                reached[y, x] = False
            elif weights[y, x] < _LEVEL * around[x]:
                left = x - len(across) // 2
                start, stop = max(left, 0), min(left + len(across), width)
                for column in range(max(summed, start), stop):
                    _sum_column(source, first, weights, y, column, down, columns[column])
                summed = stop
                total = 0.0
                for column in range(start, stop):
                    total += across[column - left] * columns[column, channels]
                kept = (weights[y, x] / (_LEVEL * around[x])) ** 4
                for channel in range(channels):
                    value = 0.0
                    for column in range(start, stop):
                        value += across[column - left] * columns[column, channel]
                    value /= total
                    if kept > 0:
                        value += kept * (source[y, x, first + channel] - value)
                    filled[y, x, first + channel] = np.rint(value) if rounding else value


@band_kernel
def _spread_band(
    band: int,
    worker: int,
    filled: np.ndarray,
    first: int,
    stop: int,
    reached: np.ndarray,
    axis: int,
    most: int,
) -> None:
    """Along `axis`, copy to each pixel that is not `reached` the nearest that is, from up to `most` away."""
    length, count = (reached.shape[1], reached.shape[0]) if axis else reached.shape
    along, between = (1, length) if axis else (count, 1)
    pixels, done, channels = pointer(filled), reached.reshape(-1), filled.shape[2]
    for line in range(band * _BAND_ROWS, min((band + 1) * _BAND_ROWS, count)):
        start, before = line * between, -1
        for after in range(length + 1):
            if after < length and not done[start + after * along]:
                continue
            for at in range(before + 1, after):
                nearer = before if before >= 0 and (after == length or at - before <= after - at) else after
                if nearer < length and abs(nearer - at) <= most:
                    target, origin = start + at * along, start + nearer * along
                    done[target] = True
                    for channel in range(first, stop):
                        pixels[target * channels + channel] = pixels[origin * channels + channel]
            before = after
