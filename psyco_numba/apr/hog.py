"""The paper's own fit: a homography from four pairs of pixels with like histograms of gradients (HoG)."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from psyco_numba.align.homography import fit
from psyco_numba.runtime.driver import bind, run_bands, worker_count
from psyco_numba.runtime.jit import band_kernel
from psyco_numba.runtime.vectors import LANES, load, multiply_add, pointer, splat, store

SURROUNDINGS = 64
BINS = 8
PAIR_RADIUS = 4  # how far a pixel's partner may lie from it, once SIFT has set the size and the angle
BATCH = 64


def surroundings(enlarged: np.ndarray, centres: np.ndarray, scale: int) -> np.ndarray:
    """The `(N, side, side)` squares of the enlarged input round the input pixels `centres`.

    The side is 64, or 63 at an odd scale, so that the square is centred.
    """
    margin = (SURROUNDINGS - scale) // 2
    squares = sliding_window_view(np.pad(enlarged, margin, "symmetric"), (2 * margin + scale,) * 2)
    return squares[centres[:, 1] * scale, centres[:, 0] * scale]


def histograms(squares: np.ndarray) -> np.ndarray:
    """`(N, 8, side, side)`: the gradient in each direction, over each pixel's 3x3, at a standard contrast."""
    down, across = np.gradient(squares / (squares.std(axis=(1, 2), keepdims=True) + 1), axis=(1, 2))
    direction = np.arctan2(down, across)[:, None] * np.float32(BINS / (2 * np.pi))
    offsets = (direction - np.arange(BINS, dtype=np.float32)[:, None, None] + BINS / 2) % BINS - BINS / 2
    votes = np.maximum(1 - np.abs(offsets), 0) * np.hypot(down, across)[:, None]
    return cv2.blur(votes.reshape(-1, votes.shape[3]), (3, 3)).reshape(votes.shape)


@band_kernel
def _pair_band(
    tile: int,
    worker: int,
    all_ours: np.ndarray,
    all_theirs: np.ndarray,
    scale: int,
    pairs: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """The best pair in each quarter: the four best overall are neighbours, which fix no homography."""
    ours, theirs, errors, side = all_ours[tile], pointer(all_theirs[tile]), scratch[worker], all_ours.shape[2]
    near, far = 2 * scale, side // 2 - 1 - PAIR_RADIUS - scale
    for quarter in range(4):
        least = np.inf
        for down in range(near, far, scale):
            for across in range(near, far, scale):
                y, x = (
                    side // 2 + (down if quarter >= 2 else -down),
                    side // 2 + (across if quarter % 2 else -across),
                )
                for row in range(y - PAIR_RADIUS, y + PAIR_RADIUS + 1):
                    total, energy = splat(0.0), 1e-6
                    for direction in range(BINS):
                        for i in range(-scale, scale + 1, scale):
                            for j in range(-scale, scale + 1, scale):
                                value = ours[direction, y + i, x + j]
                                miss = load(
                                    theirs, (direction * side + row + i) * side + x - PAIR_RADIUS + j
                                ) - splat(value)
                                total, energy = multiply_add(total, miss, miss), energy + value * value
                    store(pointer(errors), 0, total)
                    for lane in range(2 * PAIR_RADIUS + 1):
                        if (errors[lane] + 1e-6) / energy < least:
                            least = (errors[lane] + 1e-6) / energy
                            pairs[tile, 0, quarter, 0], pairs[tile, 0, quarter, 1] = x, y
                            pairs[tile, 1, quarter, 0], pairs[tile, 1, quarter, 1] = (
                                x - PAIR_RADIUS + lane,
                                row,
                            )


def homographies(ours: np.ndarray, theirs: np.ndarray, scale: int, threads: int | None) -> np.ndarray:
    """The maps `(N, 3, 3)` from each of the squares `ours` to its partner, with `(0, 0)` at their centres."""
    pairs, scratch = np.zeros((len(ours), 2, 4, 2)), np.empty((worker_count(threads), 4 * LANES), np.float32)
    for start in range(0, len(ours), BATCH):
        batch = slice(start, start + BATCH)
        step = bind(
            _pair_band, histograms(ours[batch]), histograms(theirs[batch]), scale, pairs[batch], scratch
        )
        run_bands(len(pairs[batch]), step, threads=threads)
    pairs -= (ours.shape[1] - 1) / 2
    return fit(pairs[:, 0], pairs[:, 1])
