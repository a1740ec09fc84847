"""The blur between the result and a frame's pixels."""

from functools import cache

import numpy as np

from psyco_numba.imaging.resample import axis_weights
from psyco_numba.merging.grid import filter_radius


def _spline(distance: np.ndarray) -> np.ndarray:
    outer = np.maximum(2 - np.abs(distance), 0)
    return (outer**3 - 4 * np.maximum(outer - 1, 0) ** 3) / 6


@cache
def blur_taps(scale: int, kernel: str = "bicubic") -> np.ndarray:
    """The filter that makes spline coefficients of a fine plane, whose samples are its reduction.

    It is the reduction's own filter, less the blur that the spline adds.
    """
    radius, centre = filter_radius(scale), (scale - 1) / 2
    places = np.arange(-radius - 2, radius + scale + 2)
    first, weights = axis_weights(np.array([centre]), 1 / scale, kernel)
    wanted = np.zeros(len(places))
    wanted[first[0] - places[0] :][: weights.shape[1]] = weights[0]
    through_spline = _spline(places[:, None] - centre - np.arange(-radius, radius + 1))
    taps = np.linalg.lstsq(through_spline, wanted, rcond=None)[0]
    return (taps / taps.sum()).astype(np.float32)
