"""Reading an image's damage from a sample of its pixels: an earlier JPEG coding, and noise."""

import math
from typing import NamedTuple

import numpy as np

from psyco_numba.imaging.colour import BLUE, RED
from psyco_numba.imaging.damage import Damage, mean_step
from psyco_numba.imaging.noise import coded_chroma_noise, faint_noise, measure_noise
from psyco_numba.imaging.quantisation import (
    BLOCK,
    CHROMA_RATIO,
    Grid,
    blocks_of,
    dct,
    find_steps,
    is_quantised,
    likely_grids,
    step_for_rate,
)

_PATCH = 32
_SPARSENESS, _FEWEST_PATCHES, _MOST_PATCHES = 12, 80, 512
_MARGIN = 4  # levels from black or white within which a pixel may have been clipped, and then coded
_LEAST_UNCLIPPED = 0.75  # of a block's pixels
_LEAST_USABLE = 0.15  # of the blocks; with fewer, those left are the edges of a drawing
_FAINTEST_NOISE = 2.25  # levels; a clean 8-bit photograph has up to this much
_FINEST_BY_SIZE = 2  # a photograph gains little from being told of a finer step
_FEW_SHADES = 16  # a lossy codec leaves more round any edge
_COARSER = 1.4  # an earlier coding counts if its steps are this many times the last one's


