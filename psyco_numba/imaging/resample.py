"""The one resampler: MATLAB's `imresize`, and back-projection on top of it.

Pixel `i` covers `[i, i + 1)`, so centres stay aligned at any ratio. Borders are symmetric: the edge
pixel is repeated, then its neighbours. Kernels widen when reducing, which antialiases.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from psyco_numba.runtime.driver import bind, run_bands, worker_count
from psyco_numba.runtime.jit import inline, lean

_BAND_ROWS = 16

Table = tuple[np.ndarray, np.ndarray]


def _keys(distance: np.ndarray) -> np.ndarray:
    x = np.abs(distance)
    return np.where(x <= 1, (1.5 * x - 2.5) * x * x + 1, (((2.5 - 0.5 * x) * x - 4) * x + 2) * (x < 2))


KERNELS: dict[str, tuple[float, Callable[[np.ndarray], np.ndarray]]] = {
    "bicubic": (2, _keys),
    "lanczos": (3, lambda x: np.sinc(x) * np.sinc(x / 3) * (np.abs(x) < 3)),
    "bilinear": (1, lambda x: np.maximum(1 - np.abs(x), 0)),
    "box": (0.5, lambda x: 1.0 * ((x >= -0.5) & (x < 0.5))),
}
"""Each kernel's radius and shape."""


@inline
def mirror(index: int, size: int) -> int:
    """The pixel that stands at `index` when a line of `size` is continued symmetrically."""
    if 0 <= index < size:
        return index
    index %= 2 * size
    return min(index, 2 * size - 1 - index)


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


@lean
def _resize_band(job: Any, band: int, worker: int) -> None:
    image, result, lines, margin, (tops, down), (lefts, across) = job[0]
    width, channels = image.shape[1], image.shape[2]
    line = lines[worker]
    inner = line[margin * channels : (margin + width) * channels]
    rows = image.reshape(len(image), width * channels)
    for y in range(band * _BAND_ROWS, min((band + 1) * _BAND_ROWS, len(result))):
        inner[:] = 0
        for tap in range(down.shape[1]):
            weight, row = down[y, tap], rows[mirror(tops[y] + tap, len(image))]
            for x in range(len(inner)):
                inner[x] += weight * row[x]
        for beyond in range(margin):
            for x in (-1 - beyond, width + beyond):
                for channel in range(channels):
                    line[(margin + x) * channels + channel] = inner[mirror(x, width) * channels + channel]
        for x in range(result.shape[1]):
            for channel in range(channels):
                at, total = (margin + lefts[x]) * channels + channel, 0.0
                for tap in range(across.shape[1]):
                    total += across[x, tap] * line[np.uint64(at + tap * channels)]
                result[y, x, channel] = total


def weigh(image: np.ndarray, down: Table, across: Table, threads: int | None = None) -> np.ndarray:
    """Apply `axis_weights` to each axis of `(H, W)` or `(H, W, C)`, into float32 (float64 stays float64)."""
    dtype = np.float64 if image.dtype == np.float64 else np.float32
    source = np.require(np.atleast_3d(image), dtype, "CW")
    _, width, channels = source.shape
    size = len(down[0]), len(across[0])
    result = np.empty((*size, channels), dtype)
    margin = across[1].shape[1]
    lines = np.empty((worker_count(threads), (width + 2 * margin) * channels))
    run_bands(
        -(-size[0] // _BAND_ROWS),
        bind(_resize_band, source, result, lines, margin, down, across),
        threads=threads,
    )
    return result.reshape(*size, *image.shape[2:])


def resize(
    image: np.ndarray, size: tuple[int, int], kernel: str = "bicubic", threads: int | None = None
) -> np.ndarray:
    """Resample to `size` = (height, width), with the shapes and dtypes of `weigh`."""
    return weigh(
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

    Row `p` weighs the `2 * radius + 1` input pixels round `i`, each of which is `before` samples, into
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
