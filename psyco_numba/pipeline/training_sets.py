"""Reading what a trainer learns from, in 0..255 and within a bound on memory."""

import math
from collections.abc import Iterable

import numpy as np

from psyco_numba.engine.learning import Example, Run
from psyco_numba.imaging.colour import luma
from psyco_numba.pipeline.image_sets import Source, list_sources, read_source
from psyco_numba.pipeline.pairs import match_pairs, read_pair

_MOST_PIXELS = 200_000_000  # kept in memory; from a larger set, each image gives its middle
_OUTLIERS = 0.05  # percent at each end, so that hot pixels do not set a scan's range


def read_planes(images: Source | Iterable[Source], colour: bool, run: Run) -> tuple[list[np.ndarray], int]:
    """Each image's planes, and how many images there were. Sets `run.eight_bit`."""
    sources = list_sources(images)
    planes: list[np.ndarray] = []
    eight_bit, room = 0, _MOST_PIXELS
    for index, (name, source) in enumerate(sources):
        run.report(0, f"reading image {index + 1} of {len(sources)}")
        pixels, rgb = read_source(name, source)
        pixels = pixels[_middle(pixels, rgb, room // (len(sources) - index))]
        eight_bit += pixels.dtype == np.uint8
        own = _planes(pixels, _range(pixels), rgb, colour)
        planes, room = planes + own, room - len(own) * pixels.shape[0] * pixels.shape[1]
    run.eight_bit = 2 * eight_bit > len(sources)
    return planes, len(sources)


def read_pairs(
    small: Source | Iterable[Source], sharp: Source | Iterable[Source], scale: int, colour: bool, run: Run
) -> tuple[list[np.ndarray], int]:
    """The same for the sharp images of real pairs, which it leaves in `run.pairs`."""
    matches, examples, eight_bit = match_pairs(small, sharp), [], 0
    for index, match in enumerate(matches):
        run.report(0, f"reading pair {index + 1} of {len(matches)}")
        pair = read_pair(*match, scale)
        rows, columns = _middle(pair.small, pair.rgb, _MOST_PIXELS // 4 // scale**2 // len(matches))
        low = pair.small[rows, columns]
        high = pair.sharp[tuple(slice(side.start * scale, side.stop * scale) for side in (rows, columns))]
        ends, eight_bit = _range(high), eight_bit + (low.dtype == np.uint8)
        if damage := pair.damage:
            grid = (damage.grid[0] - rows.start) % 8, (damage.grid[1] - columns.start) % 8
            damage = damage.scaled(255 / (ends[1] - ends[0]))._replace(grid=grid)
        sides = (_planes(each, ends, pair.rgb, colour) for each in (low, high))
        examples += [Example(small, sharp, damage) for small, sharp in zip(*sides, strict=True)]
    run.pairs, run.eight_bit = examples, 2 * eight_bit > len(matches)
    return [example.high for example in examples], len(matches)


def _range(pixels: np.ndarray) -> tuple[float, float]:
    """The values that become 0 and 255."""
    if pixels.dtype == np.uint8:
        return 0, 255
    low, high = np.percentile(pixels, [_OUTLIERS, 100 - _OUTLIERS]).tolist()
    return low, high if high > low else low + max(abs(low), 1)


def _planes(pixels: np.ndarray, ends: tuple[float, float], rgb: bool, colour: bool) -> list[np.ndarray]:
    """RGB whole if it is wanted as `colour` and else as luma, or each band."""
    if pixels.dtype != np.uint8:
        pixels = (
            ((pixels - np.float64(ends[0])) * (255 / (ends[1] - ends[0]))).clip(0, 255).astype(np.float32)
        )
    if rgb:
        return [pixels if colour else luma(pixels)]
    return [band.astype(np.float32) for band in np.moveaxis(pixels, 2, 0)]


def _middle(pixels: np.ndarray, rgb: bool, count: int) -> tuple[slice, slice]:
    """The central part whose planes hold about `count` pixels, or all of a smaller image."""
    sides = np.array(pixels.shape[:2])
    share = math.sqrt(count / (sides.prod() * (1 if rgb else pixels.shape[2])))
    top, left = (sides * max(1 - share, 0) / 2).astype(int)
    return slice(top, sides[0] - top), slice(left, sides[1] - left)
