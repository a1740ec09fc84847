"""Bringing samples of any size and offset into the range where float32 keeps their contrast, and back."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from psyco_numba.imaging.extremes import extremes

Operation = Callable[[np.ndarray], np.ndarray]

_FLAT = 2048  # float32 keeps too little of a channel whose half range is this many times below its level


class Units(NamedTuple):
    """A change of units: each channel less its offset, then all times `2 ** -exponent`."""

    offsets: np.ndarray | None = None
    """None if the image is left as it is."""
    exponent: int = 0

    @property
    def gain(self) -> float:
        """What differences between samples, and so noise and steps, are multiplied by."""
        return math.ldexp(1, -self.exponent)

    def run(self, operation: Operation, image: np.ndarray) -> np.ndarray:
        """`operation(image)`, for an operation that commutes with a positive gain and channels' offsets."""
        if self.offsets is None:
            return operation(image)
        safe = np.ldexp(image - self.offsets, -self.exponent).astype(np.float32)
        result, limit = operation(safe).astype(image.dtype, copy=False), np.finfo(image.dtype).max
        with np.errstate(over="ignore"):
            np.ldexp(result, self.exponent, out=result)
            result += self.offsets
        return result.clip(-limit, limit, out=result)


def safe_units(image: np.ndarray, threads: int | None) -> Units:
    """Units in which float32 neither overflows, underflows nor loses the contrast of `(H, W, C)`."""
    if image.dtype.kind != "f":
        return Units()
    low, high = extremes(image, threads)
    offsets, magnitude = np.zeros(image.shape[2], image.dtype), max(-low, high)
    if image.dtype == np.float64 and _is_flat(image[0, 0], image[-1, -1], image[len(image) // 2, 0]).any():
        lows, highs = image.min(axis=0).min(axis=0), image.max(axis=0).max(axis=0)
        offsets = np.where(_is_flat(lows, highs), lows, 0)
        magnitude = float(np.maximum(offsets - lows, highs - offsets).max())
    size = math.frexp(magnitude)[1]
    if -30 < size < 100:
        return Units(offsets if offsets.any() else None)
    return Units(offsets, max(size - 64, -1000))


def _is_flat(*samples: np.ndarray) -> np.ndarray:
    """For each channel. A few samples of a flat channel are flat too, which spares most images a search."""
    low, high = np.min(samples, axis=0), np.max(samples, axis=0)
    return high / 2 - low / 2 < np.maximum(-low, high) / _FLAT


def in_safe_units(operation: Operation, image: np.ndarray, threads: int | None) -> np.ndarray:
    """`operation(image)`, run in other units where float32 needs them."""
    return safe_units(image, threads).run(operation, image)


def to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Floats as `dtype`: rounded and clipped for integers, and never clipped for floats."""
    if dtype.kind != "f":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)
