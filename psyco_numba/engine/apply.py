"""Applying any method to an image of any supported dtype and channels."""

from functools import partial
from typing import Protocol

import numpy as np

from psyco_numba.engine.bicubic import Bicubic
from psyco_numba.engine.tiles import MOST_CHANNELS, LocalMethod, run_tiles
from psyco_numba.imaging.colour import luma
from psyco_numba.imaging.units import in_safe_units, to_dtype


class WholeImageMethod(Protocol):
    """A method that may read any part of a 2-D float32 plane for each output pixel."""

    halo: None

    def __call__(self, plane: np.ndarray, *, apr: bool, threads: int | None) -> np.ndarray: ...


Method = LocalMethod | WholeImageMethod


def apply_method(
    method: Method, scale: int, image: np.ndarray, rgb: bool, apr: bool, threads: int | None
) -> np.ndarray:
    """Enlarge finite `(H, W, C)` into the same dtype. With `rgb`, three channels share a luma."""
    operation = partial(_apply, method, scale, rgb=rgb, apr=apr, threads=threads)
    return in_safe_units(operation, np.require(image, requirements="A"), threads)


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
