"""JPEG's 8x8 blocks: their DCT, and the grid and steps of an earlier coding, read back from the pixels.

On the grid that it was coded on, each coefficient of a block lies close to a multiple of its step. Nothing
else leaves such a comb in the histograms of nearly all the low frequencies.
"""

from functools import cache
from itertools import product

import numpy as np

Grid = tuple[int, int]
"""A row and a column, each below 8, at which blocks start."""

BLOCK = 8
CHROMA_RATIO = 2.9
"""Chroma's mean step over luma's, in the standard's example tables, which most encoders scale."""

_ORDERS = np.arange(BLOCK)
_DCT = (
    np.cos(np.pi * _ORDERS[:, None] * (_ORDERS + 0.5) / BLOCK)
    * np.sqrt((2 - (_ORDERS[:, None] == 0)) / BLOCK)
).astype(np.float32)

_STEPS = np.arange(2, 161)  # finer ones drown in the rounding of the pixels
_RATE_STEPS = np.geomspace(28, 0.5, 40)  # a coarser one is no better a guide, and may be a drawing's
_BINS_PER_LEVEL, _BINS = 2, 640
_LEAST_SCORE = 3.5  # standard deviations of what chance gives
_LEAST_COHERENCE = 0.22
_SEAM = 0.015  # the least rise in the log of abruptness that is worth a look
_LOWEST = np.array([1, 8, 2, 9, 16, 10, 17])  # the frequencies that even a smooth picture has
_LEAST_COMBS, _LEAST_STANDARD_COMBS = 5, 10

