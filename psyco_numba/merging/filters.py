"""Smoothing and doubling a tile's float32 planes, `(..., h, w)`.

A tile needs hundreds of these. OpenCV takes twice as long on planes so small, and a call for each.
"""

from functools import cache

import cv2
import numpy as np

from psyco_numba.runtime.jit import inline, kernel
from psyco_numba.runtime.vectors import LANES, Pointer, advance, load, multiply_add, pointer, splat, store


@cache
def _gaussian(sigma: float) -> np.ndarray:
    return cv2.getGaussianKernel(2 * int(3 * sigma + 0.5) + 1, sigma, cv2.CV_32F).ravel()


@cache
def _mirrored(length: int, margin: int) -> np.ndarray:
    return np.pad(np.arange(length), margin, "symmetric")


def _stack(planes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(planes, np.float32).reshape(-1, *planes.shape[-2:])


def smoothed(planes: np.ndarray, sigma: float) -> np.ndarray:
    """The mean over a Gaussian window, with mirrored borders."""
    taps = _gaussian(sigma)
    rows, columns = (_mirrored(length, len(taps) // 2) for length in planes.shape[-2:])
    return _convolve(_stack(planes), taps, rows, columns).reshape(planes.shape)


def doubled(planes: np.ndarray) -> np.ndarray:
    """Interpolated linearly to twice the height and width."""
    return _double(_stack(planes)).reshape(*planes.shape[:-2], 2 * planes.shape[-2], -1)


@inline
def _weigh(source: Pointer, step: int, taps: np.ndarray, target: Pointer, width: int) -> None:
    reach, weights = len(taps) // 2, pointer(taps)
    for at in range(0, width, LANES):
        total = load(source, at + reach * step) * splat(weights[reach])
        for tap in range(reach):
            pair = load(source, at + tap * step) + load(source, at + (2 * reach - tap) * step)
            total = multiply_add(total, pair, splat(weights[tap]))
        store(target, at, total)


@kernel
def _convolve(planes: np.ndarray, taps: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A row's last vector may run over its end, into room that is written later or never read."""
    count, height, width = planes.shape
    reach, pitch = len(taps) // 2, len(columns)
    padded = np.zeros(len(rows) * pitch + LANES, np.float32)
    across = np.empty(len(rows) * width + LANES, np.float32)
    result = np.empty(planes.size + LANES, np.float32)
    for index in range(count):
        for y in range(len(rows)):
            source, row = pointer(planes[index, rows[y]]), advance(pointer(padded), y * pitch)
            for x in range(width):
                row[reach + x] = source[x]
            for x in range(reach):
                row[x], row[pitch - 1 - x] = source[columns[x]], source[columns[pitch - 1 - x]]
        for y in range(len(rows)):
            _weigh(advance(pointer(padded), y * pitch), 1, taps, advance(pointer(across), y * width), width)
        _weigh(pointer(across), width, taps, advance(pointer(result), index * height * width), height * width)
    return result[: planes.size]


@kernel
def _double(planes: np.ndarray) -> np.ndarray:
    count, height, width = planes.shape
    result, line = np.empty((count, 2 * height, 2 * width), np.float32), np.empty(width + 2, np.float32)
    near, far = np.float32(0.75), np.float32(0.25)
    for index in range(count):
        for y in range(2 * height):
            own = pointer(planes[index, y // 2])
            other = pointer(planes[index, min(max(y // 2 + y % 2 * 2 - 1, 0), height - 1)])
            mixed, out = pointer(line), pointer(result[index, y])
            for x in range(width):
                mixed[x + 1] = near * own[x] + far * other[x]
            mixed[0], mixed[width + 1] = mixed[1], mixed[width]
            for x in range(width):
                middle = near * mixed[x + 1]
                out[2 * x], out[2 * x + 1] = middle + far * mixed[x], middle + far * mixed[x + 2]
    return result
