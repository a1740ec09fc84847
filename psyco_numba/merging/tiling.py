"""Cutting the base frame into tiles, merging them on several threads, and adding them to the result."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise, product
from math import isqrt

import numpy as np

from psyco_numba.align.libraries import library_threads
from psyco_numba.align.statistics import high_pass
from psyco_numba.imaging.resample import axis_weights
from psyco_numba.imaging.separable import apply_weights
from psyco_numba.merging.calibration import Map, calibrate
from psyco_numba.merging.placement import Overview
from psyco_numba.merging.tile import MARGIN, Scene, Tile
from psyco_numba.runtime.driver import worker_count
from psyco_numba.runtime.integers import ceil_div

TILE_SIDE, TILE_SAMPLES = 240, 4_000_000
"""A tile is smaller if its frames and planes would together have more samples than this."""
PROBES, PROBE_SIDE = 5, 96

Place = tuple[range, range]
"""A tile's rows and columns."""


@contextmanager
def workers(threads: int | None) -> Iterator[Map]:
    """A `map` over threads, in which OpenCV and BLAS start none of their own."""
    pool = ThreadPoolExecutor(worker_count(threads))
    with library_threads(1):
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)


def _cut(length: int, longest: int) -> list[range]:
    """Nearly equal spans that cover `length`."""
    ends = np.linspace(0, length, ceil_div(length, longest) + 1).astype(int)
    return [range(start, stop) for start, stop in pairwise(ends.tolist())]


def _places(shape: tuple[int, int], side: int) -> list[Place]:
    return list(product(_cut(shape[0], side), _cut(shape[1], side)))


def _probes(base: Overview) -> list[Place]:
    """A few small tiles, from fairly plain ones, which show noise, to the busiest, which shows blur."""
    places = _places(base.photograph.shape, PROBE_SIDE)
    if len(places) <= PROBES:
        return places
    contrast, step = np.abs(high_pass(base.plane, 1)) * base.valid, base.factor
    totals = np.array(
        [
            contrast[y.start // step : y.stop // step, x.start // step : x.stop // step].sum()
            for y, x in places
        ]
    )
    order = np.argsort(totals, kind="stable")[min((totals == 0).sum(), len(places) - PROBES) :]
    return [
        places[order[rank]]
        for rank in np.unique(np.linspace(len(order) // 4, len(order) - 1, PROBES).astype(int))
    ]


def merge_tiles(
    scene: Scene, base: Overview, result: np.ndarray, threads: int | None, progress: Callable[[float], None]
) -> tuple[np.ndarray, np.ndarray]:
    """Add to `result`. Returns the shares of the picture that each frame served, and only repeated."""
    planes = (len(scene.placements) + scene.scale**2) * (scene.base.count + 1)
    side = min(max(isqrt(TILE_SAMPLES // planes), PROBE_SIDE), TILE_SIDE)
    places = _places(scene.base.shape, side)
    # Threads take a tile each. A lone tile has them all for its kernels.
    kernel_threads = threads if len(places) == 1 else 1

    def merge_tile(place: Place) -> np.ndarray:
        merged = Tile(scene, *place, kernel_threads).merge(cameras)
        if merged.served.any():
            _add(scene, merged.corrections, place, result)
        return np.array([merged.served, merged.copied])

    with workers(threads) as each:
        cameras = calibrate(list(each(lambda at: Tile(scene, at[0], at[1], 1), _probes(base))), each)
        counts = np.zeros((2, len(scene.placements)))
        for done, count in enumerate(each(merge_tile, places), 1):
            counts += count
            progress(done / (len(places) + 1))
    served, copied = counts / max(int(np.count_nonzero(scene.base.valid)), 1)
    return served, copied


def _add(scene: Scene, corrections: np.ndarray, place: Place, result: np.ndarray) -> None:
    """Add a tile's corrections to its part of `result`, resampled if that is not at the scene's scale."""
    if len(corrections) > scene.base.count:
        corrections = corrections[1:]  # the mean of several bands only guided them
    sides = list(zip(place, scene.base.shape, result.shape, strict=False))
    window = [
        slice(span.start * after // before, span.stop * after // before) for span, before, after in sides
    ]
    if result.shape[:2] == scene.estimate.shape:
        margin = MARGIN * scene.scale
        changes = corrections[:, *(slice(margin, margin + part.stop - part.start) for part in window)]
    else:
        tables = []
        for part, (span, before, after) in zip(window, sides, strict=True):
            ratio = after / (before * scene.scale)
            centres = (
                (np.arange(part.start, part.stop) + 0.5) / ratio - 0.5 - (span.start - MARGIN) * scene.scale
            )
            tables.append(axis_weights(centres, ratio, "box" if ratio == 1 else "lanczos"))
        changes = np.array([apply_weights(plane, tables[0], tables[1], 1) for plane in corrections])
    scene.base.add(changes, result[window[0], window[1]])
