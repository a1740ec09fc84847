"""A set of frames, from the choice of their base to the result, tile by tile."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise, product
from math import isqrt
from typing import NamedTuple

import numpy as np

from psyco_numba.align.libraries import library_threads
from psyco_numba.align.photograph import Photograph
from psyco_numba.align.statistics import high_pass
from psyco_numba.imaging.resample import axis_weights
from psyco_numba.imaging.separable import apply_weights
from psyco_numba.merging.calibration import Map, calibrate
from psyco_numba.merging.camera import Camera
from psyco_numba.merging.placement import Overview, find_homography, place
from psyco_numba.merging.tile import MARGIN, Scene, Tile
from psyco_numba.runtime.driver import worker_count
from psyco_numba.runtime.integers import ceil_div

FINEST_SCALE = 4
"""Frames hold nothing that a finer grid could show."""
SMALLEST_SIDE = 16
TILE_SIDE, TILE_SAMPLES = 320, 6_000_000
"""A tile is smaller if its frames and planes would together have more samples than this."""
PROBES, PROBE_SIDE = 5, 96
LEAST_COVERAGE = 0.005
MOST_BASES_TRIED = 4

REPEATED = "it repeats another frame, so it holds nothing new"
DISAGREES = "it differs from the base frame everywhere: it is blurred, or the scene changed"
TOO_SMALL = f"frames need at least {SMALLEST_SIDE} pixels a side to be aligned"


class Outcome(NamedTuple):
    """The base frame's index; and for each frame the share of the picture that it served, or why none."""

    base: int
    coverage: tuple[float, ...]
    reasons: tuple[str, ...]


def merge_frames(
    frames: Sequence[Photograph],
    base: int | None,
    enlarge: Callable[[int, int | None], np.ndarray],
    threads: int | None,
    progress: Callable[[float], None],
) -> tuple[np.ndarray, Outcome]:
    """The base frame enlarged, with what the others add to it. Without a `base`, the sharpest is taken.

    `enlarge(index, scale)` is the single-frame model. It gives a new `(H, W, C)` array of that frame at a
    whole scale, or for None at the size of the result. `progress` gets shares from 0 to 1, and may raise.
    """
    with _workers(threads) as each:
        overviews = []
        for overview in each(Overview, frames):
            overviews.append(overview)
            progress(0.05 * len(overviews) / len(frames))
        base, homographies = _register(overviews, base, each)
        reasons = [found if isinstance(found, str) else "" for found in homographies]
        used = [index for index, reason in enumerate(reasons) if not reason and index != base]
        progress(0.1)
        main = overviews[base]
        bands = [main.smooth_band(index) for index in range(frames[base].count)] if used else []
        placements = []
        for placement in each(lambda n: place(main, bands, overviews[n], np.asarray(homographies[n])), used):
            placements.append(placement)
            progress(0.1 + 0.1 * len(placements) / len(used))
    overviews.clear()
    result, coverage = enlarge(base, None), [float(index == base) for index in range(len(frames))]
    progress(0.3)
    if used:
        shape = frames[base].shape
        scale = min(int(ceil_div(np.array(result.shape[:2]), np.array(shape)).max()), FINEST_SCALE)
        whole = result.shape[:2] == (scale * shape[0], scale * shape[1])
        estimate = frames[base].holding(result.copy() if whole else enlarge(base, scale))
        scene = Scene(frames[base], estimate, scale, placements)
        served, copied = _merge_tiles(scene, main, result, threads, lambda share: progress(0.3 + 0.7 * share))
        for index, share, repeats in zip(used, served.tolist(), copied, strict=True):
            if share >= LEAST_COVERAGE:
                coverage[index] = min(share, 1)
            else:
                reasons[index] = REPEATED if repeats > 0.5 else DISAGREES
    progress(1.0)
    return result, Outcome(base, tuple(coverage), tuple(reasons))


@contextmanager
def _workers(threads: int | None) -> Iterator[Map]:
    """A `map` over threads, in which OpenCV and BLAS start none of their own."""
    pool = ThreadPoolExecutor(worker_count(threads))
    with library_threads(1):
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)


