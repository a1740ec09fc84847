"""Training pairs: pieces of the images at several sizes, each reduced and degraded in its own way."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from psyco_numba.cascade.training.gradient import MARGIN, TILE
from psyco_numba.engine.learning import Run, pieces
from psyco_numba.errors import InputError
from psyco_numba.imaging.resample import crop_to_multiple, reduce, resize
from psyco_numba.imaging.units import to_dtype

Pair = tuple[np.ndarray, np.ndarray]

_PIECE = 128  # input pixels along a side, about
_CELL = TILE - 2 * MARGIN
_PLAIN = 20.0  # a cell whose neighbours' squared differences are below this is drawn less often


def degrade(
    high: np.ndarray, scale: int, settings: Mapping[str, Any], rng: np.random.Generator, run: Run
) -> np.ndarray:
    """`high` reduced by one of the recipe's kernels, with its share of blur, noise and JPEG."""
    if settings["blur"] and rng.random() < settings["blur_share"]:
        high = gaussian_filter(high, rng.uniform(0, settings["blur"]) * scale)
    low = reduce(high, scale, str(rng.choice(settings["kernels"])), run.threads)
    if settings["noise"] and rng.random() < settings["noise_share"]:
        low += rng.normal(0, rng.uniform(0, settings["noise"]), low.shape)
    if settings["jpeg"] and rng.random() < settings["jpeg_share"]:
        file, quality = io.BytesIO(), int(rng.integers(settings["jpeg"], max(settings["jpeg"], 95) + 1))
        Image.fromarray(to_dtype(low, np.dtype(np.uint8))).save(file, "JPEG", quality=quality)
        return np.asarray(Image.open(file), np.float32)
    return np.rint(low).clip(0, 255) if run.eight_bit else low


def make_pairs(
    images: Sequence[np.ndarray], scale: int, settings: Mapping[str, Any], rng: np.random.Generator, run: Run
) -> Iterator[Pair]:
    """Low and high pieces of each image at each of the recipe's sizes. The fold makes flips pointless."""
    for image in images:
        for size in settings["sizes"]:
            shape = round(image.shape[0] * size), round(image.shape[1] * size)
            if min(shape) < 3 * scale:
                continue
            sized = image if size == 1 else resize(image, shape, "lanczos", run.threads).clip(0, 255)
            sized = sized[rng.integers(scale) :, rng.integers(scale) :]
            for piece in pieces(sized, _PIECE * scale):
                high = crop_to_multiple(piece, scale)
                yield degrade(high, scale, settings, rng, run), high


class Pool:
    """Pairs end to end in `low` and `high`, and a way to draw tiles that favours detail."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        if not pairs:
            raise InputError("the images are too small to train on")
        self.low, self.high = (np.concatenate([pair[side] for pair in pairs], axis=None) for side in (0, 1))
        cells, chances, starts = [], [], np.zeros(2, np.int64)
        for low, high in pairs:
            energy = (low[1:, 1:] - low[:-1, 1:]) ** 2 + (low[1:, 1:] - low[1:, :-1]) ** 2
            tops, lefts = (np.arange(max(round(side / _CELL), 1)) * _CELL for side in low.shape)
            detail = np.add.reduceat(np.add.reduceat(energy, tops), lefts, axis=1).ravel() / _CELL**2 + 1e-6
            cells += [(*starts, *low.shape, top, left) for top in tops for left in lefts]
            chances.append(np.sqrt(detail / (detail + _PLAIN)))
            starts += low.size, high.size
        self._cells, self._chances = np.array(cells), np.cumsum(np.concatenate(chances), dtype=np.float64)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Random tiles, as the rows that `Gradient` takes."""
        picks = self._cells[np.searchsorted(self._chances, rng.random(shape) * self._chances[-1])]
        corners = picks[..., 4:] + rng.integers(-_CELL // 2, _CELL // 2, (*shape, 2))
        picks[..., 4:] = corners.clip(0, np.maximum(picks[..., 2:4] - _CELL, 0)) - MARGIN
        return picks
