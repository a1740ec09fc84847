"""The one resampler: MATLAB's `imresize`, and back-projection on top of it.

Pixel `i` covers `[i, i + 1)`, so centres stay aligned at any ratio. Borders are symmetric: the edge
pixel is repeated, then its neighbours. Kernels widen when reducing, which antialiases.
"""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np

from psyco_numba.imaging.separable import Table, apply_weights
from psyco_numba.runtime.jit import inline

Four = tuple[float, float, float, float]


@inline
def cubic_weights(t: float) -> tuple[Four, Four]:
    """Keys's cubic (a = -0.5): the weights of four pixels at `t` past the second, and their derivatives."""
    return (
        (
            ((2 - t) * t - 1) * t / 2,
            ((3 * t - 5) * t * t + 2) / 2,
            ((4 - 3 * t) * t + 1) * t / 2,
            (t - 1) * t * t / 2,
        ),
        (((4 - 3 * t) * t - 1) / 2, (9 * t - 10) * t / 2, ((8 - 9 * t) * t + 1) / 2, (3 * t - 2) * t / 2),
    )


@inline
def bilinear_at(plane: np.ndarray, x: float, y: float) -> tuple[float, float, float]:
    """`plane` at index `(x, y)`, kept inside it, and its derivatives in x and y. For kernels."""
    last_y, last_x = plane.shape[0] - 1, plane.shape[1] - 1
    x, y = min(max(x, 0), last_x), min(max(y, 0), last_y)
    left, top = int(x), int(y)
    right, bottom = min(left + 1, last_x), min(top + 1, last_y)
    a, b, c, d = plane[top, left], plane[top, right], plane[bottom, left], plane[bottom, right]
    upper, lower = a + (x - left) * (b - a), c + (x - left) * (d - c)
    return upper + (y - top) * (lower - upper), b - a + (y - top) * (d - c - b + a), lower - upper


def _keys(distance: np.ndarray) -> np.ndarray:
    x = np.abs(distance)
    far, near, _, _ = cubic_weights.py_func(x % 1)[0]
    return np.where(x < 1, near, far * (x < 2))


KERNELS: dict[str, tuple[float, Callable[[np.ndarray], np.ndarray]]] = {
    "bicubic": (2, _keys),
    "lanczos": (3, lambda x: np.sinc(x) * np.sinc(x / 3) * (np.abs(x) < 3)),
    "bilinear": (1, lambda x: np.maximum(1 - np.abs(x), 0)),
    "box": (0.5, lambda x: 1.0 * ((x >= -0.5) & (x < 0.5))),
}
"""Each kernel's radius and shape."""


def axis_weights(centres: np.ndarray, ratio: float, kernel: str) -> Table:
    """The first input index and the weights, which sum to 1, of outputs centred at input indices `centres`.

    `ratio` is output pixels for each input pixel. Indices may lie beyond the image: see `mirror`.
    """
    radius, shape = KERNELS[kernel]
    stretch = max(1 / ratio, 1)
    first = np.floor(centres - radius * stretch).astype(np.int64) + 1
    indices = first[:, None] + np.arange(int(np.ceil(2 * radius * stretch)))
    weights = shape((centres[:, None] - indices) / stretch)
    return first, weights / weights.sum(axis=1, keepdims=True)


@lru_cache(maxsize=16)
def _table(before: int, after: int, kernel: str) -> Table:
    return axis_weights((np.arange(after) + 0.5) * before / after - 0.5, after / before, kernel)


def resize(
    image: np.ndarray, size: tuple[int, int], kernel: str = "bicubic", threads: int | None = None
) -> np.ndarray:
    """Resample to `size` = (height, width), with the shapes and dtypes of `apply_weights`."""
    return apply_weights(
        image, _table(image.shape[0], size[0], kernel), _table(image.shape[1], size[1], kernel), threads
    )


def crop_to_multiple(image: np.ndarray, scale: int) -> np.ndarray:
    """The top left part of `image` whose sides `scale` divides."""
    return image[: image.shape[0] // scale * scale, : image.shape[1] // scale * scale]


def reduce(image: np.ndarray, scale: int, kernel: str = "bicubic", threads: int | None = None) -> np.ndarray:
    """Shrink by a whole factor, without the last rows and columns that it does not divide."""
    size = image.shape[0] // scale, image.shape[1] // scale
    return resize(crop_to_multiple(image, scale), size, kernel, threads)


def enlarge(image: np.ndarray, scale: int, kernel: str = "bicubic", threads: int | None = None) -> np.ndarray:
    """Interpolate by a whole factor."""
    return resize(image, (image.shape[0] * scale, image.shape[1] * scale), kernel, threads)


def back_project(
    estimate: np.ndarray, low: np.ndarray, scale: int, steps: int, threads: int | None = None
) -> np.ndarray:
    """Correct `estimate`, `steps` times, so that its bicubic reduction comes closer to `low`."""
    for _ in range(steps):
        estimate = estimate + enlarge(low - reduce(estimate, scale, threads=threads), scale, threads=threads)
    return estimate


@cache
def phase_taps(scale: int, radius: int = 2, steps: int = 0, before: int = 1) -> np.ndarray:
    """Bicubic enlargement and `steps` of back-projection along one axis, as one filter for each phase.

    Row `p` combines the `2 * radius + 1` input pixels round `i`, each of which is `before` samples, into
    output pixel `scale * i + p`. Back-projection is linear, so its steps add up to a short filter.
    """
    size = 8 * radius + 1
    up, down = _dense_weights(size * before, size * scale), _dense_weights(size * scale, size * before)
    operator = up
    for _ in range(steps):
        operator = operator + up @ (np.eye(size * before) - down @ operator)
    middle = size // 2
    near = np.s_[(middle - radius) * before : (middle + radius + 1) * before]
    taps = operator[middle * scale : (middle + 1) * scale, near]
    return taps / taps.sum(axis=1, keepdims=True)


def _dense_weights(before: int, after: int) -> np.ndarray:
    """Bicubic resampling of a short line as an `(after, before)` matrix."""
    first, weights = _table(before, after, "bicubic")
    margin = weights.shape[1]
    basis = np.pad(np.eye(before), ((margin, margin), (0, 0)), "symmetric")
    return np.einsum("ot,oti->oi", weights, basis[first[:, None] + margin + np.arange(margin)])
