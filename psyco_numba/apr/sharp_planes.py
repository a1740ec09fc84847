"""Sharp planes that APR takes patches from: their SIFT features, and each plane at many sizes."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from psyco_numba.align.features import Features, detect, join
from psyco_numba.align.flow import as_reduced
from psyco_numba.align.homography import project, scaling
from psyco_numba.align.warp import MOST_TAPS, kernel_table, warp_pixel
from psyco_numba.imaging.resample import resize
from psyco_numba.runtime.driver import bind, run_bands
from psyco_numba.runtime.jit import allocating_band_kernel

SIFT_LEVELS = 5
SIZES, SIZES_PER_OCTAVE = 8, 3


class Pyramids(NamedTuple):
    """Planes at each size, end to end, both `sharp` and `reduced` at every offset.

    `table[plane, size]` is the start, height and width of one.
    """

    sharp: np.ndarray
    reduced: np.ndarray
    table: np.ndarray


class Matches(NamedTuple):
    """Examples for the input pixels `centres`, which are `(N, 2)` whole `(x, y)`.

    Each of `maps` takes an offset from that pixel's centre, in result pixels, to the plane of a pyramid
    that its row of `entries` names.
    """

    centres: np.ndarray
    entries: np.ndarray
    maps: np.ndarray

    def take(self, which: np.ndarray) -> Matches:
        """The matches picked by a mask or by indices."""
        return Matches(*(field[which] for field in self))


@allocating_band_kernel
def _warp_tile(
    tile: int, worker: int, pixels: np.ndarray, matches: Matches, table: np.ndarray, tiles: np.ndarray
) -> None:
    start, height, width = matches.entries[tile]
    source, homography = pixels[start : start + height * width].reshape(height, width), matches.maps[tile]
    weights, middle = np.empty((2, MOST_TAPS), np.float32), (tiles.shape[1] - 1) / 2
    for y in range(tiles.shape[1]):
        for x in range(tiles.shape[2]):
            tiles[tile, y, x] = warp_pixel(source, homography, x - middle, y - middle, table, weights)


def warp_tiles(
    pixels: np.ndarray, matches: Matches, side: int, interpolation: str, threads: int | None
) -> np.ndarray:
    """Eqs. 8 and 9: each match's surroundings in a pyramid's `pixels`, turned to the input's frame."""
    tiles = np.empty((len(matches.maps), side, side), np.float32)
    step = bind(_warp_tile, pixels, matches, kernel_table(interpolation), tiles)
    run_bands(len(tiles), step, threads=threads)
    return tiles


def find_features(plane: np.ndarray, factor: float, most: int) -> Features:
    """Features with edge responses kept, found in a copy of a 0..255 plane resized by `factor`."""
    height, width = (ceil(side * factor) for side in plane.shape)
    grey = np.rint(resize(plane, (height, width), threads=1)).clip(0, 255).astype(np.uint8)
    features = detect(grey, most, keep_edges=True, levels=SIFT_LEVELS, contrast=0.01)
    back = scaling(plane.shape[1] / width, plane.shape[0] / height)
    return features._replace(points=project(back, features.points), sizes=features.sizes / factor)


class Sources:
    """Float32 planes in 0..255 and their features. An example must be `least_zoom` times its match."""

    def __init__(
        self,
        planes: Sequence[np.ndarray],
        features: Sequence[Features],
        scale: int,
        least_zoom: float,
        threads: int | None,
    ) -> None:
        self.features, self.least_zoom = join(features), least_zoom
        self.owners = np.repeat(np.arange(len(planes)), [len(each.sizes) for each in features])
        layers = [
            resize(plane, (ceil(plane.shape[0] * factor), ceil(plane.shape[1] * factor)), "lanczos", threads)
            for plane in planes
            for factor in 2 ** (-np.arange(SIZES) / SIZES_PER_OCTAVE)
        ]
        shapes = np.array([each.shape for each in layers])
        table = np.column_stack([np.cumsum(shapes.prod(axis=1)) - shapes.prod(axis=1), shapes])
        self.pyramids = Pyramids(
            np.concatenate([each.ravel() for each in layers]),
            np.concatenate([as_reduced(each, scale).ravel() for each in layers]),
            table.reshape(len(planes), SIZES, 3),
        )

    def place(self, owners: np.ndarray, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For maps `(N, 3, 3)` onto the planes `owners`: the layers nearest in size, and maps onto those."""
        zooms = np.sqrt(np.abs(np.linalg.det(maps[:, :2, :2])))
        sizes = np.rint(SIZES_PER_OCTAVE * np.log2(zooms)).astype(int).clip(0, SIZES - 1)
        entries, full = self.pyramids.table[owners, sizes], self.pyramids.table[owners, 0]
        factors = (entries[:, 1:] / full[:, 1:])[:, ::-1]
        placed = maps.copy()
        placed[:, :2] = maps[:, :2] * factors[..., None] + ((factors - 1) / 2)[..., None] * maps[:, 2:]
        return entries, placed


def sources_of(planes: Sequence[np.ndarray], scale: int, least_zoom: float, threads: int | None) -> Sources:
    """Sharp training planes as sources. SIFT doubles its input, so it is given them at half size."""
    features = [find_features(plane, 0.5, plane.size // 100 + 1) for plane in planes]
    return Sources(planes, features, scale, least_zoom, threads)
