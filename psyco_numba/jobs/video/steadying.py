"""Keeping a model from sharpening noise that changes from frame to frame, which would show as flicker.

A frame is split into a steady part, which follows the still areas of the clip slowly, and the rest. Only the
steady part goes through the model; the rest is interpolated and added back. So nothing is denoised and
nothing lags. Where a block moves or changes much, its steady part is the frame itself.

Noise that is to be removed sets how much a still block may change, and the rest is then dropped.
"""

from typing import NamedTuple

import numpy as np

from psyco_numba.runtime.driver import bind, run_bands, worker_count
from psyco_numba.runtime.integers import ceil_div, round_up
from psyco_numba.runtime.jit import band_kernel, inline, routine
from psyco_numba.runtime.products import aligned_zeros, own_scratch
from psyco_numba.runtime.vectors import LANES, Pointer, advance, load, multiply_add, pointer, splat, store

_ROWS, _COLUMNS = 8, 16
_FOLLOW = 0.4  # the share of a change that the steady part takes with each frame
_LOUDEST_NOISE = 7 / 255  # RMS change, as a share of the range
_NOISE_MARGIN = 1.8  # the RMS change of a still block, over a sigma that was measured low
_MOTION = 0.1  # the share of a change that a shift and a fade must explain; of noise they explain 3 / 128

# The lines of a worker's scratch: a row of blocks with a row above and below, the change in each of its rows,
# six sums down each column, and the share of the change that each column holds back.
_CHANGES, _SUMS, _HELD, _LINES = _ROWS + 2, 2 * _ROWS + 2, 2 * _ROWS + 8, 2 * _ROWS + 9


class Parts(NamedTuple):
    steady: np.ndarray
    rest: np.ndarray
    """The plane less `steady`, as int16."""
    rows: np.ndarray
    """False for the rows of `rest` that are zero."""


class Steadier:
    """Splits one plane of each frame of a clip, in order."""

    def __init__(self, white: int) -> None:
        self._loudest = _LOUDEST_NOISE * white
        self._steady: np.ndarray | None = None
        self._scratch = np.empty((0, 0), np.float32)

    def split(self, plane: np.ndarray, threads: int, noise: float = 0) -> Parts:
        plane = np.require(plane, requirements=["C", "W"])
        parts = Parts(np.empty_like(plane), np.empty(plane.shape, np.int16), np.empty(len(plane), np.bool_))
        if len(self._scratch) < (workers := worker_count(threads)):
            self._scratch = aligned_zeros(workers, _LINES * (round_up(plane.shape[1], LANES) + LANES))
        before = plane if self._steady is None else self._steady
        step = bind(_split_band, plane, before, *parts, self._scratch, _NOISE_MARGIN * noise or self._loudest)
        run_bands(ceil_div(len(plane), _ROWS), step, threads=threads)
        self._steady = parts.steady
        return parts


@inline
def _sum_columns(lines: Pointer, pitch: int, rows: int, width: int) -> None:
    """The change's square, its products with the gradients down and across, their squares, and the change."""
    for x in range(0, width, LANES):
        energy = down = across = down_norm = across_norm = fade = splat(0.0)
        for y in range(rows):
            row, change = advance(lines, (y + 1) * pitch + x), load(lines, (_CHANGES + y) * pitch + x)
            vertical, horizontal = load(row, pitch) - load(row, -pitch), load(row, 1) - load(row, -1)
            energy, fade = multiply_add(energy, change, change), fade + change
            down, down_norm = (
                multiply_add(down, change, vertical),
                multiply_add(down_norm, vertical, vertical),
            )
            across = multiply_add(across, change, horizontal)
            across_norm = multiply_add(across_norm, horizontal, horizontal)
        sums = advance(lines, _SUMS * pitch + x)
        store(sums, 0, energy)
        store(sums, pitch, down)
        store(sums, 2 * pitch, across)
        store(sums, 3 * pitch, down_norm)
        store(sums, 4 * pitch, across_norm)
        store(sums, 5 * pitch, fade)


@routine
def _is_still(sums: Pointer, pitch: int, start: int, stop: int, rows: int, loudest: float) -> bool:
    """Whether a block's change is small, and not what a shift down or across, or a fade, would give."""
    energy = down = across = down_norm = across_norm = fade = np.float32(0)
    for x in range(start, stop):
        energy += sums[x]
        down += sums[pitch + x]
        across += sums[2 * pitch + x]
        down_norm += sums[3 * pitch + x]
        across_norm += sums[4 * pitch + x]
        fade += sums[5 * pitch + x]
    count = rows * (stop - start)
    explained = float(fade) ** 2 / max(count, 1) + float(down) ** 2 / max(float(down_norm), 1.0)
    explained += float(across) ** 2 / max(float(across_norm), 1.0)
    return bool(energy < count * loudest * loudest and explained < _MOTION * energy)


@band_kernel
def _split_band(
    band: int,
    worker: int,
    plane: np.ndarray,
    before: np.ndarray,
    steady: np.ndarray,
    rest: np.ndarray,
    changed: np.ndarray,
    scratch: np.ndarray,
    loudest: float,
) -> None:
    """Overwrites one row of blocks in `steady`, `rest` and `changed`."""
    (height, width), top = plane.shape, band * _ROWS
    rows, pitch, lines = min(_ROWS, height - top), scratch.shape[1] // _LINES, own_scratch(scratch, worker)
    for y in range(rows + 2):
        row, line = pointer(plane[min(max(top + y - 1, 0), height - 1)]), advance(lines, y * pitch)
        for x in range(width):
            line[x] = row[x]
    for y in range(rows):
        old, line = pointer(before[top + y]), advance(lines, (y + 1) * pitch)
        change = advance(lines, (_CHANGES + y) * pitch)
        for x in range(width):
            change[x] = line[x] - np.float32(old[x])
    _sum_columns(lines, pitch, rows, width)
    held, any_still = advance(lines, _HELD * pitch), False
    for left in range(0, width, _COLUMNS):
        start, stop = max(left, 1), min(left + _COLUMNS, width - 1)
        still = _is_still(advance(lines, _SUMS * pitch), pitch, start, stop, rows, loudest)
        any_still |= still
        for x in range(_COLUMNS):
            held[left + x] = 1 - _FOLLOW if still else 0
    for y in range(rows):
        row, new, others = pointer(plane[top + y]), pointer(steady[top + y]), pointer(rest[top + y])
        change, changed[top + y] = advance(lines, (_CHANGES + y) * pitch), any_still
        for x in range(width):
            others[x] = np.int32(np.rint(held[x] * change[x]))
        for x in range(width):
            new[x] = row[x] - others[x]