def lattice(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns that are measured. They cross in square patches, spread over the image."""
    down, across = (max(side // _PATCH, 1) for side in shape[:2])
    wanted = min(max(down * across // _SPARSENESS, _FEWEST_PATCHES), _MOST_PATCHES)
    rows = min(max(round(math.sqrt(wanted * down / across)), 1), down, wanted)
    return _spread(shape[0], rows), _spread(shape[1], min(wanted // rows, across))


def _spread(length: int, count: int) -> np.ndarray:
    side = min(_PATCH, length)
    starts = (length - side) * np.arange(count) // max(count - 1, 1) // BLOCK * BLOCK
    return (starts[:, None] + np.arange(side)).ravel()


def examine(
    sample: np.ndarray, header: Damage | None, *, rgb: bool, alpha: bool, nodata: float | None
) -> Damage:
    """`header`, with what the pixels on an image's `lattice` add to it. Alpha is their last channel."""
    damage, sample = header or Damage(), np.atleast_3d(sample)
    if min(sample.shape[:2]) < 2 * BLOCK:
        return damage
    height, width = (min(_PATCH, side) for side in sample.shape[:2])
    patches = sample.reshape(-1, height, sample.shape[1] // width, width, sample.shape[2])
    patches = patches.transpose(4, 0, 2, 1, 3).reshape(sample.shape[2], -1, height, width)
    visible = patches[-1] > 0 if alpha else np.True_
    colours = patches[: len(patches) - alpha]
    if rgb or len(colours) == 1:
        return _examined(_Planes.of(colours, visible, nodata), damage)
    # One figure serves all the bands, so it is the least. A blank band has no say.
    bands = (_Planes.of(band[None], visible, nodata) for band in colours)
    noise = min((_examined(band, damage).noise for band in bands if band.clean.any()), default=0.0)
    return damage._replace(noise=noise)


class _Planes(NamedTuple):
    """Patches of one channel, or of luma, R - G and B - G, in 8-bit levels: `(1 or 3, N, H, W)`."""

    values: np.ndarray
    present: np.ndarray
    clean: np.ndarray
    """Which pixels are present and not clipped."""
    level: float
    """One level in the image's own units."""
    eight_bit: bool

    @classmethod
    def of(cls, channels: np.ndarray, visible: np.ndarray | np.bool_, nodata: float | None) -> _Planes:
        present = visible & np.isfinite(channels).all(axis=0)
        if nodata is not None:
            present &= (channels != nodata).all(axis=0)
        eight_bit = channels.dtype == np.uint8
        if eight_bit:
            values, level, clipped = (
                channels.astype(np.float32),
                1.0,
                (channels < _MARGIN) | (channels > 255 - _MARGIN),
            )
        else:
            seen = channels[:, present].astype(np.float64) if present.any() else np.zeros(1)
            low, middle, high = np.quantile(seen, (0, 0.5, 1), method="lower")
            level, clipped = float(high / 255 - low / 255) or 1.0, (channels == low) | (channels == high)
            values = ((np.where(present, channels.astype(np.float64), middle) - middle) / level).astype(
                np.float32
            )
        if len(values) == 3:
            red, green, blue = values
            red, blue = red - green, blue - green
            values = np.stack([green + RED * red + BLUE * blue, red, blue])
        return cls(values, present, present & ~clipped.any(axis=0), level, eight_bit)

    def whole(self, grid: Grid) -> np.ndarray:
        """Which blocks on `grid` have all their pixels."""
        return _counts(self.present, grid) == BLOCK * BLOCK

    def unclipped(self, grid: Grid) -> np.ndarray:
        """Which of those keep their noise."""
        whole = self.whole(grid)
        usable = whole & (_counts(self.clean, grid) > _LEAST_UNCLIPPED * BLOCK * BLOCK)
        return usable & (usable.sum() >= _LEAST_USABLE * whole.sum())


def _cr(red: np.ndarray, blue: np.ndarray) -> np.ndarray:
    """JPEG's Cr, from R - G and B - G."""
    return (red - BLUE / (1 - RED) * blue) / 2


def _counts(mask: np.ndarray, grid: Grid) -> np.ndarray:
    return np.einsum("...ij->...", blocks_of(mask.view(np.uint8), grid))


def _examined(planes: _Planes, damage: Damage) -> Damage:
    steps = np.array(damage.table).clip(1e-3) / planes.level if damage.table else None
    if planes.eight_bit and damage.rate:
        damage = damage._replace(rate=0.0, deblocked_step=_step_of_size(planes, damage.rate))
    if planes.eight_bit:
        damage, steps = _with_earlier_coding(planes, damage, steps)
    blocks, chosen = blocks_of(planes.values, damage.grid), planes.unclipped(damage.grid)
    first = dct(blocks[0][chosen]).reshape(-1, BLOCK * BLOCK)
    noise, chroma = measure_noise(first, steps, _FAINTEST_NOISE * planes.eight_bit), 0.0
    noise = max(noise, faint_noise(first, steps, damage.iso * planes.eight_bit))
    if noise and len(blocks) == 3:
        differences = dct(blocks[1:, chosen]).reshape(2, -1, BLOCK * BLOCK)
        coded = damage.chroma_step or damage.deblocked_step or damage.subsampled
        chroma = (
            coded_chroma_noise(first, differences, noise)
            if coded
            else sum(map(measure_noise, differences)) / 2
        )
    return damage._replace(noise=noise * planes.level, chroma_noise=chroma * planes.level)


def _step_of_size(planes: _Planes, rate: float) -> float:
    """0 for what may be lossless: a header does not always say so, and a drawing can take very few bits."""
    luma = blocks_of(planes.values, (0, 0))[0][planes.whole((0, 0))]
    step = step_for_rate(dct(luma), rate * planes.present.size)
    return step if step > _FINEST_BY_SIZE and len(np.unique(luma)) > _FEW_SHADES else 0.0


def _with_earlier_coding(
    planes: _Planes, damage: Damage, steps: np.ndarray | None
) -> tuple[Damage, np.ndarray | None]:
    """`damage` and its 64 `steps`, or those of a coarser JPEG coding that came before."""
    finest = _COARSER * (damage.step / 2 if steps is None else steps) + 0.5
    for grid in likely_grids(planes.values[0], damage.grid if damage.step else None):
        blocks, chosen = blocks_of(planes.values, grid), planes.whole(grid)
        found = find_steps(blocks[0][chosen], finest)
        if found is not None and (step := mean_step(tuple(found.ravel().tolist()))) > damage.step:
            differences = blocks[1:, chosen]
            coloured = bool(differences.any())
            halved = coloured and not is_quantised(_cr(*differences), step)
            return damage._replace(
                step=step,
                chroma_step=max(damage.chroma_step, CHROMA_RATIO * step * coloured),
                subsampled=damage.subsampled or halved,
                grid=grid,
                table=(),
            ), found.ravel()
    return damage, steps
