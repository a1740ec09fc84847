"""Bringing samples of any size and offset into the range where float32 keeps their contrast, and back."""

import math
from collections.abc import Callable

import numpy as np

from psyco_numba.imaging.extremes import extremes


def in_safe_units(
    operation: Callable[[np.ndarray], np.ndarray], image: np.ndarray, threads: int | None
) -> np.ndarray:
    """`operation(image)`, for an operation that commutes with a positive gain and an offset.

    Where float32 would overflow, underflow or lose the contrast, it runs in other units.
    """
    if image.dtype.kind != "f":
        return operation(image)
    low, high = extremes(image, threads)
    magnitude = max(-low, high)
    if image.dtype == np.float64 and high / 2 - low / 2 < magnitude / 2048:
        offset, exponent = low, math.frexp(high - low)[1]
    elif -30 < (size := math.frexp(magnitude)[1]) < 100:
        return operation(image)
    else:
        offset, exponent = 0.0, size - 64
    result = operation(np.ldexp(image - offset, -exponent).astype(np.float32)).astype(image.dtype, copy=False)
    limit = np.finfo(image.dtype).max
    with np.errstate(over="ignore"):
        np.ldexp(result, exponent, out=result)
        result += offset
    return result.clip(-limit, limit, out=result)


def to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Floats as `dtype`: rounded and clipped for integers, and never clipped for floats."""
    if dtype.kind != "f":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)
