"""The patches that `es`, `nlm` and `sc` share.

A patch is 3x3 input pixels. Its *description* is the middle band of those pixels and, with less weight,
of the ring round them. Its *detail* is all that lies above the smooth band in the result pixels under
it. The smooth band is nearly free of aliasing, so it alone is interpolated.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from psyco_numba.align.flow import as_reduced
from psyco_numba.imaging.resample import axis_weights
from psyco_numba.runtime.integers import ceil_div

SIDE = 5
DIMENSIONS = SIDE * SIDE
_PROFILE = np.array([0.35, 1, 1, 1, 0.35], np.float32)
WEIGHTS = np.outer(_PROFILE, _PROFILE).ravel()
FAINT = 16.0  # energy, in levels squared, at which an example is half noise
LEAST_CONTRAST = 7.0

Corner = tuple[int, int]


class Bands(NamedTuple):
    """A sharp plane as examples. The one at `(y, x)` has the input pixel whose block starts there.

    `contrasts` are the lengths of the descriptions, raised by `FAINT` so that noise counts for little.
    """

    middle: np.ndarray
    high: np.ndarray
    contrasts: np.ndarray


def _spaced(plane: np.ndarray, profile: np.ndarray, step: int) -> np.ndarray:
    taps = np.zeros((len(profile) - 1) * step + 1, np.float32)
    taps[::step] = profile
    return cv2.sepFilter2D(plane, -1, taps, taps, borderType=cv2.BORDER_REFLECT)


def smooth(plane: np.ndarray, step: int = 1) -> np.ndarray:
    """The smooth band of a plane in which input pixels lie `step` apart."""
    return _spaced(plane, np.array([0.25, 0.5, 0.25]), step)


def split(sharp: np.ndarray, scale: int) -> Bands:
    """The bands of a float32 plane in 0..255, at every offset of the input's grid."""
    (first,), (taps,) = axis_weights(np.array([(scale - 1) / 2]), 1 / scale, "bicubic")
    middle = cv2.sepFilter2D(sharp, -1, taps, taps, anchor=(-int(first),) * 2, borderType=cv2.BORDER_REFLECT)
    middle -= smooth(middle, scale)
    contrasts = np.sqrt(_spaced(middle * middle, _PROFILE**2, scale) + FAINT)
    return Bands(middle, sharp - smooth(as_reduced(sharp, scale), scale), contrasts)


def margin_of(scale: int) -> int:
    """How far a plane must go on beyond an example's block for `split` to be exact there."""
    return 3 * scale + (3 * scale + 1) // 2


def stack(planes: list[np.ndarray], scale: int) -> tuple[Bands, np.ndarray]:
    """The bands of planes laid one above another, each mirrored outwards, and a mask of their own pixels."""
    margin = margin_of(scale) + scale
    width = max(plane.shape[1] for plane in planes) + 2 * margin
    sheet = np.zeros((sum(len(plane) + 2 * margin for plane in planes), width), np.float32)
    own, top = np.zeros(sheet.shape, bool), 0
    for plane in planes:
        padded = np.pad(plane, margin, "symmetric")
        sheet[top : top + len(padded), : padded.shape[1]] = padded
        own[top + margin :, margin:][: len(plane), : plane.shape[1]] = True
        top += len(padded)
    return split(sheet, scale), own


def choose(bands: Bands, usable: np.ndarray, most: int, seed: int = 0) -> np.ndarray:
    """The places `(N, 2)` of 1 to `most` examples, drawn from the `usable` ones that have some contrast."""
    contrasts = bands.contrasts * usable
    places = np.flatnonzero(contrasts >= min(LEAST_CONTRAST, contrasts.max()))
    if len(places) > most:
        places = places[np.sort(np.random.default_rng(seed).choice(len(places), most, replace=False))]
    return np.column_stack(np.divmod(places, usable.shape[1]))


def descriptions_at(bands: Bands, places: np.ndarray, scale: int) -> np.ndarray:
    """The examples' descriptions `(N, 25)`, divided by their contrasts."""
    y, x = places.T
    windows = sliding_window_view(bands.middle, (4 * scale + 1,) * 2)[..., ::scale, ::scale]
    descriptions = windows[y - 2 * scale, x - 2 * scale].reshape(len(y), DIMENSIONS)
    descriptions *= WEIGHTS
    descriptions /= bands.contrasts[y, x, None]
    return descriptions


def details_at(bands: Bands, places: np.ndarray, scale: int) -> np.ndarray:
    """The examples' details `(N, 9 s s)`, divided by their contrasts."""
    y, x = places.T
    details = sliding_window_view(bands.high, (3 * scale,) * 2)[y - scale, x - scale]
    return details.reshape(len(y), 9 * scale**2) / bands.contrasts[y, x, None]


def describe(low: np.ndarray) -> np.ndarray:
    """The descriptions `(h, w, 25)` of an input's patches."""
    windows = sliding_window_view(np.pad(low - smooth(low), SIDE // 2, "symmetric"), (SIDE, SIDE))
    return windows.reshape(*low.shape, DIMENSIONS) * WEIGHTS


def energies(descriptions: np.ndarray) -> np.ndarray:
    """Their squared lengths, which are never zero."""
    return np.einsum("...d,...d", descriptions, descriptions) + np.float32(1e-12)


def overlap_add(details: np.ndarray, scale: int) -> np.ndarray:
    """The plane that is the tapered mean of details `(h, w, 9 s s)`, one on each input pixel."""
    height, width = details.shape[:2]
    taper = np.exp(-0.5 * ((np.arange(3 * scale) - (3 * scale - 1) / 2) / (1.1 * scale)) ** 2).reshape(
        3, scale
    )
    taper = (taper / taper.sum(axis=0)).astype(np.float32)
    parts = details.reshape(height, width, 3, scale, 3, scale)
    total = np.zeros((height + 2, width + 2, scale, scale), np.float32)
    for row, column in np.ndindex(3, 3):
        weights = np.outer(taper[row], taper[column])
        total[row : row + height, column : column + width] += parts[:, :, row, :, column] * weights
    return total[1:-1, 1:-1].swapaxes(1, 2).reshape(height * scale, width * scale)


def in_pieces(
    enlarge: Callable[[np.ndarray, Corner], np.ndarray], grid: np.ndarray, scale: int, side: int, margin: int
) -> np.ndarray:
    """Join the planes that `enlarge` makes of even pieces of `grid`, given each with its `(y, x)`.

    The pieces have sides up to `side`, and `margin` more of context, whose part of the plane is dropped.
    """
    result = np.empty((grid.shape[0] * scale, grid.shape[1] * scale), np.float32)
    height, width = (ceil_div(length, ceil_div(length, side)) for length in grid.shape[:2])
    for top in range(0, grid.shape[0], height):
        for left in range(0, grid.shape[1], width):
            y, x = max(top - margin, 0), max(left - margin, 0)
            piece = enlarge(np.array(grid[y : top + height + margin, x : left + width + margin]), (y, x))
            own = result[top * scale :, left * scale :][: height * scale, : width * scale]
            own[:] = piece[(top - y) * scale :, (left - x) * scale :][: len(own), : own.shape[1]]
    return result
