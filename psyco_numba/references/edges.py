"""The direction of a reference's edges. Its true detail runs along them, and its noise does not."""

from typing import NamedTuple

import cv2
import numpy as np

from psyco_numba.align.statistics import block_mean, local_mean, on_fine_grid

WINDOW = 2.0  # a sigma, in result pixels
FAINT = 0.18  # a squared slope, in levels for each result pixel, whose direction means little

_DOWN_LESS_ACROSS = np.array([[0, 1, 0], [-1, 0, -1], [0, 1, 0]], np.float32) / 2


class Edges(NamedTuple):
    """The cosine and sine of twice the slope's angle on the input's grid, shorter where that varies."""

    cosine: np.ndarray
    sine: np.ndarray


def structure_tensor(plane: np.ndarray, scale: int, sigma: float) -> list[np.ndarray]:
    """The local means xx, xy and yy of products of a plane's slopes over a third of an input pixel."""
    x, y = (cv2.Sobel(plane, -1, *order, ksize=3, scale=scale / 24) for order in ((1, 0), (0, 1)))
    return [local_mean(block_mean(a * b, scale), sigma) for a, b in ((x, x), (x, y), (y, y))]


def edges_of(plane: np.ndarray, scale: int) -> Edges:
    """Those of a plane on the result's grid."""
    xx, xy, yy = structure_tensor(plane, scale, WINDOW / scale)
    total = xx + yy + FAINT * (scale / 3) ** 2
    return Edges((xx - yy) / total, 2 * xy / total)


def grain(detail: np.ndarray, edges: Edges, scale: int) -> np.ndarray:
    """Half of the curvature of `detail` along `edges` less that across them.

    Adding some of it smooths along an edge and sharpens across it.
    """
    level: np.ndarray = cv2.filter2D(detail, -1, _DOWN_LESS_ACROSS)
    level *= on_fine_grid(edges.cosine, scale)
    level += cv2.Sobel(detail, -1, 1, 1, ksize=3, scale=-0.25) * on_fine_grid(edges.sine, scale)
    return level
