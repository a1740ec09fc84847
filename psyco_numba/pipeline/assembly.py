"""Writing an upscaled tile into the result: rounding, steady alpha, and no-data put back."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from psyco_numba.pipeline.geometry import Axis
from psyco_numba.pipeline.holes import opaque_value
from psyco_numba.runtime.driver import bind, run_bands
from psyco_numba.runtime.integers import ceil_div
from psyco_numba.runtime.jit import band_kernel, inline
from psyco_numba.runtime.vectors import pointer

_BAND_ROWS = 32


class Placement(NamedTuple):
    """Where a tile lies along one axis: its first pixel in the result and in the upscaled pixels, and for
    each of its pixels the source pixel under it and the two either side."""

    in_result: int
    in_upscaled: int
    own: np.ndarray
    between: np.ndarray

    @classmethod
    @lru_cache(maxsize=32)  # for the other tiles of a row or a column, since this is serial work
    def of(cls, axis: Axis, tile: range, upscaled_start: int, source_start: int, corner: int) -> Placement:
        outputs = np.arange(tile.start, tile.stop)
        own, between = axis.own(outputs) - source_start, axis.between(outputs) - source_start
        return cls(corner, tile.start - upscaled_start, own, between)


class _Storage(NamedTuple):
    """How a value goes into the result."""

    rounding: int
    low: float
    high: float


class _Marks(NamedTuple):
    """The no-data value, and those either side of it, which a valid sample gets in its place."""

    nodata: float
    under: float
    over: float


def assemble(
    result: np.ndarray,
    upscaled: np.ndarray,
    source: np.ndarray,
    down: Placement,
    across: Placement,
    *,
    alpha: bool,
    missing: bool,
    nodata: float | None,
    threads: int,
) -> None:
    """Overwrite a tile of `result` from `upscaled`, which lacks alpha if that of `source` is all the same."""
    dtype = result.dtype
    limits = (0.0, 0.0) if dtype.kind == "f" else (float(np.iinfo(dtype).min), float(np.iinfo(dtype).max))
    rounding, even = int(upscaled.dtype != dtype), upscaled.shape[2] < result.shape[2]
    samples, last = np.ascontiguousarray(upscaled), float(source[0, 0, -1])
    steps = [bind(_copy_band, result, samples, down, across, _Storage(rounding, *limits), last)]
    if alpha and not even:
        steps.append(bind(_steady_alpha_band, result, source, down, across, opaque_value(dtype)))
    if missing:
        value = np.nan if nodata is None else nodata
        beside = [value - 1, value + 1]
        if dtype.kind == "f":
            ends = np.finfo(dtype).min, np.finfo(dtype).max
            beside = [float(np.nextafter(dtype.type(value), end)) for end in ends]
        steps.append(
            bind(_restore_band, result, source, down, across, result.shape[2] - alpha, _Marks(value, *beside))
        )
    run_bands(ceil_div(len(down.own), _BAND_ROWS), *steps, threads=threads)


@inline
def _stored(value: float, rule: _Storage) -> float:
    return min(max(np.rint(value), rule.low), rule.high) if rule.rounding else value


@band_kernel
def _copy_band(
    band: int,
    worker: int,
    result: np.ndarray,
    upscaled: np.ndarray,
    down: Placement,
    across: Placement,
    rule: _Storage,
    alpha: float,
) -> None:
    """If `upscaled` lacks the last channel, that is `alpha` everywhere."""
    rows, cols = down.own, across.own
    given, channels = upscaled.shape[2], result.shape[2]
    for y in range(band * _BAND_ROWS, min((band + 1) * _BAND_ROWS, len(rows))):
        target = pointer(result[down.in_result + y, across.in_result :])
        values = pointer(upscaled[down.in_upscaled + y, across.in_upscaled :])
        if given == channels:
            for at in range(len(cols) * channels):
                target[at] = _stored(values[at], rule)
        elif given == 3:  # constant strides let the loop vectorise
            for x in range(len(cols)):
                for channel in range(3):
                    target[4 * x + channel] = _stored(values[3 * x + channel], rule)
                target[4 * x + 3] = alpha
        else:
            for x in range(len(cols)):
                target[2 * x], target[2 * x + 1] = _stored(values[x], rule), alpha


@band_kernel
def _steady_alpha_band(
    band: int,
    worker: int,
    result: np.ndarray,
    source: np.ndarray,
    down: Placement,
    across: Placement,
    opaque: float,
) -> None:
    """Where the four nearest source pixels have one alpha, so has the result: opaque never rings."""
    top, rows, left, cols = down.in_result, down.between, across.in_result, across.between
    last = source.shape[2] - 1
    for y in range(band * _BAND_ROWS, min((band + 1) * _BAND_ROWS, len(rows))):
        target, above, below = result[top + y, left:], source[rows[y, 0]], source[rows[y, 1]]
        for x in range(len(cols)):
            west, east = np.uint64(cols[x, 0]), np.uint64(cols[x, 1])
            a, b, c, d = above[west, last], above[east, last], below[west, last], below[east, last]
            if a == b and a == c and a == d and np.isfinite(a):
                target[x, last] = a
            else:
                target[x, last] = min(max(target[x, last], 0), max(opaque, a, b, c, d))


@band_kernel
def _restore_band(
    band: int,
    worker: int,
    result: np.ndarray,
    source: np.ndarray,
    down: Placement,
    across: Placement,
    colours: int,
    marks: _Marks,
) -> None:
    """A sample is missing exactly where the source sample under it is."""
    top, rows, left, cols = down.in_result, down.own, across.in_result, across.own
    for y in range(band * _BAND_ROWS, min((band + 1) * _BAND_ROWS, len(rows))):
        target, originals = result[top + y, left:], source[rows[y]]
        for channel in range(source.shape[2]):
            declared = marks.nodata if channel < colours else np.nan
            for x in range(len(cols)):
                original = originals[np.uint64(cols[x]), channel]
                if original == declared or not np.isfinite(original):
                    target[x, channel] = original
                elif target[x, channel] == declared:
                    target[x, channel] = marks.over if original > declared else marks.under