# fmt: off
_STANDARD = np.array([  # ITU-T T.81, Table K.1
    16, 11, 10, 16, 24, 40, 51, 61,
    12, 12, 14, 19, 26, 58, 60, 55,
    14, 13, 16, 24, 40, 57, 69, 56,
    14, 17, 22, 29, 51, 87, 80, 62,
    18, 22, 37, 56, 68, 109, 103, 77,
    24, 35, 55, 64, 81, 104, 113, 92,
    49, 64, 78, 87, 103, 121, 120, 101,
    72, 92, 95, 98, 112, 100, 103, 99,
])
# fmt: on
_SCALINGS = np.array([5000 // quality if quality < 50 else 200 - 2 * quality for quality in range(5, 96)])
_USUAL_TABLES = ((_STANDARD * _SCALINGS[:, None] + 50) // 100).clip(1, 255)
"""What libjpeg makes of it at each quality."""


def blocks_of(planes: np.ndarray, grid: Grid = (0, 0)) -> np.ndarray:
    """The whole blocks of `(..., H, W)` that start at `grid`, as `(..., rows, columns, 8, 8)`."""
    rows, columns = ((side - start) // BLOCK for side, start in zip(planes.shape[-2:], grid, strict=True))
    whole = planes[..., grid[0] : grid[0] + rows * BLOCK, grid[1] : grid[1] + columns * BLOCK]
    return whole.reshape(*planes.shape[:-2], rows, BLOCK, columns, BLOCK).swapaxes(-3, -2)


def dct(blocks: np.ndarray) -> np.ndarray:
    """The orthonormal DCT of each of `(..., 8, 8)`."""
    return _DCT @ blocks @ _DCT.T


def inverse_dct(coefficients: np.ndarray) -> np.ndarray:
    """The blocks that have these coefficients."""
    return _DCT.T @ coefficients @ _DCT


@cache
def _combs() -> tuple[np.ndarray, np.ndarray]:
    """For each step, the first bin that counts, and each bin's fit: 1 on a multiple, to -1 between two."""
    multiples = np.arange(_BINS, dtype=np.float32)[:, None] / (_BINS_PER_LEVEL * _STEPS).astype(np.float32)
    counted = multiples > 0.4  # those near zero fit any step
    return counted.argmax(axis=0), counted * np.cos(np.float32(2 * np.pi) * multiples)


def comb_scores(coefficients: np.ndarray) -> np.ndarray:
    """How well each column of `(N, 2 * K)` coefficients, in 8-bit levels, fits each of the steps.

    A score is in standard deviations of what chance gives, and 0 where few of the coefficients fit.
    """
    count = coefficients.shape[1]
    bins = np.minimum(np.abs(coefficients) * _BINS_PER_LEVEL + 0.5, _BINS).astype(np.intp)
    places = (bins + (_BINS + 1) * np.arange(count)).ravel()
    histograms = np.bincount(places, minlength=count * (_BINS + 1)).reshape(count, -1)[:, :_BINS]
    firsts, fits = _combs()
    numbers = histograms[:, ::-1].cumsum(axis=1)[:, _BINS - 1 - firsts]
    # Two rows at a time, since BLAS would wake its threads for more, and they would spin against ours.
    sums = (histograms.astype(np.float32).reshape(-1, 2, _BINS) @ fits).reshape(count, -1)
    return np.where(sums < _LEAST_COHERENCE * numbers, 0, sums / np.sqrt(numbers / 2 + 1e-3))


def find_steps(blocks: np.ndarray, finest: np.ndarray | float = 0) -> np.ndarray | None:
    """The 8x8 steps of `(N, 8, 8)` blocks in 8-bit levels, or None if they show none above `finest`."""
    scores = comb_scores(_distinct(dct(blocks[~_drawn(blocks)])))
    scores[0] = 0
    scores *= np.reshape(finest, (-1, 1)) < _STEPS
    standard, own = _standard_steps(scores), _any_steps(scores)
    if standard is None or own is None:
        return own if standard is None else standard
    # A fine standard table divides many of the steps of a coarse one that is not standard.
    return own if own[:3, :3].sum() > 1.3 * standard[:3, :3].sum() else standard


def _standard_steps(scores: np.ndarray) -> np.ndarray | None:
    """The usual table at the quality that fits. Its coarse steps outlast clipping, as in text on white."""
    by_step = np.zeros((BLOCK * BLOCK, 256), np.float32)
    by_step[:, _STEPS[0] : _STEPS[-1] + 1] = scores
    each = by_step[np.arange(BLOCK * BLOCK), _USUAL_TABLES]
    best = each.sum(axis=1).argmax()
    if np.count_nonzero(each[best] >= _LEAST_SCORE) < _LEAST_STANDARD_COMBS:
        return None
    return _USUAL_TABLES[best].reshape(BLOCK, BLOCK).astype(np.float32)


def _any_steps(scores: np.ndarray) -> np.ndarray | None:
    """Each frequency's own step. One that shows none gets the largest of those below it."""
    # A step's divisors fit as well as it does, so near ties go to the largest.
    best = (scores * _STEPS**0.1).argmax(axis=1)
    steps = np.where(scores.max(axis=1) >= _LEAST_SCORE, _STEPS[best], 0).astype(np.float32)
    usual = np.median(steps[_LOWEST])
    if np.count_nonzero((steps[_LOWEST] > usual / 2) & (steps[_LOWEST] < usual * 2)) < _LEAST_COMBS:
        return None
    steps = np.where(steps > usual / 2, steps, 0).reshape(BLOCK, BLOCK)
    steps[0, 0] = usual
    return np.where(steps > 0, steps, np.maximum.accumulate(np.maximum.accumulate(steps, axis=0), axis=1))


def _distinct(coefficients: np.ndarray) -> np.ndarray:
    """`(N, 8, 8)` as `(M, 64)` with no repeats, since a few values many times over can fit a comb."""
    rows = coefficients.reshape(-1, BLOCK * BLOCK)
    return rows[np.unique(np.rint(8 * np.abs(rows[:, 1:]).sum(axis=1)), return_index=True)[1]]


def _drawn(blocks: np.ndarray) -> np.ndarray:
    """Which blocks are flat areas with hard edges between them, as in pixel art. No coding leaves them so."""
    pixels = np.moveaxis(blocks, 0, -1).copy()  # long rows vectorise
    down, across = (np.abs(np.diff(pixels, axis=axis)) for axis in (0, 1))
    level = np.minimum((down == 0).mean(axis=(0, 1)), (across == 0).mean(axis=(0, 1)))
    return (level > 0.4) & (np.maximum(down.max(axis=(0, 1)), across.max(axis=(0, 1))) > 6)


def is_quantised(blocks: np.ndarray, step: float) -> bool:
    """Whether `(N, 8, 8)` blocks of chroma show the steps that usually go with luma's mean `step`."""
    scores = comb_scores(_distinct(dct(blocks))[:, [1, BLOCK]]) * (
        np.abs(_STEPS - 1.1 * step) < 0.1 * step + 1
    )
    return bool(scores.max(axis=1).min() >= _LEAST_SCORE)


def likely_grids(patches: np.ndarray, known: Grid | None = None) -> list[Grid]:
    """Where `(N, H, W)` patches, which start on multiples of 8, look cut into blocks, likeliest first.

    An earlier coding may share either phase, or both, with the grid of a `known` later one.
    """
    phases = []
    for axis, later in enumerate(known or (None, None), 1):
        seams = _seams(np.moveaxis(patches, axis, 0))
        seams -= np.median(seams)
        if later is None:
            first, second = np.argsort(-seams)[:2].tolist()
            phases.append([first, second] if seams[second] > max(0.85 * seams[first], _SEAM) else [first])
        else:
            beside = [later - 1, (later + 1) % BLOCK]  # a seam shows equally in both
            seams[beside] -= seams[beside].min()
            seams[later] = 0
            phases.append([int(seams.argmax()), later] if seams.max() > _SEAM else [later])
    # An image that was never cropped is the commonest case, and a small one may show no seams.
    return list(dict.fromkeys([*product(*phases), known or (0, 0)]))


def _seams(lines: np.ndarray) -> np.ndarray:
    """How abrupt the change is before the lines at each of the 8 phases."""
    third = np.abs(lines[3:] - lines[:-3] - 3 * (lines[2:-1] - lines[1:-2]))
    abruptness = np.log(third + 2).mean(axis=(1, 2))
    phases = (np.arange(len(abruptness)) + 2) % BLOCK
    return np.bincount(phases, abruptness, BLOCK) / np.maximum(np.bincount(phases, minlength=BLOCK), 1)


def step_for_rate(coefficients: np.ndarray, budget: float) -> float:
    """The step at which a modern codec would spend `budget` bits on `(N, 8, 8)` blocks of luma.

    A coefficient costs about the logarithm of its size in steps, so a plain picture in few bits is told from
    a coarse one. Fitted to AVIF and HEVC of photographs, it finds their steps within about a quarter.
    """
    sizes = np.abs(coefficients.reshape(-1, BLOCK * BLOCK)[:, 1:])
    counts = np.bincount(np.rint(2 * sizes).astype(np.intp).ravel(), minlength=1)
    costs = 0.6 * np.log2(1 + (2.5 * np.arange(len(counts)) / _RATE_STEPS[:, None]) ** 2) @ counts
    return float(np.interp(budget, costs, _RATE_STEPS))
