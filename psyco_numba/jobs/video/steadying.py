"""Keeping a model from sharpening noise that changes from frame to frame, which would show as flicker.

A frame is split into a steady part, which follows the still areas of the clip slowly, and the rest. Only the
steady part goes through the model; the rest is interpolated and added back. So nothing is denoised and
nothing lags. Where a block moves or changes much, its steady part is the frame itself.
"""

from typing import Any

import numpy as np

from psyco_numba.runtime.driver import bind, run_bands
from psyco_numba.runtime.integers import ceil_div
from psyco_numba.runtime.jit import band_kernel, routine

_ROWS, _COLS = 8, 16
_FOLLOW = 0.4  # the share of a change that the steady part takes with each frame
_LOUDEST_NOISE = 7 / 255  # RMS change, as a share of the range
_MOTION = 0.1  # the share of a change that a shift must explain; of noise it explains 2 / 128 on average
_BAND_ROWS = 32


class Steadier:
    """Splits the planes of one clip, in order."""

    def __init__(self, white: int) -> None:
        self._white = white
        self._steady: np.ndarray | None = None

    def split(self, plane: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray | None]:
        """The steady part, and the rest as int16, or None if there is no rest."""
        plane = np.require(plane, requirements=["C", "W"])
        if self._steady is None:
            self._steady = plane
            return plane, None
        steady, rest = np.empty_like(plane), np.empty(plane.shape, np.int16)
        step = bind(_split_band, plane, self._steady, steady, rest, _LOUDEST_NOISE * self._white)
        run_bands(ceil_div(len(plane), _BAND_ROWS), step, threads=threads)
        self._steady = steady
        return steady, rest if rest.any() else None

    def join(self, steady: np.ndarray, rest: np.ndarray, threads: int) -> None:
        """Add the enlarged rest to the enlarged steady part, in place."""
        run_bands(
            ceil_div(len(steady), _BAND_ROWS), bind(_join_band, steady, rest, self._white), threads=threads
        )


@routine
def _is_still(plane: np.ndarray, before: np.ndarray, top: int, left: int, loudest: float) -> bool:
    """Whether a block's change is small, and not what a shift down or across would give."""
    height, width = plane.shape
    energy = down = across = down_norm = across_norm = count = np.int64(0)
    start, stop = max(left, 1), min(left + _COLS, width - 1)
    for y in range(top, min(top + _ROWS, height)):
        row, old = plane[y, start - 1 :], before[y, start:]
        above, below = plane[max(y - 1, 0), start:], plane[min(y + 1, height - 1), start:]
        for x in range(stop - start):
            change = np.int64(row[x + 1]) - np.int64(old[x])
            slope_down = np.int64(below[x]) - np.int64(above[x])
            slope_across = np.int64(row[x + 2]) - np.int64(row[x])
            energy += change * change
            down += change * slope_down
            across += change * slope_across
            down_norm += slope_down * slope_down
            across_norm += slope_across * slope_across
        count += stop - start
    explained = float(down) ** 2 / max(float(down_norm), 1.0) + float(across) ** 2 / max(
        float(across_norm), 1.0
    )
    return bool(energy < count * loudest * loudest and explained < _MOTION * energy)


@band_kernel
def _split_band(
    band: int, worker: int, plane: Any, before: Any, steady: Any, rest: Any, loudest: Any
) -> None:
    height, width = plane.shape
    for top in range(band * _BAND_ROWS, min((band + 1) * _BAND_ROWS, height), _ROWS):
        for left in range(0, width, _COLS):
            held = np.float32(1 - _FOLLOW if _is_still(plane, before, top, left, loudest) else 0)
            for y in range(top, min(top + _ROWS, height)):
                row, old, new, others = plane[y, left:], before[y, left:], steady[y, left:], rest[y, left:]
                for x in range(min(_COLS, width - left)):
                    part = np.int32(np.rint(held * (np.float32(row[x]) - np.float32(old[x]))))
                    new[x], others[x] = np.int32(row[x]) - part, part


@band_kernel
def _join_band(band: int, worker: int, steady: Any, rest: Any, white: Any) -> None:
    for y in range(band * _BAND_ROWS, min((band + 1) * _BAND_ROWS, len(steady))):
        row, others = steady[y], rest[y]
        for x in range(len(row)):
            row[x] = min(max(np.int32(row[x]) + np.int32(others[x]), 0), white)
