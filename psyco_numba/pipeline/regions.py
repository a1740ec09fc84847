"""Upscaling a rectangle of the result, a tile at a time so that working memory is bounded."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.separable import apply_weights
from psyco_numba.models import Model
from psyco_numba.pipeline.assembly import Placement, assemble
from psyco_numba.pipeline.checks import Layout
from psyco_numba.pipeline.geometry import Axis
from psyco_numba.pipeline.holes import fill_holes, has_missing
from psyco_numba.pipeline.sizes import Size

Progress = Callable[[float], None]
"""Gets the share of the work that is done. It may raise to cancel the rest."""

_TILE_BYTES = 40 * 2**20  # for the last model's output and its resize
_MIN_TILE_PIXELS = 48 * 48


class Settings(NamedTuple):
    """The checked options of one call."""

    models: tuple[Model, ...]
    layout: Layout
    nodata: float | None
    apr: bool
    threads: int
    damage: Damage | None
    progress: Progress | None


def upscale_tiles(
    block: np.ndarray, origin: Size, axes: tuple[Axis, Axis], region: tuple[range, range], settings: Settings
) -> np.ndarray:
    """The `region` of the result, from an `(H, W, C)` `block` of the input that starts at `origin`."""
    missing = settings.nodata is not None or has_missing(block, settings.threads)
    size = len(region[0]), len(region[1])
    one_step = len(settings.models) == 1 and size == (axes[0].enlarged, axes[1].enlarged)
    tiles = list(product(*_cut(axes, region, block)))
    if one_step and not (missing or settings.layout.alpha or (settings.progress and len(tiles) > 1)):
        return _apply(settings.models[0], block, settings.damage, settings)
    result = np.empty((*size, block.shape[2]), block.dtype)
    for done, tile in enumerate(tiles):
        if done and settings.progress:
            settings.progress(done / len(tiles))
        corner = tile[0].start - region[0].start, tile[1].start - region[1].start
        _upscale_tile(block, origin, axes, tile, settings, missing, result, corner)
    return result


def copy_nearest(
    block: np.ndarray, origin: Size, axes: tuple[Axis, Axis], region: tuple[range, range]
) -> np.ndarray:
    """The `region` of the result in which each pixel is a copy of the one under its centre."""
    rows, cols = (
        axis.own(np.arange(side.start, side.stop)) - start
        for axis, side, start in zip(axes, region, origin, strict=True)
    )
    return block[rows[0] : rows[-1] + 1].take(cols, axis=1).take(rows - rows[0], axis=0)


def _cut(axes: tuple[Axis, Axis], region: tuple[range, range], block: np.ndarray) -> list[list[range]]:
    """Each side of `region` in even pieces. Tiles are few and wide, since each has a serial start."""
    if axes[0].whole:
        return [[side] for side in region]
    overshoot = axes[0].enlarged * axes[1].enlarged / (axes[0].after * axes[1].after)
    resized = 0 if overshoot == 1 else max(block.itemsize, 4)
    area = max(_TILE_BYTES / ((overshoot * block.itemsize + resized) * block.shape[2]), _MIN_TILE_PIXELS)
    height, width = map(len, region)
    across = math.ceil(width / max(area / height, 2 * math.sqrt(area)))
    down = math.ceil(height * width / across / area)
    return [_split(region[0], down), _split(region[1], across)]


def _split(side: range, count: int) -> list[range]:
    edges = (side.start + len(side) * index // count for index in range(count + 1))
    return [range(*ends) for ends in pairwise(edges)]


def _upscale_tile(
    block: np.ndarray,
    origin: Size,
    axes: tuple[Axis, Axis],
    tile: tuple[range, ...],
    settings: Settings,
    missing: bool,
    result: np.ndarray,
    corner: Size,
) -> None:
    """Overwrite the part of `result` from `corner` with `tile`."""
    alpha, holes = settings.layout.alpha, missing or settings.layout.alpha
    window, *inputs = zip(
        *(axis.spans(side, holes=holes) for axis, side in zip(axes, tile, strict=True)), strict=True
    )
    source = pixels = _crop(block, origin, window)
    origin = source_origin = window[0].start, window[1].start
    if holes:
        source = np.require(source, requirements=("C", "W"))
        radii = axes[0].fill_radius, axes[1].fill_radius
        pixels = fill_holes(
            source, radii, alpha=alpha, missing=missing, nodata=settings.nodata, threads=settings.threads
        )
    damage = settings.damage
    for model, spans in zip(settings.models, inputs, strict=True):
        pixels, damage = _apply(model, _crop(pixels, origin, spans), damage, settings), _clean(damage)
        origin = spans[0].start * model.scale, spans[1].start * model.scale
    if any(axis.enlarged != axis.after for axis in axes):
        down, across = (
            axis.fit_weights(side, start) for axis, side, start in zip(axes, tile, origin, strict=True)
        )
        pixels = apply_weights(pixels, down, across, settings.threads)
        origin = tile[0].start, tile[1].start
    down_place, across_place = (
        Placement.of(*along) for along in zip(axes, tile, origin, source_origin, corner, strict=True)
    )
    assemble(
        result,
        pixels,
        source,
        down_place,
        across_place,
        alpha=alpha,
        missing=missing,
        nodata=settings.nodata,
        threads=settings.threads,
    )


def _crop(pixels: np.ndarray, origin: Size, spans: tuple[range, ...]) -> np.ndarray:
    (top, left), (rows, cols) = origin, spans
    return pixels[rows.start - top : rows.stop - top, cols.start - left : cols.stop - left]


def _clean(damage: Damage | None) -> Damage | None:
    """What is told of pixels that lack the image's `damage`: its alpha, or what a model has restored."""
    return None if damage is None else Damage()


def _apply(model: Model, pixels: np.ndarray, damage: Damage | None, settings: Settings) -> np.ndarray:
    apply = partial(model.apply, rgb=settings.layout.rgb, apr=settings.apr, threads=settings.threads)
    # A model knows the channel after RGB for alpha, but takes the one after grey for a band.
    if settings.layout.alpha and pixels.shape[2] == 2 and model.restores and damage != _clean(damage):
        return np.dstack([apply(pixels[..., :1], damage=damage), apply(pixels[..., 1:], damage=Damage())])
    return apply(pixels, damage=damage)
