"""Applying any method to an image of any supported dtype and channels."""

import math
from typing import Protocol

import numpy as np

from psyco_numba.imaging.bicubic import Bicubic
from psyco_numba.imaging.colour import luma
from psyco_numba.imaging.tiles import MOST_CHANNELS, LocalMethod, run_tiles


class WholeImageMethod(Protocol):
    """A method that may read any part of a 2-D float32 plane for each output pixel."""

    halo: None

    def __call__(self, plane: np.ndarray, *, apr: bool, threads: int | None) -> np.ndarray: ...


Method = LocalMethod | WholeImageMethod


def apply_method(
    method: Method, scale: int, image: np.ndarray, rgb: bool, apr: bool, threads: int | None
) -> np.ndarray:
    """Enlarge finite `(H, W, C)` into the same dtype. With `rgb`, the first three channels share a luma."""
    image = np.require(image, requirements="A")
    if image.dtype.kind != "f" or (units := _safer_units(image)) is None:
        return _apply(method, scale, image, rgb, apr, threads)
    offset, exponent = units
    conditioned = np.ldexp(image - offset, -exponent).astype(np.float32)
    result = _apply(method, scale, conditioned, rgb, apr, threads).astype(image.dtype, copy=False)
    limit = np.finfo(image.dtype).max
    with np.errstate(over="ignore"):
        np.ldexp(result, exponent, out=result)
        result += offset
    return result.clip(-limit, limit, out=result)


def _safer_units(image: np.ndarray) -> tuple[float, int] | None:
    """An offset and a power of two to remove, where float32 would overflow, underflow or lose the contrast."""
    low, high = float(image.min()), float(image.max())
    magnitude = max(-low, high)
    if image.dtype == np.float64 and high / 2 - low / 2 < magnitude / 2048:
        return low, math.frexp(high - low)[1]
    exponent = math.frexp(magnitude)[1]
    return None if -30 < exponent < 100 else (0.0, exponent - 64)


def _apply(
    method: Method, scale: int, image: np.ndarray, rgb: bool, apr: bool, threads: int | None
) -> np.ndarray:
    height, width, channels = image.shape
    result = np.empty((height * scale, width * scale, channels), image.dtype)
    if method.halo is None:
        _apply_whole(method, scale, image, result, rgb, apr, threads)
    elif channels <= MOST_CHANNELS:
        run_tiles(method, image, result, rgb, threads)
    else:
        for first in range(0, channels, MOST_CHANNELS):
            bands = np.s_[..., first : first + MOST_CHANNELS]
            result[bands] = _apply(method, scale, image[bands], False, apr, threads)
    return result


def _apply_whole(
    method: WholeImageMethod,
    scale: int,
    image: np.ndarray,
    result: np.ndarray,
    rgb: bool,
    apr: bool,
    threads: int | None,
) -> None:
    if rgb:
        plane = luma(image)
        chroma = _apply(
            Bicubic(scale),
            scale,
            (image[..., :3] - plane[..., None]).astype(np.float32),
            False,
            False,
            threads,
        )
        result[..., :3] = to_dtype(chroma + method(plane, apr=apr, threads=threads)[..., None], image.dtype)
    for band in range(3 * rgb, image.shape[2]):
        result[..., band] = to_dtype(
            method(image[..., band].astype(np.float32), apr=apr, threads=threads), image.dtype
        )


def to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Floats as `dtype`: rounded and clipped for integers, and never clipped for floats."""
    if dtype.kind != "f":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)
