"""The noise of the frames, and the blur between the result and their pixels."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from psyco_numba.imaging.resample import KERNELS
from psyco_numba.merging.grid import filter_radius

SOFT_SIGMA = 0.7


def _spline(distance: np.ndarray) -> np.ndarray:
    outer = np.maximum(2 - np.abs(distance), 0)
    return (outer**3 - 4 * np.maximum(outer - 1, 0) ** 3) / 6


class Camera(NamedTuple):
    """How one plane was recorded. Without `aliasing` or `softness`, the blur is a bicubic reduction's."""

    noise: float
    """Its variance."""
    mottle: float
    """The variance of its local mean. Compression and demosaicing make that more than white noise's."""
    aliasing: float = 0.0
    """From 0 to 1: how much of the blur is only that of a square pixel, which lets far more alias."""
    softness: float = 0.0
    """From 0 to 1: how much of it is widened by a Gaussian of `SOFT_SIGMA`."""


@lru_cache
def blur_taps(scale: int, aliasing: float = 0.0, softness: float = 0.0) -> np.ndarray:
    """The filter that turns a fine plane into the coefficients of a spline whose samples are a frame.

    It is the camera's blur, less that which the spline adds.
    """
    radius, centre = filter_radius(scale), (scale - 1) / 2
    places = np.arange(-radius - 2, radius + scale + 2) - centre
    bicubic, box = (KERNELS[name][1](places / scale) for name in ("bicubic", "box"))
    soft = np.exp(-0.5 * (np.subtract.outer(places, places) / (SOFT_SIGMA * scale)) ** 2) @ bicubic
    bicubic, box, soft = (each / each.sum() for each in (bicubic, box, soft))
    wanted = bicubic + aliasing * (box - bicubic) + softness * (soft - bicubic)
    taps = np.linalg.lstsq(_spline(places[:, None] - np.arange(-radius, radius + 1)), wanted)[0]
    return (taps / taps.sum()).astype(np.float32)