def _register(
    overviews: Sequence[Overview], base: int | None, each: Map
) -> tuple[int, list[np.ndarray | str]]:
    """The base, and each frame's homography from it or the reason why it has none.

    The sharpest frame may be a stray, so the base is the sharpest of the scene that most frames show.
    """
    order = sorted(range(len(overviews)), key=lambda index: -overviews[index].sharpness)
    candidates, best, most = order if base is None else [base], None, 0
    for _ in range(MOST_BASES_TRIED):
        main = overviews[candidates[0]]

        def find(frame: Overview, main: Overview = main) -> np.ndarray | str:
            if frame is main:
                return np.eye(3)
            too_small = min(*frame.plane.shape, *main.plane.shape) < SMALLEST_SIDE
            return TOO_SMALL if too_small else find_homography(main, frame)

        assert main.landmarks.overview  # found once, before the threads all ask for them
        found = list(each(find, overviews))
        related = {index for index, homography in enumerate(found) if not isinstance(homography, str)}
        if best is None or (len(related), -min(related)) > most:
            best, most = (candidates[0], found), (len(related), -min(related))
        candidates = [index for index in candidates if index not in related]
        if len(candidates) < most[0]:
            break
    base, found = best
    seen = {overviews[base].digest}
    for index, overview in enumerate(overviews):
        if index != base and overview.digest in seen and not isinstance(found[index], str):
            found[index] = REPEATED
        seen.add(overview.digest)
    return base, found


def _cut(length: int, longest: int) -> list[range]:
    """Nearly equal spans that cover `length`."""
    ends = np.linspace(0, length, ceil_div(length, longest) + 1).astype(int)
    return [range(start, stop) for start, stop in pairwise(ends.tolist())]


def _probes(base: Overview) -> list[tuple[range, range]]:
    """A few small tiles, from fairly plain ones, which show noise, to the busiest, which shows blur."""
    places = list(product(*(_cut(length, PROBE_SIDE) for length in base.photograph.shape)))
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


def _merge_tiles(
    scene: Scene, base: Overview, result: np.ndarray, threads: int | None, progress: Callable[[float], None]
) -> tuple[np.ndarray, np.ndarray]:
    """Add to `result`. Returns the shares of the picture that each frame served, and only repeated."""
    planes = (len(scene.placements) + scene.scale**2) * (scene.base.count + 1)
    side = min(max(isqrt(TILE_SAMPLES // planes), PROBE_SIDE), TILE_SIDE)
    places = list(product(*(_cut(length, side) for length in scene.base.shape)))
    # Threads take a tile each. A lone tile has them all for its kernels.
    kernel_threads = threads if len(places) == 1 else 1

    def merge_tile(place: tuple[range, range]) -> np.ndarray:
        merged = Tile(scene, *place, kernel_threads).merge(cameras)
        if merged.served.any():
            _add(scene, merged.corrections, place, result)
        return np.array([merged.served, merged.copied])

    with _workers(threads) as each:
        cameras: list[Camera] = calibrate(list(each(lambda at: Tile(scene, *at, 1), _probes(base))), each)
        counts = np.zeros((2, len(scene.placements)))
        for done, count in enumerate(each(merge_tile, places), 1):
            counts += count
            progress(done / (len(places) + 1))
    served, copied = counts / max(np.count_nonzero(scene.base.valid), 1)
    return served, copied


def _add(scene: Scene, corrections: np.ndarray, place: tuple[range, range], result: np.ndarray) -> None:
    """Add a tile's corrections to its part of `result`, resampled if that is not at the scene's scale."""
    if len(corrections) > scene.base.count:
        corrections = corrections[1:]  # the mean of several bands only guided them
    window, tables = [], []
    for span, before, after in zip(place, scene.base.shape, result.shape, strict=False):
        outputs = np.arange(span.start * after // before, span.stop * after // before)
        ratio = after / (before * scene.scale)
        centres = (outputs + 0.5) / ratio - 0.5 - (span.start - MARGIN) * scene.scale
        window.append(slice(outputs[0], outputs[-1] + 1))
        tables.append(axis_weights(centres, ratio, "box" if ratio == 1 else "lanczos"))
    changes = np.array([apply_weights(plane, tables[0], tables[1], 1) for plane in corrections])
    scene.base.add(changes, result[window[0], window[1]])
